"""JSON Schemas that come from outside."""

from hdsl.wire.data import Json, JsonObject
from hdsl.wire.terms import ToolSpec


def read_tool(entry: Json) -> ToolSpec:
    """From OpenAI's form, bare or wrapped. Raises `ValueError`."""
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str):
        raise ValueError('each tool needs a "name"')
    parameters = function.get("parameters") or {"properties": {}}
    if problem := schema_problem(parameters):
        raise ValueError(f"the parameters of {name} are no usable schema: {problem}")
    return ToolSpec(name, str(function.get("description") or ""), {"type": "object", **parameters})


def schema_problem(schema: Json) -> str | None:
    from jsonschema import Draft202012Validator, SchemaError

    if not isinstance(schema, dict):
        return "it is not an object"
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return error.message
    return "a `$ref` leads outside it" if _refers_outside(schema) else None


def _refers_outside(schema: Json) -> bool:
    if isinstance(schema, dict):
        target = schema.get("$ref")
        if isinstance(target, str) and not target.startswith("#"):
            return True
        schema = list(schema.values())
    return isinstance(schema, list) and any(map(_refers_outside, schema))


def record(**properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties)}
