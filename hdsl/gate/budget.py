"""Whether an episode can afford its next step."""

import math
from dataclasses import dataclass, field

from hdsl.core.usage import TokenUsage
from hdsl.events import Completion
from hdsl.gate.decisions import Decision, past_limit
from hdsl.lang.expr.history import History
from hdsl.lang.plan import Plan, Tool


@dataclass
class Spending:
    """The turns and tokens that an episode has used."""

    plan: Plan
    turns: int = 0
    usage: TokenUsage = field(default_factory=TokenUsage)
    last_prompt: int = 0

    @property
    def cost(self) -> float | None:
        return self.plan.model.cost(self.usage)

    def charge(self, completion: Completion, *, as_turn: bool) -> None:
        self.turns += as_turn
        self.usage += completion.usage
        self.last_prompt = completion.input_tokens

    def reply_room(self) -> int | None:
        """Tokens left for the next reply, once a prompt as long as the last is reserved."""
        room = min(self._room(self.last_prompt).values(), default=math.inf)
        return None if room == math.inf else math.floor(room)

    def before_reply(self, *, as_turn: bool) -> Decision | None:
        if as_turn and self.turns >= self.plan.budget.turns:
            return past_limit("budget.turns", self.plan.budget.turns)
        return self._lacking(1, self.last_prompt)

    def after_reply(self) -> Decision | None:
        if self.turns > self.plan.budget.turns:  # Another worker took the last turn meanwhile.
            return past_limit("budget.turns", self.plan.budget.turns)
        return self._lacking(0, 0)

    def _lacking(self, reply: int, prompt: int) -> Decision | None:
        for name, room in self._room(prompt).items():
            if room < reply:
                return past_limit(f"budget.{name}", getattr(self.plan.budget, name))
        return None

    def _room(self, prompt: int) -> dict[str, float]:
        """How many output tokens each budget leaves after a further prompt."""
        budget, prices, room = self.plan.budget, self.plan.model, dict[str, float]()
        if budget.tokens is not None:
            room["tokens"] = budget.tokens - self.usage.total - prompt
        if budget.cost is not None:
            left = budget.cost - (prices.cost(self.usage + TokenUsage(prompt)) or 0)
            each = prices.cost(TokenUsage(output=1))
            room["cost"] = left / each if each else math.copysign(math.inf, left)
        return room


def before_call(plan: Plan, history: History, tool: Tool) -> Decision | None:
    """`tool` has the effect of this call."""
    budget = plan.budget
    if budget.calls is not None and history.dispatched.total() >= budget.calls:
        return past_limit("budget.calls", budget.calls)
    if budget.writes is not None and tool.writes and history.dispatched_writes >= budget.writes:
        return past_limit("budget.writes", budget.writes)
    return None
