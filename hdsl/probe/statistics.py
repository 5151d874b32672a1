"""Whether one harness is better than another, on the same tasks."""

import math
from dataclasses import dataclass

from hdsl.probe.results import Results

ALPHA = 0.05
FEWEST_GROUPS = math.ceil(-math.log2(ALPHA))
"""With fewer, even winning them all could be luck."""


@dataclass(frozen=True)
class Comparison:
    """Counts groups, since the two tasks of a pair are not independent."""

    wins: int
    losses: int
    ties: int
    gain: int
    """In points, over the groups that both sides could score."""

    @property
    def p_value(self) -> float:
        """The exact one-sided sign test: how often a fair coin would win so many."""
        decided = self.wins + self.losses
        outcomes: int = 2**decided
        return sum(math.comb(decided, k) for k in range(self.wins, decided + 1)) / outcomes

    @property
    def significant(self) -> bool:
        return self.gain > 0 and self.p_value <= ALPHA


def compare(before: Results, after: Results) -> Comparison:
    old, new = before.points(), after.points()
    gains = [new[group] - old[group] for group in old.keys() & new.keys()]
    return Comparison(
        wins=sum(gain > 0 for gain in gains),
        losses=sum(gain < 0 for gain in gains),
        ties=gains.count(0),
        gain=sum(gains),
    )
