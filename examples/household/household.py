"""A kitchen in which things are hidden until somebody looks."""

from typing import Literal

Place = Literal[
    "bag", "basket", "box", "cabinet", "drawer", "fridge", "jar", "oven", "shelf", "sink"
]


def look(state: dict, place: Place) -> list[str]:
    """See what is there."""
    state["at"] = place
    return state["places"][place]


def take(state: dict, thing: str) -> str:
    """Pick it up from where you looked last."""
    if thing not in state["places"].get(state.get("at"), ()):
        raise LookupError(f"no {thing} here")
    state["places"][state["at"]].remove(thing)
    state["held"] = thing
    return "taken"


def serve(state: dict) -> str:
    """Put what you hold on the table."""
    if not state.get("held"):
        raise ValueError("you hold nothing")
    state["table"], state["held"] = state["held"], None
    return "served"
