"""OpenAI's Chat Completions."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence

from hdsl.core.json import Json, JsonObject
from hdsl.core.tool_schema import write_chat_tool
from hdsl.core.types import Message, RawToolCall, ToolSpec
from hdsl.core.usage import TokenUsage, read_usage
from hdsl.models.formats.common import arguments_of
from hdsl.proxy.formats.chat_stream import ChatRelay, only_choice
from hdsl.proxy.formats.protocol import (
    FREE_TEXT,
    HOSTED,
    AnsweredCall,
    StreamRelay,
    TranscriptEntry,
    WireFormat,
    WireReply,
    spec_of,
    system_texts,
    text_of,
    with_text,
)
from hdsl.proxy.transport import bad_reply, cannot_judge

_SYSTEM = ("system", "developer")
_LEGACY = "its calls have no ids; use `tools`"
_REFUSED = {
    "functions": _LEGACY,
    "function_call": _LEGACY,
    "web_search_options": HOSTED,
    "audio": "the gate cannot read speech",
}


class ChatFormat(WireFormat):
    """`POST /v1/chat/completions`."""

    path, messages_field = "/chat/completions", "messages"
    cap_fields = ("max_tokens", "max_completion_tokens")

    def accept(self, body: JsonObject) -> None:
        for name, why in _REFUSED.items():
            if body.get(name) is not None:
                raise cannot_judge(f"`{name}`", why)
        if not isinstance(body.get("stream_options") or {}, dict):
            raise TypeError("`stream_options` is not an object")
        if body.get("n") not in (None, 1):
            raise cannot_judge("`n` above 1", "the gate could not tell which reply is acted on")
        for tool in body.get("tools") or ():
            if (kind := _kind(tool)) not in ("function", "custom"):
                raise cannot_judge(f"the tool `{kind}`", HOSTED)

    def transcript(self, items: list[Json]) -> Iterator[TranscriptEntry]:
        for place, item in enumerate(items):
            if (role := item["role"]) == "function" or item.get("function_call"):
                raise cannot_judge("a `function_call` in the messages", _LEGACY)
            if role == "assistant":
                yield TranscriptEntry(_assistant(item), place, place + 1)
            elif role in ("user", "tool"):
                id = str(item["tool_call_id"]) if role == "tool" else ""
                message = Message(role, text_of(item.get("content")), call_id=id)
                yield TranscriptEntry(message, place, place + 1, item.get("is_error") is True)
            elif role not in _SYSTEM:
                raise cannot_judge(f"the role `{role}`", "the gate cannot tell who speaks")

    def system_prompt(self, body: JsonObject) -> str:
        return system_texts(None, body["messages"])

    def offered(self, body: JsonObject) -> list[ToolSpec]:
        tools = ((tool[_kind(tool)], _kind(tool) == "custom") for tool in body.get("tools") or ())
        return [spec_of(t["name"], t, t.get("parameters"), is_free_text=free) for t, free in tools]

    def with_new_calls(
        self, reply: JsonObject, calls: Sequence[RawToolCall], body: JsonObject
    ) -> JsonObject:
        if not calls:
            return reply
        written = []
        for call in calls:
            kind = "custom" if call.echo == FREE_TEXT else "function"
            written.append(_rewritten({"type": kind, kind: {"name": call.tool}}, call))
        message = reply["choices"][0]["message"]
        message = message | {"content": message["content"] or None, "tool_calls": written}
        return _with_choice(reply, message=message, finish_reason="tool_calls")

    def add_prompt(self, body: JsonObject, text: str) -> None:
        messages = body["messages"]
        # Many servers take only one system message, at the start.
        if not messages or messages[0]["role"] not in _SYSTEM:
            messages = [{"role": "system"}, *messages]
        first, *rest = messages
        body["messages"] = [first | {"content": with_text(first.get("content"), text)}, *rest]

    def keep_tools(self, tools: list[Json], keeps: Callable[[str], bool]) -> list[Json]:
        return [tool for tool in tools if keeps(tool[_kind(tool)]["name"])]

    def tool(self, spec: ToolSpec) -> JsonObject:
        return write_chat_tool(spec)

    def least_cap(self, body: JsonObject) -> int:
        return 1

    def read_reply(self, reply: JsonObject) -> WireReply:
        choice = only_choice(reply["choices"])
        if choice["message"].get("function_call"):
            raise bad_reply("it holds a `function_call`")
        usage = read_usage(reply.get("usage"))
        is_cut_off = choice.get("finish_reason") in ("length", "content_filter")
        return WireReply(_assistant(choice["message"]), usage, is_cut_off)

    def with_calls(self, reply: JsonObject, calls: Sequence[RawToolCall | None]) -> JsonObject:
        message = dict(reply["choices"][0]["message"])
        pairs = zip(message.pop("tool_calls", None) or (), calls, strict=True)
        if kept := [_rewritten(written, call) for written, call in pairs if call]:
            message["tool_calls"] = kept
        return _with_choice(reply, message=message)

    def without_text(self, reply: JsonObject) -> JsonObject:
        message = reply["choices"][0]["message"] | {"content": None, "refusal": None}
        return _with_choice(reply, message=message, logprobs=None)

    def as_cut_off(self, reply: JsonObject) -> JsonObject:
        is_filtered = reply["choices"][0].get("finish_reason") == "content_filter"
        return reply if is_filtered else _with_choice(reply, finish_reason="length")

    def echo(self, reply: JsonObject) -> list[Json]:
        fields = {name: value for name, value in reply["choices"][0]["message"].items() if value}
        return [{"role": "assistant", "content": None if "tool_calls" in fields else ""} | fields]

    def results(self, answered: Sequence[AnsweredCall]) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": result.text}
            for call, result in answered
        ]

    def plain_reply(self, model: Json, text: str) -> JsonObject:
        message = {"role": "assistant", "content": text}
        return {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        }

    def usage(self, usage: TokenUsage) -> JsonObject:
        counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
        details = {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written}
        return counts | {"total_tokens": usage.total, "prompt_tokens_details": details}

    def relay(self, body: JsonObject, *, holds_text: bool) -> StreamRelay:
        options = body.get("stream_options") or {}
        # Budgets need the usage, whether or not the agent asked for it.
        body["stream_options"] = options | {"include_usage": True}
        return ChatRelay(self.error, holds_text, wants_usage=bool(options.get("include_usage")))


def _kind(tool_or_call: JsonObject) -> str:
    return str(tool_or_call.get("type") or "function")


def _assistant(message: JsonObject) -> Message:
    text = text_of(message.get("content")) + text_of(message.get("refusal"))
    return Message("assistant", text, tuple(map(_call, message.get("tool_calls") or ())))


def _call(call: JsonObject) -> RawToolCall:
    id, body = str(call.get("id") or ""), call[_kind(call)]
    if _kind(call) == "custom":
        return RawToolCall(id, str(body["name"]), text_of(body["input"]), FREE_TEXT)
    if _kind(call) != "function":
        raise ValueError(f"a call has the type `{_kind(call)}`")
    return RawToolCall(id, str(body.get("name") or ""), arguments_of(body.get("arguments")))


def _rewritten(written: JsonObject, call: RawToolCall) -> JsonObject:
    kind = _kind(written)
    body = written[kind] | {"input" if kind == "custom" else "arguments": call.arguments}
    # A second body would be a call that the gate has not judged.
    others = {name: value for name, value in written.items() if name not in ("function", "custom")}
    return others | {"id": call.id, "type": kind, kind: body}


def _with_choice(reply: JsonObject, **fields: Json) -> JsonObject:
    return reply | {"choices": [reply["choices"][0] | fields]}
