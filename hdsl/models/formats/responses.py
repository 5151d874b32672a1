"""OpenAI's Responses. The server stores nothing, so its encrypted reasoning is sent back to it."""

from collections.abc import Iterator

from hdsl.core.json import JsonObject
from hdsl.core.tool_schema import wire_name, write_tool
from hdsl.core.types import Message, ToolSpec
from hdsl.events import Completion
from hdsl.models.formats.common import completion, read_call, with_whole_prompt
from hdsl.models.model import ModelRequest

LOWEST_CAP = 16


def write_request(request: ModelRequest) -> JsonObject:
    optional = {
        "tools": list(map(write_responses_tool, request.tools)) or None,
        "temperature": request.temperature,
        "max_output_tokens": request.max_tokens and max(request.max_tokens, LOWEST_CAP),
        "reasoning": request.effort and {"effort": request.effort},
    }
    return {
        "input": [item for message in with_whole_prompt(request) for item in _items(message)],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        **{name: value for name, value in optional.items() if value is not None},
    }


def read_reply(reply: JsonObject, request: ModelRequest) -> Completion:
    def of_type(kind: str) -> list[JsonObject]:
        return [item for item in reply["output"] if item.get("type") == kind]

    said = [message for message in of_type("message") if message.get("phase") != "commentary"]
    calls = tuple(read_call(c.get("call_id"), c, request, {}) for c in of_type("function_call"))
    echo = {
        "reasoning_items": [item for item in of_type("reasoning") if item.get("encrypted_content")],
        "commentary": [_text([message]) for message in of_type("message") if message not in said],
        "phase": said and said[-1].get("phase"),
    }
    refuses = any(
        part.get("type") == "refusal" for m in of_type("message") for part in m["content"]
    )
    why = (reply.get("incomplete_details") or {}).get("reason")
    return completion(
        Message("assistant", _text(said), calls, echo={k: v for k, v in echo.items() if v}),
        request,
        reply.get("usage"),
        cut_off=reply.get("status") == "incomplete",
        refused=refuses or why == "content_filter",
    )


def write_responses_tool(spec: ToolSpec) -> JsonObject:
    """Here `strict` is on unless it is turned off, and it refuses optional arguments."""
    return {"type": "function", **write_tool(spec), "strict": False}


def _text(messages: list[JsonObject]) -> str:
    parts = (part for message in messages for part in message["content"])
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


def _items(message: Message) -> Iterator[JsonObject]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        return
    said = {"type": "message", "role": message.role}
    yield from message.echo.get("reasoning_items", ())
    for text in message.echo.get("commentary", ()):
        yield said | {"content": text, "phase": "commentary"}
    if message.text or not message.calls:
        phase = {"phase": message.echo["phase"]} if "phase" in message.echo else {}
        yield said | {"content": message.text} | phase
    for call in message.calls:
        function = {"name": wire_name(call.tool), "arguments": call.arguments}
        yield {"type": "function_call", "call_id": call.id, **function}
