"""OpenAI's Responses."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from hdsl.core.json import Json, JsonObject
from hdsl.core.types import Message, RawToolCall, ToolSpec
from hdsl.core.usage import TokenUsage, read_usage
from hdsl.models.formats.common import arguments_of
from hdsl.models.formats.responses import LOWEST_CAP, write_responses_tool
from hdsl.proxy.formats.protocol import (
    FREE_TEXT,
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
from hdsl.proxy.formats.responses_stream import CALLS, WORDS, ResponsesRelay
from hdsl.proxy.transport import bad_reply, cannot_judge

_RESULTS = ("function_call_output", "custom_tool_call_output")
_OF_THE_MODEL = (*CALLS, "reasoning", "item_reference")
_REFUSED = {
    "background": "its reply would be fetched past the gate",
    "conversation": "the server would keep denied calls in it; use `previous_response_id`",
    "prompt": "a stored prompt may bring tools that the gate cannot see",
}


class ResponsesFormat(WireFormat):
    """`POST /v1/responses`."""

    path, messages_field, cap_fields = "/responses", "input", ("max_output_tokens",)
    previous_field = "previous_response_id"

    def accept(self, body: JsonObject) -> None:
        for name, why in _REFUSED.items():
            if body.get(name):
                raise cannot_judge(f"`{name}`", why)
        for tool in body.get("tools") or ():
            for each in tool["tools"] if tool["type"] == "namespace" else [tool]:
                if each["type"] not in ("function", "custom"):
                    why = "the gate judges only calls to `function` and `custom` tools"
                    raise cannot_judge(f"the tool `{each['type']}`", why)
        if isinstance(given := body.setdefault("input", []), str):
            body["input"] = [{"role": "user", "content": given}]

    def transcript(self, items: list[Json]) -> Iterator[TranscriptEntry]:
        for is_model, run in groupby(range(len(items)), lambda place: _is_model(items[place])):
            places = list(run)
            if is_model:
                start, end = places[0], places[-1] + 1
                yield TranscriptEntry(_assistant(items[start:end]), start, end)
                continue
            for place in places:
                if message := _told(items[place]):
                    yield TranscriptEntry(message, place, place + 1)

    def system_prompt(self, body: JsonObject) -> str:
        return system_texts(body.get("instructions"), body["input"])

    def offered(self, body: JsonObject) -> list[ToolSpec]:
        return [
            spec_of(name, tool, tool.get("parameters"), is_free_text=tool["type"] == "custom")
            for name, (_, tool) in _tools_by_name(body).items()
        ]

    def with_new_calls(
        self, reply: JsonObject, calls: Sequence[RawToolCall], body: JsonObject
    ) -> JsonObject:
        tools = _tools_by_name(body)
        output = [item for item in reply["output"] if item["content"][0]["text"] or not calls]
        for call in calls:
            namespace, tool = tools.get(call.tool, (None, {"name": call.tool}))
            kind = "custom_tool_call" if call.echo == FREE_TEXT else "function_call"
            item = {"type": kind, "id": f"fc_{call.id}", "call_id": call.id, "name": tool["name"]}
            item |= {CALLS[kind]: call.arguments, "status": "completed"}
            output.append(item | ({"namespace": namespace} if namespace else {}))
        return reply | {"output": output}

    def add_prompt(self, body: JsonObject, text: str) -> None:
        body["instructions"] = with_text(body.get("instructions"), text)

    def keep_tools(self, tools: list[Json], keeps: Callable[[str], bool]) -> list[Json]:
        kept = []
        for tool in tools:
            if tool["type"] != "namespace":
                if keeps(tool["name"]):
                    kept.append(tool)
            elif inner := [t for t in tool["tools"] if keeps(_qualified(tool["name"], t["name"]))]:
                kept.append(tool | {"tools": inner})
        return kept

    def tool(self, spec: ToolSpec) -> JsonObject:
        return write_responses_tool(spec)

    def least_cap(self, body: JsonObject) -> int:
        return LOWEST_CAP

    def read_reply(self, reply: JsonObject) -> WireReply:
        if (status := reply.get("status")) not in (None, "completed", "incomplete"):
            raise bad_reply(f"its status is `{status}`")
        for item in reply["output"]:
            if item["type"] not in (*CALLS, *WORDS, "compaction"):
                raise bad_reply(f"it holds an item of the type `{item['type']}`")
        usage = read_usage(reply.get("usage"))
        statuses = {status, *(item.get("status") for item in reply["output"])}
        return WireReply(_assistant(reply["output"]), usage, "incomplete" in statuses)

    def with_calls(self, reply: JsonObject, calls: Sequence[RawToolCall | None]) -> JsonObject:
        output, replacements = [], iter(calls)
        for item in reply["output"]:
            if item["type"] not in CALLS:
                output.append(item)
            elif call := next(replacements):
                output.append(item | {"call_id": call.id, CALLS[item["type"]]: call.arguments})
        return reply | {"output": output}

    def without_text(self, reply: JsonObject) -> JsonObject:
        output = [item for item in reply["output"] if item["type"] != "message"]
        others = {name: value for name, value in reply.items() if name != "output_text"}
        return others | {"output": output}

    def as_cut_off(self, reply: JsonObject) -> JsonObject:
        details = reply.get("incomplete_details") or {"reason": "max_output_tokens"}
        return reply | {"status": "incomplete", "incomplete_details": details}

    def echo(self, reply: JsonObject) -> list[Json]:
        """A server that stores nothing refuses reasoning that is only an id."""
        if reply.get("store") is not False:
            return list(reply["output"])
        kept = (
            i for i in reply["output"] if i["type"] != "reasoning" or i.get("encrypted_content")
        )
        return [{name: value for name, value in item.items() if name != "id"} for item in kept]

    def results(self, answered: Sequence[AnsweredCall]) -> list[Json]:
        return [
            {"type": _result_type(call), "call_id": call.id, "output": result.text}
            for call, result in answered
        ]

    def plain_reply(self, model: Json, text: str) -> JsonObject:
        part = {"type": "output_text", "text": text, "annotations": []}
        message = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        return {
            "id": f"resp_{secrets.token_hex(12)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "completed",
            "output": [message | {"status": "completed", "content": [part]}],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }

    def usage(self, usage: TokenUsage) -> JsonObject:
        return {
            "input_tokens": usage.input,
            "input_tokens_details": {
                "cached_tokens": usage.cached,
                "cache_write_tokens": usage.cache_written,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.total,
        }

    def relay(self, body: JsonObject, *, holds_text: bool) -> StreamRelay:
        return ResponsesRelay(self.error, holds_text)


def _tools_by_name(body: JsonObject) -> dict[str, tuple[str | None, JsonObject]]:
    """Each that the agent runs, with its namespace."""
    found = {}
    for group in body.get("tools") or ():
        namespace = group["name"] if group["type"] == "namespace" else None
        for tool in group["tools"] if namespace else [group]:
            if tool["type"] in ("function", "custom"):
                found[_qualified(namespace, tool["name"])] = namespace, tool
    return found


def _is_model(item: JsonObject) -> bool:
    return item.get("type") in _OF_THE_MODEL or item.get("role") == "assistant"


def _told(item: JsonObject) -> Message | None:
    """For an item that the model did not write."""
    if (kind := item.get("type") or "message") in _RESULTS:
        return Message("tool", text_of(item["output"]), call_id=str(item["call_id"]))
    if kind == "message" and item["role"] == "user":
        return Message("user", text_of(item["content"]))
    if kind == "compaction" or (kind == "message" and item["role"] in ("system", "developer")):
        return None
    raise cannot_judge(f"an input item of the type `{kind}`", "the gate cannot read it")


def _assistant(items: list[JsonObject]) -> Message:
    messages = (item for item in items if item.get("type", "message") == "message")
    calls = tuple(_call(item) for item in items if item.get("type") in CALLS)
    return Message("assistant", "".join(text_of(item["content"]) for item in messages), calls)


def _call(item: JsonObject) -> RawToolCall:
    name, field = _qualified(item.get("namespace"), item["name"]), CALLS[item["type"]]
    echo = FREE_TEXT if field == "input" else {}
    return RawToolCall(str(item.get("call_id") or ""), name, arguments_of(item.get(field)), echo)


def _qualified(namespace: str | None, name: str) -> str:
    return f"{namespace.rstrip('_')}__{name}" if namespace else str(name)


def _result_type(call: RawToolCall) -> str:
    return "custom_tool_call_output" if call.echo == FREE_TEXT else "function_call_output"
