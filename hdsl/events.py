"""A trace: the typed, versioned record of one episode."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from hdsl.wire.data import Json, JsonObject
from hdsl.wire.messages import Chat

Outcome = Literal["done", "abstained", "stopped", "failed", "waiting", "error"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Completion(Record):
    """One reply of a model, with what it cost."""

    message: Chat
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    """The endpoint reported no usage."""
    truncated: bool = False
    seconds: float = 0


class UserSpoke(Record):
    type: Literal["user"] = "user"
    text: str


class ModelReplied(Record):
    type: Literal["model"] = "model"
    completion: Completion
    reused: bool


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

    @property
    def succeeded(self) -> bool:
        return self.verdict == "allowed" and self.error is None


class AnswerProposed(Record):
    type: Literal["answer"] = "answer"
    text: str
    rejected_by: str | None


class Note(Record):
    """A rule met an unknown or a type fault."""

    type: Literal["note"] = "note"
    rule: str
    text: str


Event = Annotated[
    UserSpoke | ModelReplied | Called | AnswerProposed | Note, Field(discriminator="type")
]


class Ending(Record):
    outcome: Outcome
    answer: str | None = None
    reason: str | None = None
    """One of the abstention reasons, or what went wrong."""
    rule: str | None = None
    observations: tuple[JsonObject, ...] = ()
    """The calls that an abstention rule read."""


class Trace(Record):
    version: Literal[1] = 1
    now: float
    context: JsonObject
    events: tuple[Event, ...] = ()
    ending: Ending
    state: JsonObject | None = None
    """The world's final state, if it could be read."""
    seconds: float = 0

    @property
    def calls(self) -> list[Called]:
        return [event for event in self.events if isinstance(event, Called)]

    @property
    def completions(self) -> Iterator[Completion]:
        return (event.completion for event in self.events if isinstance(event, ModelReplied))
