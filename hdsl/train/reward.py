"""The cost-aware reward of EvoHarness-RL, and advantages within a group of rollouts."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from hdsl.events import Aided, Called, Trace
from hdsl.lang.expr.values import frozen
from hdsl.lang.plan import META_ACTIONS, Plan
from hdsl.logs.transcript import episode_json
from hdsl.train.dataset import is_invalid

_EPSILON = 1e-5


@dataclass(frozen=True)
class RolloutStats:
    """The counts from one episode that its reward is worked out from."""

    success: bool
    steps: int
    """Turns, meta-actions among them."""
    meta: Counter[str]
    repeats: int
    invalid: int
    tried: bool
    """It called a tool of the world."""

    @classmethod
    def of(cls, plan: Plan, trace: Trace, success: bool) -> "RolloutStats":
        moves = [event for event in trace.events if isinstance(event, Called | Aided)]
        kinds = (plan.aids[m.tool].kind for m in moves if m.tool in plan.aids and not m.error)
        return cls(
            success,
            episode_json(trace)["usage"]["turns"],
            Counter(kind for kind in kinds if kind in META_ACTIONS),
            len(moves) - len({frozen([move.tool, move.args]) for move in moves}),
            sum(map(is_invalid, trace.events)),
            any(call.verdict == "allowed" for call in trace.calls),
        )

    def reward(self, most_steps: int, progress: float) -> float:
        """`progress` is the share of the annealing that is done. Quitting earns no bonus, and
        costs a little, so that trying is the better way to fail."""
        efficiency = (most_steps - self.steps) / most_steps
        has_quit = not (self.tried or self.success)
        diversity = 0 if has_quit else len(self.meta) / len(META_ACTIONS)
        weight = (1 + math.cos(math.pi * min(progress, 1))) / 2
        penalty = 0.1 * min(self.repeats, 10) + 0.1 * self.invalid + 0.1 * has_quit
        earned = 10 + efficiency if self.success else 0
        return earned + weight * diversity - penalty


def advantages(rewards: Sequence[float]) -> list[float]:
    mean, spread = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / spread if spread > 1e-9 else 0 for reward in rewards]


def odds(log_p: float) -> float:
    """As a negative weight on a log-probability, it gives the gradient of `log(1 - p)`."""
    return math.exp(log_p) / max(-math.expm1(log_p), _EPSILON)
