"""An episode as OpenTelemetry spans, named by the GenAI conventions.

A step opens a span. The decisions and events of that step then land on it, through `decided`,
`notice` and `ended`. With no SDK there is never a span, and so those do nothing.
"""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from hdsl.core.json import Json, to_text
from hdsl.core.types import Message
from hdsl.core.usage import TokenUsage
from hdsl.events import (
    Aided,
    AnswerProposed,
    Approval,
    Called,
    Completion,
    Ending,
    Event,
    ModelReplied,
    Shadowed,
    UserSpoke,
)
from hdsl.gate.decisions import Decision
from hdsl.gate.outcomes import EpisodeOver, decision_of
from hdsl.gate.redaction import Mask
from hdsl.runtime import spans
from hdsl.runtime.inputs import EpisodeInput

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_OPEN = ContextVar["tuple[EpisodeTracer, Span, str | None] | None"]("open span", default=None)
"""The innermost span, with its maker and its operation."""
_NO_SPAN = nullcontext()
_EXCEPTION = re.compile(r"\w+(Error|Exception)(?=:|$)")
_PROVIDERS = {"api.openai.com": "openai", "api.anthropic.com": "anthropic"}


class EpisodeTracer:
    """Makes the spans of one episode. A probe's episodes have none."""

    def __init__(self, harness: str, setup: EpisodeInput, mask: Callable[[], Mask]) -> None:
        self._harness, self._setup, self._mask = harness, setup, mask
        self.model = ""
        """Names the span of a reply that is recorded with no `chat` around it."""

    def step(
        self, name: str, attributes: spans.Attributes | None = None, since: float | None = None
    ) -> AbstractContextManager[None]:
        tracer = spans.configured_tracer() if self._setup.sample is None else None
        return self._open(tracer, name, attributes or {}, since) if tracer else _NO_SPAN

    def agent(self) -> AbstractContextManager[None]:
        about = {"gen_ai.agent.name": self._harness, "gen_ai.provider.name": "hdsl"}
        return self._operation("invoke_agent", self._harness, about)

    def tool(
        self, name: str, id: str | None, since: float | None = None
    ) -> AbstractContextManager[None]:
        if not spans.configured_tracer():
            return _NO_SPAN
        return self._operation("execute_tool", name, _about_call(name, id), since)

    def chat(self, model: str, since: float | None = None) -> AbstractContextManager[None]:
        """A model's name may end in its server's address."""
        if not spans.configured_tracer():
            return _NO_SPAN
        name, _, address = model.partition(" at ")
        host = urlsplit(address).hostname or ""
        about = {"gen_ai.request.model": name, "server.address": host}
        about["gen_ai.provider.name"] = _PROVIDERS.get(host, host or "unknown")
        return self._operation("chat", name, about, since)

    def check(self, tool: str, id: str) -> AbstractContextManager[None]:
        """For a call that someone else may run. If it is refused, this becomes its tool's span."""
        return self.step(f"hdsl.check {tool}", _about_call(tool, id))

    def decided(self, decision: Decision) -> Decision:
        if span := self._span:
            span.set_attributes({"hdsl.verdict": decision.verdict, "hdsl.rules": decision.rules})
            span.add_event("hdsl.decision", self._about(decision, decision.say))
        return decision

    def used(self, usage: TokenUsage) -> None:
        if span := self._span:
            span.set_attribute("gen_ai.usage.input_tokens", usage.input)
            span.set_attribute("gen_ai.usage.output_tokens", usage.output)
            if usage.cached or usage.cache_written:
                span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached)
                span.set_attribute("gen_ai.usage.cache_creation.input_tokens", usage.cache_written)

    def ended(self, ending: Ending) -> None:
        with _NO_SPAN if self._span else self.step("hdsl.end"):
            if not (span := self._span):
                return
            span.set_attribute("hdsl.outcome", ending.outcome)
            if ending.outcome in ("abstained", "stopped"):
                self.decided(decision_of(ending))
            elif ending.outcome in ("failed", "error"):
                spans.fail(span, ending.outcome, self._masked(ending.reason or ""))

    def notice(self, event: Event) -> None:
        """Call it for each event that is recorded."""
        may_open_one = self._setup.sample is None and event.type in ("aid", "model")
        if _OPEN.get() is None and not may_open_one:
            return
        with self._span_of(event):
            if span := self._span:
                self._describe(span, event)

    def _span_of(self, event: Event) -> AbstractContextManager[None]:
        """These are known only once they have happened."""
        if isinstance(event, Aided):
            return self.tool(event.tool, None)
        if isinstance(event, ModelReplied) and not self._is_in_chat:
            return self.chat(self.model, time.time() - event.completion.seconds)
        return _NO_SPAN

    def _describe(self, span: "Span", event: Event) -> None:
        match event:
            case Called() | Aided():
                self._describe_call(span, event)
            case ModelReplied(completion=completion):
                self._describe_reply(span, completion)
            case Approval(granted=granted, guards=guards):
                span.add_event("hdsl.approval", {"hdsl.approved": granted, "hdsl.rules": guards})
            case Shadowed():
                span.set_attribute("hdsl.shadowed", True)
                span.add_event("hdsl.shadowed", self._about(event, event.text))
            case UserSpoke(text=text) | AnswerProposed(text=text) if spans.records_content():
                span.set_attribute("hdsl.text", self._masked(text))

    def _describe_call(self, span: "Span", call: Called | Aided) -> None:
        span.update_name(f"execute_tool {call.tool}")  # It may have begun as a check.
        span.set_attribute("gen_ai.operation.name", "execute_tool")
        if spans.records_content():
            span.set_attribute("gen_ai.tool.call.arguments", self._masked(call.args))
        if isinstance(call, Called) and call.retried:
            span.add_event("hdsl.retry")
        elif call.error is None and spans.records_content():
            span.set_attribute("gen_ai.tool.call.result", self._masked(call.result))
        elif call.error is not None and (isinstance(call, Aided) or call.verdict == "allowed"):
            named = _EXCEPTION.match(text := self._masked(call.error))
            spans.fail(span, named[0] if named else "tool_error", text)

    def _describe_reply(self, span: "Span", completion: Completion) -> None:
        if not completion.estimated:
            self.used(completion.usage)
        reason = "tool_call" if completion.message.calls else "stop"
        if completion.truncated or completion.refused:
            reason = "length" if completion.truncated else "content_filter"
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        if spans.records_content():
            reply = {"role": "assistant", "parts": self._parts(completion.message)}
            output = json.dumps([reply | {"finish_reason": reason}])
            span.set_attribute("gen_ai.output.messages", output)

    def _parts(self, message: Message) -> list[Json]:
        parts = [{"type": "text", "content": self._masked(message.text)}] if message.text else []
        for call in message.calls:
            about = {"id": call.id, "name": call.tool, "arguments": self._masked(call.arguments)}
            parts.append({"type": "tool_call"} | about)
        return parts

    def _about(self, decision: Decision | Shadowed, say: str) -> spans.Attributes:
        """A rule's words may quote the arguments, so they are content."""
        said = self._masked(say) if spans.records_content() else None
        about = {"hdsl.verdict": decision.verdict, "hdsl.rules": decision.rules, "hdsl.say": said}
        return spans.known(about)

    def _masked(self, value: Json) -> str:
        """A mask learns from what it reads, and tracing must not change what the agent sees."""
        return to_text(self._mask().copy().value(value))

    @property
    def _span(self) -> "Span | None":
        opened = _OPEN.get()
        return opened[1] if opened and opened[0] is self and opened[1].is_recording() else None

    @property
    def _is_in_chat(self) -> bool:
        return (opened := _OPEN.get()) is not None and opened[2] == "chat"

    def _operation(
        self, operation: str, subject: str, about: spans.Attributes, since: float | None = None
    ) -> AbstractContextManager[None]:
        named = {"gen_ai.operation.name": operation, **about}
        return self.step(f"{operation} {subject}", named, since)

    @contextmanager
    def _open(
        self, tracer: "Tracer", name: str, attributes: spans.Attributes, since: float | None
    ) -> Iterator[None]:
        shared = {"gen_ai.conversation.id": self._setup.id, "hdsl.harness": self._harness}
        span = spans.start(tracer, name, {**shared, **attributes}, since)
        token = _OPEN.set((self, span, attributes.get("gen_ai.operation.name")))
        try:
            with spans.current(span):
                yield
        except Exception as error:
            if self._is_in_chat and not isinstance(error, EpisodeOver):
                spans.fail(span, type(error).__name__, self._masked(str(error)))
            raise
        finally:
            _OPEN.reset(token)
            # A resumed episode plays its past again. A span that never ends is not exported.
            if not self._setup.resume_log.playing:
                span.end()


def _about_call(tool: str, id: str | None) -> spans.Attributes:
    return {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": id, "gen_ai.tool.type": "function"}
