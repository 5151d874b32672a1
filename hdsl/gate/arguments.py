"""Turns what a model wrote into the one value that is validated, judged and executed."""

import json
import re
from functools import lru_cache
from itertools import islice
from typing import Any

from hdsl.core.json import Json, JsonObject, parse_json
from hdsl.core.json_schema import sole_form
from hdsl.gate.plain_schemas import Fits, surely_fits
from hdsl.lang.compiler.defaults import defaults_in
from hdsl.lang.compiler.schemas import validator_class
from hdsl.lang.expr.values import Unknown, Value, structured
from hdsl.lang.plan import Tool

_FENCED = re.compile(r"\s*```(?:json)?\s(.*)```\s*", re.DOTALL)


def read_arguments(written: str, schema: JsonObject) -> Json:
    """Text that is not JSON stays text, which no tool's schema accepts."""
    try:
        value = parse_json(written) if written.strip() else None
    except ValueError:
        return written
    return _normalised({} if value is None else value, schema, schema)


def read_output(answer: str) -> Value:
    try:
        return parse_json(fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer)
    except ValueError as error:
        return Unknown(f"the answer is not JSON ({error})")


def _normalised(value: Json, schema: Json, root: JsonObject) -> Json:
    if type(value) is int:
        return value
    form = sole_form(schema, root)
    kind = form.get("type")
    if kind in ("object", "array"):  # Some servers encode nested values twice.
        value = structured(value)
    if kind == "object" and isinstance(value, dict):
        fields = form.get("properties", {})
        return {key: _normalised(item, fields.get(key), root) for key, item in value.items()}
    if kind == "array" and isinstance(value, list):
        return [_normalised(item, form.get("items"), root) for item in value]
    is_whole = kind == "integer" and isinstance(value, float) and value.is_integer()
    return int(value) if is_whole else value


def with_defaults(args: JsonObject, schema: JsonObject) -> JsonObject:
    """As rules see them: with the default of everything that was left out, at any depth."""
    filled: JsonObject = _filled(args, schema, schema)
    return filled


def as_dispatched(args: JsonObject, tool: Tool) -> JsonObject:
    """With the tool's own defaults spelt out, so that it cannot use others than were judged.

    A null, or a field of a nested object, stays out: sending one could mean "clear this"."""
    if not tool.has_defaults:
        return {**args}
    defaults = defaults_in(sole_form(tool.parameters, tool.parameters)).items()
    left_out = ((name, value) for name, value in defaults if name not in args)
    return args | {name: value for name, value in left_out if value is not None}


def _filled(value: Json, schema: Json, root: JsonObject) -> Json:
    if isinstance(value, list):
        items = sole_form(schema, root).get("items")
        return [_filled(item, items, root) for item in value] if items else value
    if not isinstance(value, dict) or not (form := sole_form(schema, root)):
        return value
    fields, others = form.get("properties", {}), form.get("additionalProperties")
    given = {key: _filled(item, fields.get(key, others), root) for key, item in value.items()}
    return given | {key: item for key, item in defaults_in(form).items() if key not in given}


class Validator:
    """Checks values against one JSON Schema."""

    def __init__(self, schema: JsonObject) -> None:
        self._surely_fits, self._validator = _validators(json.dumps(schema))

    def arguments_problem(self, args: Json) -> str | None:
        is_object = isinstance(args, dict)
        return self.problem(args) if is_object else "the arguments are not a JSON object"

    def problem(self, value: Json) -> str | None:
        if self._surely_fits(value):
            return None
        from referencing.exceptions import Unresolvable

        try:
            errors = list(islice(self._validator.iter_errors(value), 5))
        except (Unresolvable, RecursionError):
            return "the schema has a reference that leads nowhere"
        except re.error:
            return "the schema names its properties by a pattern that cannot be read"
        places = ((".".join(map(str, error.absolute_path)), error.message) for error in errors)
        return "; ".join(f"{place}{place and ': '}{told[:200]}" for place, told in places) or None


@lru_cache(maxsize=1024)
def _validators(text: str) -> tuple[Fits, Any]:
    from referencing import Registry

    # The default registry would fetch a remote `$ref`.
    whole = validator_class(schema := json.loads(text))(schema, registry=Registry())
    return surely_fits(schema), whole
