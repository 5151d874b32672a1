"""Turns what a model wrote into the one value that is validated, judged and executed."""

import json
from functools import lru_cache
from typing import Any

from hdsl.expr.values import structured
from hdsl.wire.data import Json, JsonObject, parse_json


def read_arguments(written: str, schema: JsonObject) -> Json:
    """Text that is not JSON stays text, which no tool's schema accepts."""
    try:
        value = parse_json(written) if written.strip() else None
    except ValueError:
        return written
    return _normalised({} if value is None else value, schema)


def _normalised(value: Json, schema: Json) -> Json:
    if not isinstance(schema, dict):
        return value
    options = [o for o in schema.get("anyOf", [schema]) if o != {"type": "null"}]
    if len(options) != 1 or not isinstance(schema := options[0], dict):
        return value
    kind = schema.get("type")
    if kind in ("object", "array"):  # Some servers encode nested values twice.
        value = structured(value)
    if kind == "object" and isinstance(value, dict):
        return {k: _normalised(v, schema.get("properties", {}).get(k)) for k, v in value.items()}
    if kind == "array" and isinstance(value, list):
        return [_normalised(item, schema.get("items")) for item in value]
    return (
        int(value)
        if kind == "integer" and isinstance(value, float) and value.is_integer()
        else value
    )


def violation(args: Json, schema: JsonObject) -> str | None:
    from referencing.exceptions import Unresolvable

    if not isinstance(args, dict):
        return "the arguments are not a JSON object"
    try:
        errors = list(_validator(json.dumps(schema)).iter_errors(args))
    except (Unresolvable, RecursionError):
        return "the tool's schema has a reference that leads nowhere"
    places = ((".".join(map(str, error.absolute_path)), error.message) for error in errors[:5])
    return "; ".join(f"{place}{place and ': '}{message[:200]}" for place, message in places) or None


@lru_cache(maxsize=1024)
def _validator(schema: str) -> Any:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # The default registry would fetch a remote `$ref`.
    return Draft202012Validator(json.loads(schema), registry=Registry())
