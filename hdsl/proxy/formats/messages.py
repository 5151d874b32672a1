"""Anthropic's Messages."""

import secrets
from collections.abc import Callable, Iterator, Sequence

from hdsl.core.json import Json, JsonObject
from hdsl.core.types import Message, RawToolCall, ToolSpec
from hdsl.core.usage import TokenUsage, read_usage
from hdsl.models.formats.common import arguments_of
from hdsl.models.formats.messages import read_input, write_anthropic_tool
from hdsl.proxy.formats.messages_stream import MessagesRelay, is_hosted
from hdsl.proxy.formats.protocol import (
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
from hdsl.proxy.transport import ProxyError, bad_reply, cannot_judge

_RUN_BY_THE_AGENT = ("custom", "bash_", "text_editor_", "computer_", "memory_")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "refusal")
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}


class MessagesFormat(WireFormat):
    """`POST /v1/messages`."""

    path, messages_field, cap_fields = "/messages", "messages", ("max_tokens",)

    def accept(self, body: JsonObject) -> None:
        for name in ("mcp_servers", "container"):
            if body.get(name):
                raise cannot_judge(f"`{name}`", HOSTED)
        for tool in body.get("tools") or ():
            if not (tool.get("type") or "custom").startswith(_RUN_BY_THE_AGENT):
                raise cannot_judge(f"the tool `{tool['type']}`", HOSTED)

    def transcript(self, items: list[Json]) -> Iterator[TranscriptEntry]:
        for place, item in enumerate(items):
            role, blocks, span = item["role"], _blocks(item), (place, place + 1)
            if hosted := next(filter(is_hosted, blocks), None):
                raise cannot_judge(f"a block of the type `{hosted['type']}`", HOSTED)
            if role == "assistant":
                yield TranscriptEntry(_assistant(blocks), *span)
            elif role == "user":
                results = [block for block in blocks if block["type"] == "tool_result"]
                for block in results:
                    text, id = text_of(block.get("content")), str(block["tool_use_id"])
                    is_error = block.get("is_error") is True
                    yield TranscriptEntry(Message("tool", text, call_id=id), *span, is_error)
                if len(results) < len(blocks):
                    yield TranscriptEntry(Message("user", text_of(blocks)), *span)
            elif role != "system":
                raise cannot_judge(f"the role `{role}`", "the gate cannot tell who speaks")

    def system_prompt(self, body: JsonObject) -> str:
        return system_texts(body.get("system"), body["messages"])

    def offered(self, body: JsonObject) -> list[ToolSpec]:
        return [spec_of(t["name"], t, t.get("input_schema")) for t in body.get("tools") or ()]

    def with_new_calls(
        self, reply: JsonObject, calls: Sequence[RawToolCall], body: JsonObject
    ) -> JsonObject:
        if not calls:
            return reply
        uses = (
            {"type": "tool_use", "id": c.id, "name": c.tool, "input": read_input(c.arguments)}
            for c in calls
        )
        words = (block for block in reply["content"] if block["text"])
        return reply | {"content": [*words, *uses], "stop_reason": "tool_use"}

    def add_prompt(self, body: JsonObject, text: str) -> None:
        body["system"] = with_text(body.get("system"), text)

    def keep_tools(self, tools: list[Json], keeps: Callable[[str], bool]) -> list[Json]:
        return [tool for tool in tools if keeps(tool["name"])]

    def tool(self, spec: ToolSpec) -> JsonObject:
        return write_anthropic_tool(spec)

    def least_cap(self, body: JsonObject) -> int:
        return int((body.get("thinking") or {}).get("budget_tokens") or 0) + 1

    def read_reply(self, reply: JsonObject) -> WireReply:
        if hosted := next(filter(is_hosted, reply["content"]), None):
            raise bad_reply(f"it holds a block of the type `{hosted['type']}`")
        usage = read_usage(reply.get("usage"))
        is_cut_off = reply.get("stop_reason") in _CUT_OFF
        return WireReply(_assistant(reply["content"]), usage, is_cut_off)

    def with_calls(self, reply: JsonObject, calls: Sequence[RawToolCall | None]) -> JsonObject:
        content, replacements = [], iter(calls)
        for block in reply["content"]:
            if block["type"] != "tool_use":
                content.append(block)
            elif call := next(replacements):
                content.append(block | {"id": call.id, "input": read_input(call.arguments)})
        return reply | {"content": content}

    def without_text(self, reply: JsonObject) -> JsonObject:
        return reply | {"content": [b for b in reply["content"] if b["type"] != "text"]}

    def as_cut_off(self, reply: JsonObject) -> JsonObject:
        says_so = reply.get("stop_reason") in _CUT_OFF
        return reply if says_so else reply | {"stop_reason": "max_tokens"}

    def echo(self, reply: JsonObject) -> list[Json]:
        """The API writes empty texts and messages, but does not take them."""
        content = [b for b in reply["content"] if b["type"] != "text" or b["text"].strip()]
        return [{"role": "assistant", "content": content}] if content else []

    def results(self, answered: Sequence[AnsweredCall]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result.text}
            | {"is_error": result.error is not None}
            for call, result in answered
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def joined(self, first: list[Json], then: list[Json]) -> list[Json]:
        """All the results of a turn must be in the one message that follows it."""
        if not (first and then and first[-1]["role"] == then[0]["role"] == "user"):
            return [*first, *then]
        both = then[0] | {"content": [*_blocks(first[-1]), *_blocks(then[0])]}
        return [*first[:-1], both, *then[1:]]

    def plain_reply(self, model: Json, text: str) -> JsonObject:
        return {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
        }

    def usage(self, usage: TokenUsage) -> JsonObject:
        return {
            "input_tokens": usage.input - usage.cached - usage.cache_written,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.cache_written,
            "output_tokens": usage.output,
        }

    def error(self, error: ProxyError) -> JsonObject:
        kind = _ERROR_TYPES.get(error.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": f"hdsl: {error}"}}

    def relay(self, body: JsonObject, *, holds_text: bool) -> StreamRelay:
        return MessagesRelay(self.error, holds_text)


def _blocks(message: JsonObject) -> list[JsonObject]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _assistant(blocks: list[JsonObject]) -> Message:
    calls = tuple(
        RawToolCall(
            str(block.get("id") or ""), str(block["name"]), arguments_of(block.get("input"))
        )
        for block in blocks
        if block["type"] == "tool_use"
    )
    return Message("assistant", text_of(blocks), calls)
