"""Rates, and whether one harness is better than another. Both count groups as the evidence, since
the two tasks of a pair, and the trials of one task, are not independent."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

ALPHA = 0.05
FEWEST_GROUPS = math.ceil(-math.log2(ALPHA))
"""With fewer, even winning them all could be luck."""

_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


@dataclass(frozen=True)
class Rate:
    passed: int
    of: int
    interval: tuple[float, float] | None

    @classmethod
    def among(cls, verdicts: Iterable[tuple[str, bool]]) -> "Rate":
        """Each verdict comes with its group."""
        sizes, passes = Counter[str](), Counter[str]()
        for group, passed in verdicts:
            sizes[group] += 1
            passes[group] += passed
        return cls(passes.total(), sizes.total(), _interval(passes, sizes) if sizes else None)

    @property
    def value(self) -> float | None:
        return self.passed / self.of if self.of else None


def _interval(passes: Counter[str], sizes: Counter[str]) -> tuple[float, float]:
    """Wilson's, for the number of independent verdicts that would vary as much as the groups do."""
    total, groups = sizes.total(), len(sizes)
    rate, n = passes.total() / total, float(groups)
    if spread := sum((passes[group] - rate * size) ** 2 for group, size in sizes.items()):
        variance = spread / total**2 * groups / max(1, groups - 1)
        n = min(total, max(groups, rate * (1 - rate) / variance))
    centre = rate + _Z**2 / (2 * n)
    reach = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n * n))
    return max(0, (centre - reach) / (1 + _Z**2 / n)), min(1, (centre + reach) / (1 + _Z**2 / n))


def pass_power(trials: Iterable[Sequence[bool]], k: int) -> float | None:
    """The unbiased estimate of pass^k, over the tasks that have `k` trials."""
    each = [math.comb(sum(t), k) / math.comb(len(t), k) for t in trials if len(t) >= k]
    return fmean(each) if each else None


@dataclass(frozen=True)
class Comparison:
    wins: int
    losses: int
    ties: int
    gain: int
    """In points, over what both sides could score."""

    @property
    def p_value(self) -> float:
        """The exact one-sided sign test: how often a fair coin would win so many."""
        decided = self.wins + self.losses
        outcomes: int = 2**decided
        return sum(math.comb(decided, k) for k in range(self.wins, decided + 1)) / outcomes

    @property
    def significant(self) -> bool:
        return self.gain > 0 and self.p_value <= ALPHA

    @property
    def is_losing(self) -> bool:
        """By a laxer test: stopping early in error costs only one candidate."""
        return self.gain < 0 and replace(self, wins=self.losses, losses=self.wins).p_value <= 0.1

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"p_value": self.p_value, "significant": self.significant}

    def __str__(self) -> str:
        tally = f"better on {self.wins}, worse on {self.losses}, level on {self.ties}"
        return f"{tally} (p = {self.p_value:.2g})"


def compare(
    before: Mapping[tuple[str, int], int], after: Mapping[tuple[str, int], int]
) -> Comparison:
    """Points by group and trial."""
    by_group = Counter[str]()
    for group, trial in before.keys() & after.keys():
        by_group[group] += after[group, trial] - before[group, trial]
    gains = list(by_group.values())
    return Comparison(
        sum(g > 0 for g in gains), sum(g < 0 for g in gains), gains.count(0), sum(gains)
    )
