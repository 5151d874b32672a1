"""What is known of arguments, since the gate judges only those that fit their tool's schema."""

from collections.abc import Iterator
from fractions import Fraction

from hdsl.core.json import Json, JsonObject
from hdsl.core.json_schema import pointed_at, sole_form
from hdsl.lang.compiler.defaults import defaults_in
from hdsl.lang.expr import types
from hdsl.lang.expr.values import is_number
from hdsl.verify.symbolic import sequences, texts, values
from hdsl.verify.symbolic.containers import Containers
from hdsl.verify.symbolic.terms import FALSE, TRUE, Term, all_of, any_of, apply, literal, real, same
from hdsl.verify.symbolic.values import amount, constant, equal, is_a, is_known

_MOST_DEPTH = 8
_BOUNDS = {
    "minimum": Term.__ge__,
    "maximum": Term.__le__,
    "exclusiveMinimum": Term.__gt__,
    "exclusiveMaximum": Term.__lt__,
}
_JOINS = (("anyOf", any_of), ("oneOf", any_of), ("allOf", all_of))
_SIZES: dict[str, values.Kind] = {"Items": "list", "Length": "text"}


class SchemaFacts:
    """It leaves out what it does not know, and fields that no rule reads."""

    def __init__(self, containers: Containers, root: JsonObject) -> None:
        self._containers, self._root = containers, root

    def fits(self, value: Term, schema: Json, depth: int = 0, is_sole: bool = True) -> Term:
        """`is_sole` is whether the gate follows the schema to here, as it fills defaults in."""
        if not isinstance(schema, dict) or depth > _MOST_DEPTH:
            return TRUE
        is_sole = is_sole and bool(sole_form(schema, self._root))
        if isinstance(pointer := schema.get("$ref"), str):  # Old drafts ignore what is beside it.
            target = pointed_at(pointer, self._root) if pointer.startswith("#/") else None
            return self.fits(value, target, depth + 1, is_sole)
        facts = list(self._own(value, schema, is_sole))
        joins = [
            (join, schema[word]) for word, join in _JOINS if isinstance(schema.get(word), list)
        ]
        # Defaults are filled in after validation, so they need fit only the part that has them.
        if "type" in schema or not joins:
            facts += self._inside(value, schema, depth, is_sole)
        if "type" not in schema or not schema.keys() & {"properties", "items"}:
            is_followed = is_sole and "type" not in schema
            for join, options in joins[:1]:
                facts.append(join(self.fits(value, o, depth + 1, is_followed) for o in options))
        return all_of(facts)

    def _own(self, value: Term, schema: JsonObject, is_sole: bool) -> Iterator[Term]:
        if "type" in schema:
            # The gate turns 1.0 into 1 where a whole number is wanted.
            is_whole = is_sole and sole_form(schema, self._root).get("type") == "integer"
            kinds = values.kinds_of(types.from_schema({"type": schema["type"]}))
            yield is_a(value, *(kind for kind in kinds if not (is_whole and kind == "float")))
        for word, is_within in _BOUNDS.items():
            # In draft 4, an exclusive bound is a flag.
            if is_number(bound := schema.get(word, "")):
                yield values.is_number(value).implies(is_within(amount(value), Fraction(bound)))
        for word, kind in _SIZES.items():
            for side, is_within in (("min", Term.__ge__), ("max", Term.__le__)):
                if is_number(bound := schema.get(side + word, "")):
                    fits = is_within(self._containers.length(value), Fraction(bound))
                    yield is_a(value, kind).implies(fits)
        if self._containers.problem.limits:
            yield from _for_examples(value, schema)
        has_const = "const" in schema and "$schema" not in self._root  # Draft 4 has none.
        options = [schema["const"]] if has_const else schema.get("enum")
        if options and not any(isinstance(option, list | dict) for option in options):
            yield any_of(equal(value, constant(option)) for option in options)

    def _inside(self, value: Term, schema: JsonObject, depth: int, is_sole: bool) -> Iterator[Term]:
        containers, is_typed = self._containers, is_sole and "type" in schema
        if isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
            each = sequences.every(
                containers.problem,
                containers.items(value),
                lambda item: self.fits(item, schema["items"], depth + 1, is_typed),
            )
            yield is_a(value, "list").implies(each)
        required = schema["required"] if isinstance(schema.get("required"), list) else ()
        fields, defaults = schema.get("properties", {}), defaults_in(schema)
        is_closed = (
            schema.get("additionalProperties") is False and "patternProperties" not in schema
        )
        for name in list(containers.keys_read):
            if name not in fields and name not in required and not is_closed:
                continue
            field = containers.field(value, literal(name))
            fits = self.fits(field, fields.get(name), depth + 1, is_typed)
            if is_closed and name not in fields:
                fits = FALSE
            if name in defaults:  # A default need not fit its own bounds.
                is_scalar = not isinstance(defaults[name], list | dict)
                fits |= equal(field, constant(defaults[name])) if is_scalar else TRUE
            is_there = name in required or (is_typed and name in defaults)
            known = is_known(field)
            yield is_a(value, "object").implies(known & fits if is_there else known.implies(fits))


def _for_examples(value: Term, schema: JsonObject) -> Iterator[Term]:
    """What the validator may read in another way than the prover, so that no proof relies on it."""
    if isinstance(pattern := schema.get("pattern"), str) and texts.is_modelled(pattern):
        yield is_a(value, "text").implies(texts.matches(values.payload(value, "text"), pattern))
    if is_number(step := schema.get("multipleOf", "")):
        multiple = real(apply("multiple", "Int", value, Fraction(step))) * Fraction(step)
        yield values.is_number(value).implies(same(amount(value), multiple))
