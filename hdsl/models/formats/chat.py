"""OpenAI's Chat Completions."""

from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.tool_schema import wire_name, write_chat_tool
from hdsl.core.types import Message, RawToolCall
from hdsl.events import Completion
from hdsl.models.formats.common import completion, read_call, with_whole_prompt
from hdsl.models.model import ModelRequest

ECHOED = ("extra_content", "reasoning", "reasoning_content", "reasoning_details")
_THINK, _END_THINK = "<think>", "</think>"


def write_request(request: ModelRequest) -> JsonObject:
    optional = {
        "tools": list(map(write_chat_tool, request.tools)) or None,
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
        "reasoning_effort": request.effort,
    }
    given = {name: value for name, value in optional.items() if value is not None}
    return {"messages": list(map(_message, with_whole_prompt(request))), **given}


def read_reply(reply: JsonObject, request: ModelRequest) -> Completion:
    choice = reply["choices"][0]
    finish = choice.get("finish_reason") or ""
    # Gemini sends no message with a reply that it has filtered or cut off.
    message = (choice.get("message") or {}) if finish else choice["message"]
    sent = message.get("tool_calls") or ()
    calls = (read_call(call.get("id"), call["function"], request, _echo(call)) for call in sent)
    text = _after_thinking(_text(message.get("content"))) or _text(message.get("refusal"))
    return completion(
        Message("assistant", text, tuple(calls), echo=_echo(message)),
        request,
        reply.get("usage"),
        cut_off=finish in ("length", "model_length"),
        refused=bool(message.get("refusal")) or finish.startswith("content_filter"),
    )


def words_so_far(text: str) -> str:
    return "" if _THINK.startswith(text.lstrip()) else _after_thinking(text)


def _after_thinking(text: str) -> str:
    """A server with no parser for reasoning leaves it at the start of the text."""
    return text.partition(_END_THINK)[2].lstrip() if text.lstrip().startswith(_THINK) else text


def _echo(fields: JsonObject) -> JsonObject:
    return {name: fields[name] for name in ECHOED if fields.get(name)}


def _message(message: Message) -> JsonObject:
    data: JsonObject = {"role": message.role, "content": message.text, **_echo(message.echo)}
    if message.role == "tool":
        data["tool_call_id"] = message.call_id
    if message.calls:
        data["content"] = message.text or None
        data["tool_calls"] = list(map(_call, message.calls))
    return data


def _call(call: RawToolCall) -> JsonObject:
    function = {"name": wire_name(call.tool), "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **_echo(call.echo)}


def _text(content: Json) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return "" if content is None else to_text(content)
