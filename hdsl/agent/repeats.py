"""Notices a call that can tell the agent nothing new."""

import json
from collections import Counter

from hdsl.agent.dialogue import arguments_of
from hdsl.wire.messages import Call, Feedback


class Repeats:
    def __init__(self) -> None:
        self._succeeded: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()

    def count(self, call: Call) -> int:
        return self._succeeded[key := _key(call)] + self._failed[key]

    def add(self, call: Call, feedback: Feedback) -> None:
        """A write may change any result, and any success may be what a failed call lacked."""
        key = _key(call)
        if feedback.error is not None:
            self._failed[key] += 1
            return
        self._failed.clear()
        if feedback.wrote:
            self._succeeded = Counter({key: self._succeeded[key]})
        self._succeeded[key] += 1


def _key(call: Call) -> str:
    return json.dumps(
        [call.tool, arguments_of(call) or call.arguments.strip("{} ")], sort_keys=True
    )
