"""The tools that a source offers."""

import json
from dataclasses import dataclass
from pathlib import Path

from hdsl.compiler.signatures import read_python
from hdsl.diagnostics import InputError, read_source
from hdsl.plan import Source, digest
from hdsl.wire.data import Json, parse_json
from hdsl.wire.messages import ToolSpec


@dataclass(frozen=True)
class Offer:
    source: Source
    tools: dict[str, ToolSpec]


def python_source(name: str, file: str, folder: Path) -> Offer:
    found = read_python(name, folder / file)
    content = digest(json.dumps(found.code.files, sort_keys=True))
    return Offer(Source(name=name, file=file, digest=content, code=found.code), found.tools)


def schema_source(name: str, file: str, folder: Path) -> Offer:
    path = folder / file
    try:
        listed = parse_json(read_source(path).text.removeprefix("\ufeff"))
        if not isinstance(listed, list):
            raise ValueError("expected a list of tools")
        tools = {spec.name: spec for spec in map(_tool, listed)}
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    content = digest(json.dumps(listed, sort_keys=True))
    return Offer(Source(name=name, file=file, digest=content, code=None), tools)


def _tool(entry: Json) -> ToolSpec:
    from jsonschema import Draft202012Validator, SchemaError

    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str):
        raise ValueError('each tool needs a "name"')
    parameters = function.get("parameters") or {"properties": {}}
    try:
        Draft202012Validator.check_schema(parameters)
    except SchemaError as error:
        raise ValueError(f"the parameters of {name} are not a schema: {error.message}") from None
    if not isinstance(parameters, dict) or _refers_outside(parameters):
        raise ValueError(f"the parameters of {name} must be one self-contained schema object")
    return ToolSpec(name, str(function.get("description") or ""), {"type": "object", **parameters})


def _refers_outside(schema: Json) -> bool:
    if isinstance(schema, dict):
        target = schema.get("$ref")
        if isinstance(target, str) and not target.startswith("#"):
            return True
        schema = list(schema.values())
    return isinstance(schema, list) and any(map(_refers_outside, schema))
