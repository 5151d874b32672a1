"""Turns what a model wrote into the one value that is validated, judged and executed."""

import json
import re
from functools import lru_cache
from itertools import islice
from typing import Any

from hdsl.expr.values import Unknown, Value, structured
from hdsl.wire.data import Json, JsonObject, parse_json

_FENCED = re.compile(r"\s*```(?:json)?\s(.*)```\s*", re.DOTALL)


def read_arguments(written: str, schema: JsonObject) -> Json:
    """Text that is not JSON stays text, which no tool's schema accepts."""
    try:
        value = parse_json(written) if written.strip() else None
    except ValueError:
        return written
    return _normalised({} if value is None else value, schema, schema.get("$defs", {}))


def read_output(answer: str) -> Value:
    try:
        return parse_json(fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer)
    except ValueError as error:
        return Unknown(f"the answer is not JSON ({error})")


def _normalised(value: Json, schema: Json, definitions: JsonObject) -> Json:
    if not isinstance(schema, dict):
        return value
    options = [o for o in schema.get("anyOf", [schema]) if o != {"type": "null"}]
    if len(options) != 1 or not isinstance(schema := options[0], dict):
        return value
    if not isinstance(
        schema := definitions.get(schema.get("$ref", "").removeprefix("#/$defs/"), schema), dict
    ):
        return value
    kind = schema.get("type")
    if kind in ("object", "array"):  # Some servers encode nested values twice.
        value = structured(value)
    if kind == "object" and isinstance(value, dict):
        fields = schema.get("properties", {})
        return {key: _normalised(item, fields.get(key), definitions) for key, item in value.items()}
    if kind == "array" and isinstance(value, list):
        return [_normalised(item, schema.get("items"), definitions) for item in value]
    is_whole = kind == "integer" and isinstance(value, float) and value.is_integer()
    return int(value) if is_whole else value


class Validator:
    def __init__(self, schema: JsonObject) -> None:
        self._validator = _validator(json.dumps(schema))

    def arguments_problem(self, args: Json) -> str | None:
        return (
            self.problem(args) if isinstance(args, dict) else "the arguments are not a JSON object"
        )

    def problem(self, value: Json) -> str | None:
        from referencing.exceptions import Unresolvable

        try:
            errors = list(islice(self._validator.iter_errors(value), 5))
        except (Unresolvable, RecursionError):
            return "the schema has a reference that leads nowhere"
        places = ((".".join(map(str, error.absolute_path)), error.message) for error in errors)
        return "; ".join(f"{place}{place and ': '}{told[:200]}" for place, told in places) or None


@lru_cache(maxsize=1024)
def _validator(schema: str) -> Any:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # The default registry would fetch a remote `$ref`.
    return Draft202012Validator(json.loads(schema), registry=Registry())
