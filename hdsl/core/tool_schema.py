"""A tool as the function definition that model servers take."""

import re

from hdsl.core.digests import digest
from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.json_schema import map_subschemas, pointed_at
from hdsl.core.types import ToolSpec

_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref")
"""OpenAI and Anthropic refuse the whole request over one of these."""
_DEEPEST = 4


def wire_name(tool: str) -> str:
    """OpenAI takes fewer tool names than the language does. The digest keeps them apart."""
    safe = _UNSAFE_IN_NAME.sub("_", tool)[:64]
    return tool if safe == tool else f"{safe[:55]}_{digest(tool)[:8]}"


def write_tool(tool: ToolSpec) -> JsonObject:
    """The schema may be looser than the tool's own, which is what the gate checks."""
    description, schema = tool.description, tool.parameters
    if rest := {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema and key != "$ref"}:
        description = f"{description}\n\nIts arguments must also fit: {to_text(rest)}".strip()
    if schema.keys() & _NOT_AT_THE_TOP or schema.get("type") != "object":
        kept = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
        properties, required = _members(schema, schema, _DEEPEST)
        schema = kept | {"type": "object", "properties": properties}
        schema |= {"required": required} if required else {}
    return {
        "name": wire_name(tool.name),
        "description": description,
        "parameters": _portable(schema),
    }


def write_chat_tool(spec: ToolSpec) -> JsonObject:
    return {"type": "function", "function": write_tool(spec)}


def _members(schema: Json, root: JsonObject, depth: int) -> tuple[JsonObject, list[str]]:
    """The properties of all its forms, and the names that every form requires."""
    if not (isinstance(schema, dict) and depth):
        return {}, []
    own: JsonObject = schema.get("properties", {})
    required, forms = list(schema.get("required", ())), dict[str, list[Json]]()
    pointed = [pointed_at(schema["$ref"], root)] if "$ref" in schema else []
    together = ([part] for part in (*pointed, *schema.get("allOf", ())))
    for options in filter(None, (*together, schema.get("anyOf"), schema.get("oneOf"))):
        found = [_members(option, root, depth - 1) for option in options]
        required += (name for name in found[0][1] if all(name in names for _, names in found))
        for name, inner in (item for properties, _ in found for item in properties.items()):
            if inner not in forms.setdefault(name, []):
                forms[name].append(inner)
    members = dict(own)
    for name, each in forms.items():
        members.setdefault(name, each[0] if len(each) == 1 else {"anyOf": each})
    return members, list(dict.fromkeys(required))


def _portable(schema: JsonObject) -> JsonObject:
    """One array without `items`, or object without `properties`, can fail a whole request."""
    adapted = map_subschemas(schema, _portable)
    named = schema.get("type")
    kinds = named if isinstance(named, list) else [named]
    for kind, key in (("array", "items"), ("object", "properties")):
        if kind in kinds:
            adapted.setdefault(key, {})
    return adapted
