"""Turns the syntax of Python type hints into JSON Schemas."""

import ast
import builtins
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeGuard

from hdsl.core.json import Json, JsonObject, parse_json

_PLAIN: dict[str, JsonObject] = {
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "Decimal": {"type": "number"},
    "Path": {"type": "string"},
    "UUID": {"type": "string", "format": "uuid"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "Any": {},
    "object": {},
}
_LISTS = {"list", "List", "Sequence", "Iterable", "Collection", "set", "Set", "frozenset"}
_OBJECTS = {"dict", "Dict", "Mapping", "MutableMapping", "defaultdict", "OrderedDict"}
_RECORDS = {"BaseModel", "TypedDict"}
_WRAPPERS = ("Annotated", "Required", "NotRequired")
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_SIZES = {"min_length": "min", "max_length": "max", "min_items": "min", "max_items": "max"}
_UNITS = {"array": "Items", "object": "Properties"}
"""What a size counts in each type. In any other it is `Length`."""
_MAX_PARTS = 5000

Definition = ast.FunctionDef | ast.AsyncFunctionDef
Names = Mapping[str, ast.expr | ast.ClassDef]
"""The aliases and classes that a hint may name."""


def names_in(modules: Iterable[ast.Module]) -> Names:
    """A name that a module sets more than once has no one value, and is left out."""
    names: dict[str, ast.expr | ast.ClassDef] = {}
    for module in modules:
        assignments = Counter(_assigned(module))
        for node in module.body:
            match node:
                case ast.ClassDef(name):
                    names[name] = node
                case ast.Assign([ast.Name(name)], value) if assignments[name] == 1:
                    names[name] = value
                case ast.AnnAssign(ast.Name(name), _, ast.expr() as value) if (
                    assignments[name] == 1
                ):
                    names[name] = value
    return names


def _assigned(module: ast.Module) -> Iterator[str]:
    outside = (n for n in module.body if not isinstance(n, ast.ClassDef | Definition))
    for node in (inner for statement in outside for inner in ast.walk(statement)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


class Hints:
    """Reads the hints of one function. One that it cannot read accepts any value."""

    def __init__(self, names: Names) -> None:
        self.complete = True
        self.names = names
        self._open: set[str] = set()
        self._parts = 0

    def member(
        self, hint: ast.expr | None, default: ast.expr | None, *, total: bool = True
    ) -> tuple[JsonObject, bool]:
        """The schema of a parameter or field, and whether it is required."""
        schema, wrappers = self.schema(hint), dict(_wrappers(hint))
        if _is_field(default):
            schema, default = self._constrained(schema, default), _default_in(default)
        for note in filter(_is_field, wrappers.get("Annotated", [])):
            default = default or _default_in(note)
        match default:
            case None | ast.Constant(value=builtins.Ellipsis):
                return schema, "Required" in wrappers or (total and "NotRequired" not in wrappers)
            case ast.Constant(None):
                schema = _nullable(schema)
        if (value := self._value(default)) is ...:
            if not isinstance(default, ast.Call):  # What a call gives may differ every time.
                self.complete = False
            return schema, False
        return schema | {"default": value}, False

    def _value(self, node: ast.expr) -> Json:
        """The value of a literal, a named constant or an enum member, or else `...`."""
        match node:
            case ast.Name(name) if isinstance(constant := self.names.get(name), ast.expr):
                return _constant(constant)
            case ast.Attribute(ast.Name(name), member):
                if isinstance(owner := self.names.get(name), ast.ClassDef):
                    return _constant(names_in([ast.Module(owner.body, [])]).get(member, node))
            case ast.Call(ast.Name("list" | "set" | "tuple" | "frozenset"), [], []):
                return []
            case ast.Call(ast.Name("dict"), [], []):
                return {}
            case ast.Call(ast.Lambda(body=body), [], []):
                return _constant(body)
        return _constant(node)

    def may_be_mapping(self, hint: ast.expr | None, heirs: tuple[str, ...] = ()) -> bool:
        """A hint that cannot be read may be one, and makes the reading incomplete."""
        if isinstance(found := self.names.get(last_name(hint)), ast.ClassDef):
            others = self.names.keys() - {*heirs, found.name}
            return any(
                last_name(getattr(base, "value", base)) in _OBJECTS
                or last_name(base) in ("TypedDict", *_OBJECTS)
                or (last_name(base) in others and self.may_be_mapping(base, (*heirs, found.name)))
                for base in found.bases
            )
        schema = self.schema(hint)
        kinds = {option.get("type") for option in schema.get("anyOf", [schema])}
        return "enum" not in schema and bool(kinds & {"object", None})

    def schema(self, hint: ast.expr | None) -> JsonObject:
        self._parts += 1
        match unquoted(hint) if self._parts < _MAX_PARTS else ...:
            case None:
                return {}
            case ast.Constant(None):
                return {"type": "null"}
            case ast.BinOp(left, ast.BitOr(), right):
                return self._generic("Union", [left, right])
            case ast.Name(name) | ast.Attribute(attr=name):
                return self._defined(name) if name in self.names else self._generic(name, [])
            case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), inner):
                return self._generic(name, _members(inner))
        return self._unread()

    def _unread(self) -> JsonObject:
        self.complete = False
        return {}

    def _defined(self, name: str) -> JsonObject:
        if name in self._open:  # A type that holds itself.
            return self._unread()
        self._open.add(name)
        found = self.names[name]
        schema = self._class(found) if isinstance(found, ast.ClassDef) else self.schema(found)
        self._open.remove(name)
        return schema

    def _class(self, node: ast.ClassDef) -> JsonObject:
        bases = [last_name(base) for base in node.bases]
        if any(base.endswith("Enum") for base in bases):
            return self._choices([item.value for item in node.body if isinstance(item, ast.Assign)])
        inherited = [self._defined(base) for base in bases if base in self.names]
        decorators = [last_name(getattr(d, "func", d)) for d in node.decorator_list]
        is_dataclass = "dataclass" in decorators
        if not (is_dataclass or bases) or set(bases) - _RECORDS - self.names.keys():
            return self._unread()
        if any(isinstance(n, ast.keyword) and "alias" in (n.arg or "") for n in ast.walk(node)):
            return self._unread()
        properties = {k: v for base in inherited for k, v in base.get("properties", {}).items()}
        needed = {name: True for base in inherited for name in base.get("required", ())}
        total = not any(k.arg == "total" and _constant(k.value) is False for k in node.keywords)
        for item in node.body:
            match item:
                case ast.AnnAssign(ast.Name(name), hint, default) if name[0] != "_":
                    if name == "model_config" or "ClassVar" in ast.unparse(hint):
                        continue
                    properties[name], needed[name] = self.member(hint, default, total=total)
        return object_schema(properties, [name for name in needed if needed[name]], open=False)

    def _generic(self, name: str, members: list[ast.expr]) -> JsonObject:
        if name in _PLAIN:
            return dict(_PLAIN[name])
        if name == "Literal":
            return self._choices(members)
        if name in _OBJECTS:
            values = self.schema(members[-1] if members else None)
            return {"type": "object", "properties": {}, "additionalProperties": values or True}
        if name == "Union":
            return _any_of([self.schema(member) for member in members])
        if name in ("tuple", "Tuple"):
            items = (self.schema(m) for m in members if not isinstance(m, ast.Constant))
            return {"type": "array", "items": _any_of(list(items))}
        first = self.schema(members[0] if members else None)
        if name in _LISTS:
            return {"type": "array", "items": first}
        if name == "Annotated":
            for note in members[1:]:
                if isinstance(note, ast.Call):
                    first = self._constrained(first, note)
                elif isinstance(text := _constant(note), str):
                    first = first | {"description": text}
            return first
        if name == "Optional":
            return _nullable(first)
        return first if name in ("Required", "NotRequired") else self._unread()

    def _choices(self, members: list[ast.expr]) -> JsonObject:
        values = [_constant(member) for member in members]
        if not values or ... in values:
            return self._unread()
        kinds = {type(value).__name__ for value in values}
        return (_PLAIN.get(kinds.pop(), {}) if len(kinds) == 1 else {}) | {"enum": values}

    def _constrained(self, schema: JsonObject, field: ast.Call) -> JsonObject:
        """Adds what a `Field(…)` says. Its bounds go into each member of a union."""
        bounds: JsonObject = {}
        for keyword in field.keywords:
            name, value = keyword.arg or "", self._value(keyword.value)
            if name == "description" and isinstance(value, str):
                schema = schema | {"description": value}
            elif "alias" in name:
                self._unread()
            elif name in (*_BOUNDS, *_SIZES, "pattern") and value is not None:
                if isinstance(value, str if name == "pattern" else int | float):
                    bounds[name] = value
                else:
                    self._unread()
        if "anyOf" in schema:
            return schema | {"anyOf": [_bounded(option, bounds) for option in schema["anyOf"]]}
        return _bounded(schema, bounds)


