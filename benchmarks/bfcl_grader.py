"""Grades a call against the answers that BFCL accepts. An empty one means "may be left out"."""

import re
from typing import Any


def is_accepted(episode: dict[str, Any]) -> bool:
    calls = [call for call in episode["calls"] if call["verdict"] == "allowed"]
    return len(calls) == 1 and _matches(calls[0]["args"], episode["state"]["accepted"])


def _matches(given: Any, accepted: Any) -> bool:
    if isinstance(accepted, dict):
        return (
            isinstance(given, dict)
            and given.keys() <= accepted.keys()
            and all(
                any(_matches(given.get(name, ""), option) for option in options)
                for name, options in accepted.items()
            )
        )
    if isinstance(accepted, list):
        same_length = isinstance(given, list) and len(given) == len(accepted)
        return same_length and all(map(_matches, given, accepted))
    if isinstance(accepted, str):
        return isinstance(given, str) and _plain(given) == _plain(accepted)
    return isinstance(given, bool) == isinstance(accepted, bool) and given == accepted


def _plain(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
