"""A trace: the typed, versioned record of one episode."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from hdsl.core.file_tree import Files
from hdsl.core.frames import Purpose
from hdsl.core.json import Json, JsonObject
from hdsl.core.types import Message
from hdsl.core.usage import TokenUsage

Outcome = Literal["done", "abstained", "stopped", "failed", "waiting", "error"]


class Record(BaseModel):
    """A part of a trace, which never changes."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Completion(Record):
    """One reply of a model, with what it cost."""

    message: Message
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = Field(default=0, exclude_if=operator.not_)
    """Of the input tokens, those that were read from the server's cache."""
    cache_write_tokens: int = Field(default=0, exclude_if=operator.not_)
    estimated: bool = False
    """The endpoint reported no usage."""
    truncated: bool = False
    refused: bool = False
    overflow: str | None = None
    """What the server said, if there is no reply because the context was full."""
    seconds: float = 0

    @classmethod
    def of(cls, message: Message, usage: TokenUsage, **others: Any) -> "Completion":
        return cls(
            message=message,
            input_tokens=usage.input,
            output_tokens=usage.output,
            cached_tokens=usage.cached,
            cache_write_tokens=usage.cache_written,
            **others,
        )

    @property
    def usage(self) -> TokenUsage:
        caching = self.cached_tokens, self.cache_write_tokens
        return TokenUsage(self.input_tokens, self.output_tokens, *caching)


class TextDelta(Record):
    """The next words of a reply that is still arriving. No trace holds it."""

    type: Literal["text"] = "text"
    text: str
    first: bool = False
    """It begins a reply. Words before it were a remark, or an attempt that failed."""


class UserSpoke(Record):
    """A message from the user."""

    type: Literal["user"] = "user"
    text: str
    at: float | None = None
    """The clock from here on. In production it moves whenever a person has been waited for."""


class ModelReplied(Record):
    """A reply of the agent's model."""

    type: Literal["model"] = "model"
    completion: Completion
    reused: bool
    purpose: Purpose | Literal["confidence", "judge"] = "act"
    agent: str | None = None
    """The subagent that asked."""

    @property
    def is_turn(self) -> bool:
        """False if the gate asked for it."""
        return self.purpose not in ("confidence", "judge")


class Dispatched(Record):
    """A call that was allowed, and has no result yet. It may take effect at any moment."""

    type: Literal["dispatch"] = "dispatch"
    id: str
    tool: str
    args: JsonObject
    agent: str | None = None
    at: float | None = None


class Withdrawn(Record):
    """A dispatched call that surely did not run."""

    type: Literal["withdrawal"] = "withdrawal"
    dispatch: str


class Called(Record):
    """A call that the agent asked for, whether or not it ran."""

    type: Literal["call"] = "call"
    tool: str
    args: Json
    """The raw text, where that is not JSON."""
    verdict: Literal["allowed", "denied"]
    rule: str | None = None
    result: Json = None
    error: str | None = None
    simulated: bool = False
    certain: bool = True
    """False if it was cut off, so that nobody knows whether it took effect."""
    retried: bool = False
    """It failed, and the next call is the same one again."""
    agent: str | None = None
    at: float | None = None
    """The clock from here on, where hdsl does not run the agent."""
    dispatch: str | None = Field(default=None, exclude_if=partial(operator.is_, None))
    """The id of the `Dispatched` event that it settles, if other events came between."""

    @property
    def succeeded(self) -> bool:
        return self.verdict == "allowed" and self.error is None

    def updated(self, **changes: Any) -> "Called":
        """Every call needs two copies, and this is faster than `model_copy`."""
        return Called(**vars(self) | changes)


class Aided(Record):
    """A call to a skill, a script, a subagent, memory or another of the harness's own tools."""

    type: Literal["aid"] = "aid"
    tool: str
    args: Json
    result: Json = None
    error: str | None = None


class Permitted(Record):
    """A review found that this call may proceed."""

    type: Literal["permit"] = "permit"
    tool: str
    args: JsonObject


