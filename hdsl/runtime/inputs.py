"""What an episode is given, apart from its harness and its model."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from pydantic import BaseModel, ConfigDict

from hdsl.core.file_tree import Files
from hdsl.core.frames import ShareState
from hdsl.core.json import Json, JsonObject
from hdsl.core.json_changes import JsonChange
from hdsl.core.types import EffectRecord, ToolCall
from hdsl.events import Event, TextDelta
from hdsl.runtime.resume_log import ResumeLog
from hdsl.store.entries import Entry

if TYPE_CHECKING:
    from hdsl.memory.experience import ExperienceEntry


@dataclass(frozen=True)
class Question:
    """A call that needs a person's approval."""

    tool: str
    args: JsonObject
    guards: tuple[str, ...]
    say: str


Approver = Callable[[Question], Awaitable[bool]]


class User(Protocol):
    """Whoever the agent talks to: a person, a script or a model."""

    @property
    def is_person(self) -> bool: ...

    async def reply(self, dialogue: Sequence[JsonObject], said: str) -> str | None:
        """To what the agent has just said, after the `dialogue` so far. None makes that final.

        With no dialogue, the user speaks first."""


@dataclass(frozen=True)
class EpisodeCallbacks:
    """Who is there while an episode runs."""

    approver: Approver | None = None
    """With nobody to ask, a call that needs approval leaves the episode `waiting`."""
    user: User | None = None
    on_event: Callable[[Event], None] | None = None
    on_delta: Callable[[TextDelta], None] | None = None
    """Given the agent's words as they arrive, unless something must see them first."""
    before_dispatch: Callable[[], Awaitable[None]] | None = None
    """Waited for before each dispatch, so that a listener can catch up or leave."""
    on_dispatch: Callable[[Event], None] | None = None
    """Hears of a call once it is allowed. `on_event` does only when it has its result."""


class Journal(Protocol):
    """Where a conversation is kept, so that several workers can share it."""

    seconds: float
    """The time that all of them have spent on it."""
    is_shared: bool
    """If not, it holds only what this worker has added, and needs no transaction."""

    def transaction(self) -> AbstractContextManager[Sequence[Entry]]:
        """Gives the entries that this worker has not seen, and stores at its end what was added.

        No other worker's transaction overlaps it."""

    def add(self, entry: Entry, seconds: float) -> None: ...


class InjectedFault(BaseModel):
    """Makes calls to a tool fail, or return something else, without running it."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    tool: str
    kind: Literal["error", "result"] = "error"
    message: str = "the service is unavailable"
    result: Json = None
    args: JsonObject = {}
    """Only calls that have these arguments."""
    times: int | None = None
    """Only the first so many."""


@dataclass(frozen=True)
class SharedStart:
    """A state that many episodes start from, and this one's changes to it."""

    state: ShareState
    changes: tuple[JsonChange, ...]


@dataclass(frozen=True)
class EpisodeInput:
    """The request, the world that it meets, and who is there."""

    request: str | None
    """None leaves it to the user."""
    now: float
    sample: str | None
    """Which draw from the model this is. Episodes of one sample share recorded replies."""
    state: JsonObject = field(default_factory=dict)
    context: JsonObject = field(default_factory=dict)
    faults: tuple[InjectedFault, ...] = ()
    files: Files = field(default_factory=dict)
    experience: "Sequence[ExperienceEntry]" = ()
    callbacks: EpisodeCallbacks = EpisodeCallbacks()
    resume_log: ResumeLog = field(default_factory=ResumeLog)
    shared: SharedStart | None = None
    """In place of `state`."""
    shadow: bool = False
    journal: Journal | None = None
    pending: ToolCall | None = None
    """In place of `request`: the call at which the journal's conversation waited."""
    id: str = ""
    """That of its conversation or its run, for telemetry."""

    def present(self) -> float | None:
        """None in a probe, whose clock stands still so that every candidate meets one world."""
        return time.time() if self.sample is None else None


EffectLog = Callable[[EffectRecord], Awaitable[None]]