def _bounded(schema: JsonObject, bounds: JsonObject) -> JsonObject:
    """`bounds` are by pydantic's names."""
    if schema.get("type") == "null":
        return schema
    unit = _UNITS.get(schema.get("type", ""), "Length")
    keywords = _BOUNDS | {name: end + unit for name, end in _SIZES.items()}
    return schema | {keywords.get(name, name): value for name, value in bounds.items()}


def unquoted(hint: ast.expr | None) -> ast.expr | None:
    if not (isinstance(hint, ast.Constant) and isinstance(hint.value, str)):
        return hint
    try:
        return unquoted(ast.parse(hint.value, mode="eval").body)
    except (SyntaxError, ValueError):
        return hint


def _members(inner: ast.expr) -> list[ast.expr]:
    """What is between a hint's brackets."""
    return inner.elts if isinstance(inner, ast.Tuple) else [inner]


def _wrappers(hint: ast.expr | None) -> Iterator[tuple[str, list[ast.expr]]]:
    """Those around its type, in whichever order, each with its notes. The outermost is last."""
    match unquoted(hint):
        case ast.Subscript(head, inner) if last_name(head) in _WRAPPERS and _members(inner):
            wrapped, *notes = _members(inner)
            yield from _wrappers(wrapped)
            yield last_name(head), notes


