"""What a conversation that may go on is kept as: a start, and entries that are only added to."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from hdsl.events import (
    AnswerProposed,
    Called,
    Dispatched,
    Ending,
    Event,
    Record,
    Trace,
    UserSpoke,
    Withdrawn,
    add_event,
)


class RequestEnded(Record):
    """How the work on the user's latest message ended."""

    type: Literal["ending"] = "ending"
    ending: Ending


Entry = Annotated[Event | RequestEnded, Field(discriminator="type")]


def ending_after(ending: Ending | None, entry: Entry) -> Ending | None:
    """A user's message takes a conversation up again, and so does the approval it waited for."""
    if entry.type == "ending":
        return entry.ending
    return None if entry.type in ("user", "approval") else ending


def trace_of(start: Trace, entries: Iterable[Entry], seconds: float) -> Trace:
    """The conversation so far. A call that has no result yet comes last, as an uncertain one."""
    events, under_way = list[Event](), dict[str | None, Dispatched]()
    ending, answer = None, None
    for entry in entries:
        ending = ending_after(ending, entry)
        match entry:
            case RequestEnded():
                continue
            case Dispatched(id=id):
                under_way[id] = entry
            case Called(dispatch=settled) | Withdrawn(dispatch=settled):
                under_way.pop(settled, None)
            case AnswerProposed(text=text, rejected_by=None):
                answer = text
            case AnswerProposed() | UserSpoke():
                answer = None
        add_event(events, entry)
    for call in under_way.values():
        add_event(events, result_of(call, error="no result was recorded", certain=False))
    ending = ending or Ending(outcome="done", answer=answer)
    return start.model_copy(update={"events": (*events,), "ending": ending, "seconds": seconds})


def result_of(call: Dispatched, **outcome: object) -> Called:
    """The event that settles a call. `outcome` holds further fields of it."""
    made = {"tool": call.tool, "args": call.args, "agent": call.agent, "dispatch": call.id}
    return Called.model_validate(made | {"verdict": "allowed"} | outcome)