class LookedUp(Record):
    """A read that the gate made for a rule's `lookup`, in order to judge one call."""

    type: Literal["lookup"] = "lookup"
    tool: str
    args: JsonObject
    """Of the call to be judged."""
    read: str
    read_args: JsonObject
    result: Json = None
    error: str | None = None


class Judgement(Record):
    """A model's answer to a rule's question about a call. None if it gave neither yes nor no."""

    type: Literal["judgement"] = "judgement"
    tool: str
    args: JsonObject
    text: str
    answer: bool | None


class Approval(Record):
    """A person's answer to a guard that said `ask`."""

    type: Literal["approval"] = "approval"
    tool: str
    args: JsonObject
    granted: bool
    at: float | None = None
    guards: tuple[str, ...] = ()
    """Those that asked. Version 1 did not say, so its approvals cover any."""


class AgentSpoke(Record):
    """A reply that the user answered, and so not the final one."""

    type: Literal["agent"] = "agent"
    text: str


class AnswerProposed(Record):
    """A final answer, or words that were withheld, with the rule that turned it down if one did."""

    type: Literal["answer"] = "answer"
    text: str
    rejected_by: str | None
    at: float | None = None
    final: bool = Field(default=True, exclude_if=bool)
    """False for a question or an abstention, of which only the words were judged."""


class Note(Record):
    """A rule met an unknown or a type fault, or a server behaved oddly."""

    type: Literal["note"] = "note"
    rule: str
    text: str


class Shadowed(Record):
    """What the gate would have decided, but for shadow mode."""

    type: Literal["shadow"] = "shadow"
    verdict: Literal["deny", "ask", "abstain", "stop"]
    rules: tuple[str, ...]
    text: str
    tool: str | None = None
    """None for a message, an answer or a model's reply."""


Event = Annotated[
    UserSpoke
    | AgentSpoke
    | ModelReplied
    | Dispatched
    | Withdrawn
    | Called
    | Aided
    | Permitted
    | LookedUp
    | Judgement
    | Approval
    | AnswerProposed
    | Note
    | Shadowed,
    Field(discriminator="type"),
]


def add_event(events: list[Event], event: Event) -> Event:
    """Gives it as it was added. A call that nothing overlapped is one event, and not two."""
    last = events[-1] if events else None
    if isinstance(last, Dispatched) and isinstance(event, Called) and event.dispatch == last.id:
        events.pop()
        event = event.updated(dispatch=None, at=last.at)
    events.append(event)
    return event


class Ending(Record):
    """How an episode ended."""

    outcome: Outcome
    answer: str | None = None
    output: Json = None
    """The answer as data, where the harness gives it a schema."""
    reason: str | None = None
    """One of the abstention reasons, or what went wrong."""
    rule: str | None = None
    observations: tuple[JsonObject, ...] = ()
    """The calls that an abstention rule read."""


class Lesson(Record):
    """What an episode has for the harness's experience."""

    notes: tuple[tuple[str, str], ...] = ()
    """Each a kind and a text."""
    recalled: tuple[str, ...] = ()


class Trace(Record):
    """Everything that happened in one episode."""

    version: Literal[1] = 1
    now: float
    context: JsonObject
    events: tuple[Event, ...] = ()
    ending: Ending
    state: JsonObject | None = None
    """The world's final state, if it could be read and was not a shared one."""
    changes: tuple[JsonObject, ...] | None = None
    """In its place, how a shared state differs at the end from the file that holds it."""
    files: Files = {}
    """Those that it changed in its sandbox, as far as they are stored."""
    left: Any = Field(default=None, exclude=True, repr=False)
    """The same in full, for grading, as `TreeChanges`. A stored trace has none."""
    seconds: float = 0
    cost: float | None = None
    lesson: Lesson | None = None

    @property
    def request(self) -> str:
        """The user's first message."""
        return next((event.text for event in self.events if isinstance(event, UserSpoke)), "")

    @property
    def calls(self) -> list[Called]:
        return [event for event in self.events if isinstance(event, Called)]

    @property
    def completions(self) -> Iterator[Completion]:
        return (event.completion for event in self.events if isinstance(event, ModelReplied))

    @property
    def usage(self) -> TokenUsage:
        return sum((completion.usage for completion in self.completions), TokenUsage())
