"""The writes in logs, with what a rule could see at each."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from hdsl.events import Called
from hdsl.gate.effects import as_called
from hdsl.gate.replay import Log, session_after
from hdsl.lang.expr.scope import Scope
from hdsl.lang.plan import Plan

Basis = Literal["labels", "passed", "habit"]
"""What says whether a write is good."""

SAMPLE = 250
"""How many writes of one tool with one label are searched."""


@dataclass(frozen=True, eq=False)
class LoggedWrite:
    """A successful call that is not a read."""

    plan: Plan
    log: Log
    place: int
    number: int
    call: Called

    @cached_property
    def scope(self) -> Scope:
        session = session_after(self.plan, self.log, self.log.events[: self.place])
        args = session.policy.as_judged(self.call.tool, self.call.args)
        return Scope(session.history_for(self.call), {"tool": self.call.tool, "args": args})

    def is_good(self, basis: Basis) -> bool | None:
        if basis == "labels":
            return self.log.labels.get(self.number)
        return self.log.passed if basis == "passed" else True


def logged_writes(plan: Plan, logs: Iterable[Log]) -> Iterator[LoggedWrite]:
    for log in logs:
        calls = ((place, e) for place, e in enumerate(log.events) if isinstance(e, Called))
        for number, (place, call) in enumerate(calls):
            tool = plan.tools.get(call.tool)
            is_write = tool and as_called(tool, call.args, log.context).writes
            if is_write and call.succeeded and isinstance(call.args, dict):
                yield LoggedWrite(plan, log, place, number, call)


class WriteSample:
    """As many as the search needs, drawn evenly, so that its memory does not grow with the logs."""

    def __init__(self, writes: Iterable[LoggedWrite], rng: random.Random) -> None:
        kept = defaultdict[object, list[LoggedWrite]](list)
        seen, bases = Counter[object](), set[Basis]()
        for write in writes:
            basis: Basis = "labels" if write.log.labels else "passed"
            if write.log.labels or write.log.passed is not None:
                bases.add(basis)
            seen[key := (write.call.tool, basis, write.is_good(basis))] += 1
            if seen[key] <= SAMPLE:
                kept[key].append(write)
            elif (place := rng.randrange(seen[key])) < SAMPLE:
                kept[key][place] = write
        self.basis: Basis = "labels" if "labels" in bases else "passed" if bases else "habit"
        self.is_whole = all(count <= SAMPLE for count in seen.values())
        self.by_tool = defaultdict[str, list[LoggedWrite]](list)
        for write in (write for listed in kept.values() for write in listed):
            if write.is_good(self.basis) is not None:
                self.by_tool[write.call.tool].append(write)
