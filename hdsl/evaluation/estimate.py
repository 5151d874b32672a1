"""What a probe would cost, worked out with no model call."""

from collections.abc import Sequence
from dataclasses import dataclass

from hdsl.core.json import JsonObject
from hdsl.core.usage import Price, TokenUsage
from hdsl.evaluation.tasks import Task
from hdsl.events import Trace
from hdsl.lang.plan import Plan

_REPLY, _RESULT = 60, 150
"""Tokens in a usual call or answer, and in a usual result."""


@dataclass(frozen=True)
class Spend:
    """An amount of model calls, tokens and money."""

    calls: float = 0
    tokens: float = 0
    cost: float = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.calls + other.calls, self.tokens + other.tokens, self.cost + other.cost)

    def __mul__(self, times: float) -> "Spend":
        return Spend(self.calls * times, self.tokens * times, self.cost * times)

    def to_json(self) -> JsonObject:
        return {"calls": round(self.calls), "tokens": round(self.tokens), "cost": self.cost}


def measured(traces: Sequence[Trace], price: Price) -> Spend:
    """The mean spend of these episodes."""
    replies = [reply for trace in traces for reply in trace.completions]
    usage = sum((reply.usage for reply in replies), TokenUsage())
    return Spend(len(replies), usage.total, price.of(usage)) * (1 / len(traces))


def estimate(plan: Plan, tasks: Sequence[Task], prompt: int, price: Price) -> tuple[Spend, Spend]:
    """The likely spend, and that if every turn were used. `prompt` is the first one's tokens."""
    likely = sum((_episode(plan, _turns(plan, task), prompt, price) for task in tasks), Spend())
    return likely, _episode(plan, plan.budget.turns, prompt, price) * len(tasks)


def _turns(plan: Plan, task: Task) -> float:
    """A read before half the writes, an answer, and a turn for each thing that the user says."""
    replies = len(task.user.replies) if task.user else 0
    calls = max(1.5 * max(1, len(task.expect.writes or ())), len(task.trajectory or ()))
    planning = 0 if plan.program.strategy == "react" else 1
    return calls + 1 + replies + planning


def _episode(plan: Plan, turns: float, prompt: int, price: Price) -> Spend:
    turns = min(turns, plan.budget.turns)
    given = round(turns * prompt + (_REPLY + _RESULT) * turns * (turns - 1) / 2)
    written = round(turns * _REPLY)
    most = plan.budget.tokens
    share = 1 if most is None else min(1, most / max(1, given + written))
    return Spend(
        turns, round((given + written) * share), price.of(TokenUsage(given, written)) * share
    )
