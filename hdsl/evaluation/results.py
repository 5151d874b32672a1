"""Episodes with their grades, and the scores over them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from hdsl.core.json import JsonObject
from hdsl.evaluation.comparison import PairedComparison
from hdsl.evaluation.statistics import Rate, pass_power
from hdsl.evaluation.tasks import Task
from hdsl.events import Trace
from hdsl.logs.transcript import episode_json
from hdsl.store.runs import Grade

METRICS = ("success", "act", "abstain", "pair")
LEAST_COVERAGE = 0.8
"""With a smaller share of its episodes scored, a probe says more about luck than the harness."""


@dataclass(frozen=True, slots=True)
class GradedEpisode:
    """One trial of a task, with its grade."""

    task: Task
    trial: int
    grade: Grade
    load: Callable[[str, int], Trace]
    """A long probe leaves its traces in the store, so that its memory stays flat."""

    @property
    def trace(self) -> Trace:
        return self.load(self.task.id, self.trial)

    @property
    def passed(self) -> bool | None:
        return self.grade.passed

    @property
    def credit(self) -> float:
        """Its grader's score, or else 1 for a pass."""
        return int(bool(self.passed)) if self.grade.score is None else self.grade.score

    @property
    def shortfalls(self) -> tuple[str, ...]:
        """How it missed its task, or why it could not be graded."""
        return self.grade.shortfalls

    def to_json(self) -> JsonObject:
        identity = {"task": self.task.id, "trial": self.trial}
        return episode_json(self.trace) | identity | self.grade._asdict()


Unit = tuple[str, int]
"""A group of tasks in one trial."""


@dataclass(frozen=True)
class Results:
    """The graded episodes of one harness under one model, and the scores over them."""

    episodes: tuple[GradedEpisode, ...] = field(default=(), repr=False)
    """`asyncio.run` takes the repr of its result, and this one would list every task."""
    planned: int = 0

    @cached_property
    def units(self) -> dict[Unit, list[GradedEpisode]]:
        """The episodes that can be scored, by unit. A pair counts only if both were graded."""
        units = defaultdict(list)
        for episode in self.episodes:
            units[episode.task.group, episode.trial].append(episode)
        return {key: unit for key, unit in units.items() if all(e.passed is not None for e in unit)}

    def load_traces(self) -> None:
        """Where the prober keeps traces, they can then be read after the store is gone."""
        for episode in self.episodes:
            episode.load(episode.task.id, episode.trial)

    @cached_property
    def scored(self) -> list[GradedEpisode]:
        return [e for e in self.episodes if (e.task.group, e.trial) in self.units]

    @property
    def is_covered(self) -> bool:
        return len(self.scored) >= LEAST_COVERAGE * self.planned

    @property
    def errors(self) -> list[str]:
        """Each different reason why an episode could not be graded."""
        return list(dict.fromkeys(e.shortfalls[0] for e in self.episodes if e.passed is None))

    @cached_property
    def rates(self) -> dict[str, Rate]:
        return {metric: self._rate(metric) for metric in METRICS}

    @property
    def metrics(self) -> dict[str, float | None]:
        rates = {name: rate.value for name, rate in self.rates.items()}
        return rates if self.mean_score is None else rates | {"score": self.mean_score}

    @property
    def mean_score(self) -> float | None:
        """None unless some grader gave a number."""
        has_scores = any(episode.grade.score is not None for episode in self.scored)
        return fmean(episode.credit for episode in self.scored) if has_scores else None

    @property
    def intervals(self) -> dict[str, tuple[float, float] | None]:
        return {name: rate.interval for name, rate in self.rates.items()}

    def pass_power(self, metric: str, k: int) -> float | None:
        """How often `k` trials of one task, or pair, all pass."""
        trials = defaultdict(list)
        for _, subject, passed in self._verdicts(metric):
            trials[subject].append(passed)
        return pass_power(trials.values(), k)

    def points(self) -> dict[Unit, float]:
        """A point for each pass, or its grader's score, and one more for passing all of a pair."""
        points = {}
        for key, unit in self.units.items():
            bonus = 1 if len(unit) == 2 and all(episode.passed for episode in unit) else 0
            points[key] = sum(episode.credit for episode in unit) + bonus
        return points

    def headroom(self) -> dict[str, float]:
        """The points that each group could still gain."""
        room = defaultdict[str, float](int)
        for unit, points in self.points().items():
            room[unit[0]] += self._worth(unit) - points
        return room

    @property
    def points_missed(self) -> float:
        return sum(self.headroom().values())

    def against(self, before: "Results") -> PairedComparison:
        """On the groups and trials that both could score."""
        old, new, gains = before.points(), self.points(), defaultdict(list)
        shared = sorted(old.keys() & new.keys())
        for unit in shared:
            gains[unit[0]].append(new[unit] - old[unit])
        return PairedComparison(tuple(map(tuple, gains.values())), sum(map(self._worth, shared)))

    def _rate(self, metric: str) -> Rate:
        return Rate.among((group, passed) for group, _, passed in self._verdicts(metric))

    def _worth(self, unit: Unit) -> int:
        return 2 * len(self.units[unit]) - 1

    def _verdicts(self, metric: str) -> Iterable[tuple[str, str, bool]]:
        """Each with its group, and what it is a verdict on."""
        if metric == "pair":
            pairs = ((group, unit) for (group, _), unit in self.units.items() if len(unit) == 2)
            return ((group, group, all(e.passed for e in unit)) for group, unit in pairs)
        side = {"act": "done", "abstain": "abstained"}.get(metric)
        chosen = (e for e in self.scored if side in (None, e.task.expect.outcome))
        return ((e.task.group, e.task.id, bool(e.passed)) for e in chosen)
