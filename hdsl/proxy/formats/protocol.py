"""What the proxy needs to know of an API.

Requests and replies stay in the API's own JSON, and are edited only where the gate has a reason.
That is how fields that hdsl has never heard of get through. A method that meets JSON of the wrong
shape raises one of `MALFORMED`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from hdsl.core.frames import ToolResult
from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.types import Message, RawToolCall, ToolSpec
from hdsl.core.usage import TokenUsage
from hdsl.proxy.transport import ProxyError

FREE_TEXT = {"free_text": True}
"""The `echo` of a call whose input is one text, and not JSON."""
HOSTED = "the model's server would run it, where the gate cannot see"

AnsweredCall = tuple[RawToolCall, ToolResult]


@dataclass(frozen=True)
class TranscriptEntry:
    """A user's message, a model's whole turn or one result, in the list that an agent sent."""

    message: Message
    start: int
    end: int
    is_error: bool = False


@dataclass(frozen=True)
class WireReply:
    """What the gate reads of a reply."""

    message: Message
    usage: TokenUsage
    is_cut_off: bool


class StreamRelay(Protocol):
    """Makes one stream for the agent out of the streams of one or more replies."""

    id: Json = None
    """That of the first reply, which the agent may be told before another is asked for."""

    @property
    def text(self) -> str:
        """All that the agent has been sent."""

    def begin(self) -> None:
        """What follows belongs to another reply."""

    def take(self, event: JsonObject) -> Iterator[bytes]:
        """Gives what may go to the agent at once, which is never a part of a call."""

    def reply(self) -> JsonObject:
        """As it would have come unstreamed. Raises `BrokenStreamError` unless it is complete."""

    def finish(self, reply: JsonObject) -> Iterator[bytes]:
        """What the agent does not have of this reply yet, and the stream's end."""

    def fail(self, error: ProxyError) -> bytes:
        """The event that makes the agent's SDK raise."""


class WireFormat(Protocol):
    """One API for models."""

    path: str
    messages_field: str
    cap_fields: tuple[str, ...]
    """Those that limit a reply's tokens. The first is set if the agent set none."""
    previous_field: str | None = None
    """The one that names an earlier reply in place of the messages until then."""

    def accept(self, body: JsonObject) -> None:
        """Refuses what cannot be judged, and leaves the messages as a list."""

    def transcript(self, items: list[Json]) -> Iterator[TranscriptEntry]:
        """System prompts are left out."""

    def system_prompt(self, body: JsonObject) -> str: ...

    def offered(self, body: JsonObject) -> list[ToolSpec]:
        """The tools that the agent runs. One that takes free text has empty `parameters`."""

    def with_new_calls(
        self, reply: JsonObject, calls: Sequence[RawToolCall], body: JsonObject
    ) -> JsonObject:
        """For a `plain_reply` to that request."""

    def add_prompt(self, body: JsonObject, text: str) -> None:
        """After the agent's own, whose start a server may have cached."""

    def keep_tools(self, tools: list[Json], keeps: Callable[[str], bool]) -> list[Json]: ...

    def tool(self, spec: ToolSpec) -> JsonObject: ...

    def least_cap(self, body: JsonObject) -> int:
        """The lowest limit on a reply's tokens that the server would take."""

    def read_reply(self, reply: JsonObject) -> WireReply: ...

    def with_calls(self, reply: JsonObject, calls: Sequence[RawToolCall | None]) -> JsonObject:
        """Each of its calls with another id and arguments, or left out."""

    def without_text(self, reply: JsonObject) -> JsonObject: ...

    def as_cut_off(self, reply: JsonObject) -> JsonObject: ...

    def echo(self, reply: JsonObject) -> list[Json]:
        """The reply as messages of a later request."""

    def results(self, answered: Sequence[AnsweredCall]) -> list[Json]: ...

    def joined(self, first: list[Json], then: list[Json]) -> list[Json]:
        return [*first, *then]

    def plain_reply(self, model: Json, text: str) -> JsonObject:
        """One that the proxy gives in the model's place."""

    def usage(self, usage: TokenUsage) -> JsonObject: ...

    def error(self, error: ProxyError) -> JsonObject:
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        details = {"message": f"hdsl: {error}", "type": kind, "param": None, "code": error.code}
        return {"error": details}

    def relay(self, body: JsonObject, *, holds_text: bool) -> StreamRelay: ...


def text_of(content: Json) -> str:
    """Of a string or a list of parts. Images and files have none."""
    if isinstance(content, list):
        parts = (p if isinstance(p, str) else p.get("text") or p.get("refusal") for p in content)
        return "".join(filter(None, parts))
    return "" if content is None else to_text(content)


def system_texts(first: Json, messages: list[Json]) -> str:
    own = (each.get("content") for each in messages if each.get("role") in ("system", "developer"))
    return "\n\n".join(filter(None, map(text_of, [first, *own])))


def spec_of(name: str, tool: JsonObject, schema: Json, *, is_free_text: bool = False) -> ToolSpec:
    description = str(tool.get("description") or "")
    if is_free_text:
        if grammar := (tool.get("format") or {}).get("definition"):
            description += f"\n\nIts input has this grammar:\n{grammar}"
        return ToolSpec(name, description, {})
    return ToolSpec(name, description, {"type": "object", "properties": {}} | dict(schema or {}))


def with_text(content: Json, text: str) -> Json:
    if isinstance(content, list):
        return [*content, {"type": "text", "text": text}]
    return f"{content}\n\n{text}" if content else text
