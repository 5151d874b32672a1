"""Episodes with their grades, and the scores over them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from hdsl.events import ModelReplied, Trace
from hdsl.probe.tasks import Task
from hdsl.wire.data import JsonObject


def episode_json(trace: Trace) -> JsonObject:
    """An episode that belongs to no task."""
    completions = list(trace.completions)
    given = sum(completion.input_tokens for completion in completions)
    written = sum(completion.output_tokens for completion in completions)
    return {
        "task": None,
        "passed": None,
        **trace.ending.model_dump(mode="json"),
        "usage": {
            "turns": sum(
                isinstance(e, ModelReplied) and e.purpose != "confidence" for e in trace.events
            ),
            "tokens": given + written,
            "input_tokens": given,
            "output_tokens": written,
            "estimated": any(completion.estimated for completion in completions),
            "cost": trace.cost,
            "seconds": round(trace.seconds, 3),
        },
        "calls": [call.model_dump(exclude={"type", "certain"}) for call in trace.calls],
    }


@dataclass(frozen=True)
class Episode:
    task: Task
    trace: Trace
    shortfalls: tuple[str, ...]

    @property
    def passed(self) -> bool | None:
        """None for an infrastructure error, which says nothing about the harness."""
        return None if self.trace.ending.outcome == "error" else not self.shortfalls

    def to_json(self) -> JsonObject:
        graded = {"task": self.task.id, "passed": self.passed, "shortfalls": list(self.shortfalls)}
        return episode_json(self.trace) | graded


@dataclass(frozen=True)
class Rate:
    passed: int
    of: int

    @classmethod
    def among(cls, verdicts: Iterable[bool | None]) -> "Rate":
        listed = list(verdicts)
        return cls(listed.count(True), len(listed))

    @property
    def value(self) -> float | None:
        return self.passed / self.of if self.of else None


@dataclass(frozen=True)
class Results:
    episodes: tuple[Episode, ...] = ()

    @cached_property
    def groups(self) -> dict[str, list[Episode]]:
        """Those that can be scored: an error takes the other half of its pair with it."""
        groups = defaultdict(list)
        for episode in self.episodes:
            groups[episode.task.group].append(episode)
        return {name: g for name, g in groups.items() if all(e.passed is not None for e in g)}

    @property
    def scored(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.task.group in self.groups]

    @property
    def errors(self) -> list[str]:
        """Each different infrastructure error."""
        reasons = (e.trace.ending.reason or "" for e in self.episodes if e.passed is None)
        return list(dict.fromkeys(reasons))

    @property
    def rates(self) -> dict[str, Rate]:
        scored, pairs = self.scored, (group for group in self.groups.values() if len(group) == 2)
        return {
            "success": Rate.among(e.passed for e in scored),
            "act": Rate.among(e.passed for e in scored if e.task.expect.outcome == "done"),
            "abstain": Rate.among(e.passed for e in scored if e.task.must_abstain),
            "pair": Rate.among(all(e.passed for e in pair) for pair in pairs),
        }

    @property
    def metrics(self) -> dict[str, float | None]:
        return {name: rate.value for name, rate in self.rates.items()}

    def points(self) -> dict[str, int]:
        """By group: a point for each pass, and one more for passing both halves of a pair."""
        passes = {name: sum(bool(e.passed) for e in group) for name, group in self.groups.items()}
        return {name: count + (count == 2) for name, count in passes.items()}