def object_schema(properties: JsonObject, required: list[str], *, open: bool) -> JsonObject:
    schema: JsonObject = {"type": "object", "properties": properties, "required": required}
    return schema | {"additionalProperties": open}


def _is_field(node: ast.expr | None) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and last_name(node.func) in ("Field", "field")


def _default_in(field: ast.Call) -> ast.expr | None:
    given = {keyword.arg: keyword.value for keyword in field.keywords}
    if factory := given.get("default_factory"):
        return ast.Call(factory, [], [])
    return given.get("default", field.args[0] if field.args else None)


def last_name(node: ast.AST | None) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _constant(node: ast.expr | ast.ClassDef) -> Json:
    """Its value as JSON, or `...` if it has none."""
    try:
        return parse_json(json.dumps(ast.literal_eval(node)))
    except (ValueError, TypeError):
        return ...


def _any_of(options: list[JsonObject]) -> JsonObject:
    flat = [option for schema in options for option in schema.get("anyOf", [schema])]
    distinct = [option for n, option in enumerate(flat) if option not in flat[:n]]
    if not distinct or not all(distinct):
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _nullable(schema: JsonObject) -> JsonObject:
    note = {"description": schema["description"]} if "description" in schema else {}
    bare = {key: value for key, value in schema.items() if key != "description"}
    return _any_of([bare, {"type": "null"}]) | note
