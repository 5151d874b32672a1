"""What an episode is given, apart from its harness and its model."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict

from hdsl.wire.data import Json, JsonObject


@dataclass(frozen=True)
class Question:
    """A call that needs a person's approval."""

    tool: str
    args: JsonObject
    guards: tuple[str, ...]
    say: str


Approver = Callable[[Question], Awaitable[bool]]


class Fault(BaseModel):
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
class Scene:
    request: str
    now: float
    sample: str
    """Which draw from the model this is. Episodes of one sample share recorded replies."""
    state: JsonObject = field(default_factory=dict)
    context: JsonObject = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    approver: Approver | None = None
    """With nobody to ask, a call that needs approval leaves the episode `waiting`."""
