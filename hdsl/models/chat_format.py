"""Requests and replies in the form of OpenAI's Chat Completions."""

import json
import re
from collections.abc import Iterable

from hdsl.events import Completion
from hdsl.models.model import ModelRequest
from hdsl.models.notation import spell_example
from hdsl.plan import digest
from hdsl.wire.data import Json, JsonObject, to_text
from hdsl.wire.messages import Call, Chat, ToolSpec

_EXAMPLES = (
    "These solved requests show how the work is done. None of them is part of this conversation."
)
_ECHOED = ("extra_content", "reasoning_content", "reasoning_details")
_CHARACTERS_PER_TOKEN = 4


def wire_name(tool: str) -> str:
    """OpenAI takes fewer tool names than the language does."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", tool)[:64]
    return tool if safe == tool else f"{safe[:55]}_{digest(tool)[:8]}"


def write_request(request: ModelRequest) -> JsonObject:
    body: JsonObject = {"messages": [_message(chat) for chat in _with_examples(request)]}
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    if request.temperature is not None:
        body["temperature"] = request.temperature
    return body


def _with_examples(request: ModelRequest) -> Iterable[Chat]:
    """They join the system prompt: as earlier turns, a model could take them for things it did."""
    if not request.examples:
        return request.messages
    prompt = [chat.text for chat in request.messages if chat.role == "system"]
    text = "\n\n".join([*prompt, _EXAMPLES, *map(spell_example, request.examples)])
    return [Chat("system", text), *(chat for chat in request.messages if chat.role != "system")]


def _echo(fields: JsonObject) -> JsonObject:
    return {name: fields[name] for name in _ECHOED if fields.get(name)}


def _message(chat: Chat) -> JsonObject:
    message: JsonObject = {"role": chat.role, "content": chat.text, **_echo(chat.echo)}
    if chat.role == "tool":
        message["tool_call_id"] = chat.call_id
    if chat.calls:
        message["content"] = chat.text or None
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": wire_name(call.tool), "arguments": call.arguments},
                **_echo(call.echo),
            }
            for call in chat.calls
        ]
    return message


def _tool(tool: ToolSpec) -> JsonObject:
    function = {
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": tool.parameters,
    }
    return {"type": "function", "function": function}


def read_reply(reply: JsonObject, request: ModelRequest) -> Completion:
    """Raises `LookupError`, `TypeError` or `AttributeError` if this is no completion."""
    choice = reply["choices"][0]
    message = choice["message"]
    names = {wire_name(tool.name): tool.name for tool in request.tools}
    calls = tuple(_call(call, names) for call in message.get("tool_calls") or ())
    chat = Chat(
        "assistant",
        _text(message.get("content")) or _text(message.get("refusal")),
        calls,
        echo=_echo(message),
    )
    given, written, estimated = _usage(reply.get("usage") or {}, request, chat)
    # Some servers report a reply that hit the cap as complete.
    at_cap = not estimated and request.max_tokens is not None and written >= request.max_tokens
    return Completion(
        message=chat,
        input_tokens=given,
        output_tokens=written,
        estimated=estimated,
        truncated=at_cap or choice.get("finish_reason") == "length",
    )


def _text(content: Json) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return "" if content is None else to_text(content)


def _call(call: JsonObject, names: dict[str, str]) -> Call:
    name, arguments = str(call["function"].get("name") or ""), call["function"].get("arguments")
    written = "" if arguments is None else to_text(arguments)
    return Call(str(call.get("id") or ""), names.get(name, name), written, _echo(call))


def _usage(usage: JsonObject, request: ModelRequest, reply: Chat) -> tuple[int, int, bool]:
    given, written, total = (
        max(0, int(usage.get(f"{part}_tokens") or 0)) for part in ("prompt", "completion", "total")
    )
    if given or written or total:
        return given, max(written, total - given), False  # Thinking may show in the total alone.
    sizes = (len(json.dumps(part)) for part in (write_request(request), _message(reply)))
    given, written = (size // _CHARACTERS_PER_TOKEN for size in sizes)
    return given, written, True
