"""What a probe would cost, worked out with no model call."""

from collections.abc import Sequence
from dataclasses import dataclass

from hdsl.plan import Plan
from hdsl.probe.tasks import Task
from hdsl.store.ledger import Price

_REPLY, _RESULT = 60, 150
"""Tokens in a usual call or answer, and in a usual result."""


@dataclass(frozen=True)
class Spend:
    calls: int = 0
    tokens: int = 0
    cost: float = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.calls + other.calls, self.tokens + other.tokens, self.cost + other.cost)

    def __mul__(self, times: int) -> "Spend":
        return Spend(self.calls * times, self.tokens * times, self.cost * times)


def estimate(plan: Plan, tasks: Sequence[Task], prompt: int, price: Price) -> tuple[Spend, Spend]:
    """The likely spend, and that if every turn were used. `prompt` is the first one's tokens."""
    likely = sum((_episode(plan, _turns(plan, task), prompt, price) for task in tasks), Spend())
    return likely, _episode(plan, plan.budget.turns, prompt, price) * len(tasks)


def _turns(plan: Plan, task: Task) -> int:
    """A read before each write, an answer, and a turn for each thing that the user says."""
    replies = len(task.user.replies) if task.user else 0
    return (
        2 * max(1, len(task.expect.writes or ())) + 1 + replies + (plan.program.strategy != "react")
    )


def _episode(plan: Plan, turns: int, prompt: int, price: Price) -> Spend:
    turns = min(turns, plan.budget.turns)
    given, written = turns * prompt + (_REPLY + _RESULT) * turns * (turns - 1) // 2, turns * _REPLY
    share = (
        1 if plan.budget.tokens is None else min(1, plan.budget.tokens / max(1, given + written))
    )
    return Spend(turns, round((given + written) * share), price.of(given, written) * share)
