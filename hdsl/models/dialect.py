"""What the ways of talking to a server have in common."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from hdsl.events import Completion
from hdsl.models.model import ModelRequest, with_section
from hdsl.models.notation import spell_example
from hdsl.plan import digest
from hdsl.wire.data import Json, JsonObject, to_text
from hdsl.wire.messages import Call, Chat
from hdsl.wire.terms import ToolSpec

_EXAMPLES = (
    "These solved requests show how the work is done. None of them is part of this conversation."
)
_CHARACTERS_PER_TOKEN = 4
_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True)
class Dialect:
    path: str
    write: Callable[[ModelRequest], JsonObject]
    read: Callable[[JsonObject, ModelRequest], Completion]
    """Raises `LookupError`, `TypeError` or `AttributeError` for what is no reply."""


def wire_name(tool: str) -> str:
    """OpenAI takes fewer tool names than the language does. The digest keeps them apart."""
    safe = _UNSAFE_IN_NAME.sub("_", tool)[:64]
    return tool if safe == tool else f"{safe[:55]}_{digest(tool)[:8]}"


def write_tool(tool: ToolSpec) -> JsonObject:
    return {
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": _portable(tool.parameters),
    }


def read_call(id: Json, function: JsonObject, request: ModelRequest, echo: JsonObject) -> Call:
    name, arguments = str(function.get("name") or ""), function.get("arguments")
    tool = next((tool.name for tool in request.tools if wire_name(tool.name) == name), name)
    return Call(str(id or ""), tool, "" if arguments is None else to_text(arguments), echo)


def with_examples(request: ModelRequest) -> tuple[Chat, ...]:
    """They join the system prompt: as earlier turns, a model could take them for things it did."""
    if not request.examples:
        return request.messages
    return with_section(
        request.messages, "\n\n".join([_EXAMPLES, *map(spell_example, request.examples)])
    )


def completion(
    message: Chat, request: ModelRequest, usage: list[Json], *, cut_off: bool, refused: bool
) -> Completion:
    """`usage` is the input, output and total tokens, as far as the server reports them."""
    given, written, total = (max(0, int(count or 0)) for count in usage)
    written = max(written, total - given)  # Thinking may show in the total alone.
    if estimated := not (given or written):
        given, written = (
            len(json.dumps(part, default=vars)) // _CHARACTERS_PER_TOKEN
            for part in (request, message)
        )
    # Some servers report a reply that hit the cap as complete.
    at_cap = not estimated and request.max_tokens is not None and written >= request.max_tokens
    return Completion(
        message=message,
        input_tokens=given,
        output_tokens=written,
        estimated=estimated,
        truncated=cut_off or at_cap,
        refused=refused,
    )


def _portable(schema: Json) -> Json:
    """One array without `items`, or object without `properties`, can fail a whole request."""
    if isinstance(schema, list):
        return list(map(_portable, schema))
    if not isinstance(schema, dict):
        return schema
    adapted = dict(schema)
    for key in schema.keys() & ("items", "anyOf", "oneOf", "allOf", "additionalProperties"):
        adapted[key] = _portable(schema[key])
    for key in schema.keys() & ("properties", "$defs"):
        adapted[key] = {name: _portable(inner) for name, inner in schema[key].items()}
    kinds = kind if isinstance(kind := schema.get("type"), list) else [kind]
    for kind, key in (("array", "items"), ("object", "properties")):
        if kind in kinds:
            adapted.setdefault(key, {})
    return adapted
