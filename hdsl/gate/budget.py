"""Whether an episode can afford its next step."""

from dataclasses import dataclass

from hdsl.events import Completion
from hdsl.expr.history import History
from hdsl.gate.decisions import Decision, past_limit
from hdsl.plan import Budget, Plan, Tool


@dataclass
class Spending:
    turns: int = 0
    tokens: int = 0
    last_prompt: int = 0

    def charge(self, completion: Completion) -> None:
        self.turns += 1
        self.tokens += completion.input_tokens + completion.output_tokens
        self.last_prompt = completion.input_tokens

    def reply_room(self, budget: Budget) -> int | None:
        """Tokens left for the next reply, once a prompt as long as the last is reserved."""
        return None if budget.tokens is None else budget.tokens - self.tokens - self.last_prompt


def before_turn(budget: Budget, spent: Spending) -> Decision | None:
    if spent.turns >= budget.turns:
        return past_limit("budget.turns", budget.turns)
    if budget.tokens is not None and spent.tokens + spent.last_prompt >= budget.tokens:
        return past_limit("budget.tokens", budget.tokens)
    return None


def after_turn(budget: Budget, spent: Spending) -> Decision | None:
    if budget.tokens is not None and spent.tokens > budget.tokens:
        return past_limit("budget.tokens", budget.tokens)
    return None


def before_call(plan: Plan, history: History, tool: Tool) -> Decision | None:
    budget, dispatched = plan.budget, history.dispatched
    if budget.calls is not None and dispatched.total() >= budget.calls:
        return past_limit("budget.calls", budget.calls)
    if budget.writes is not None and tool.writes:
        writes = sum(count for name, count in dispatched.items() if plan.tools[name].writes)
        if writes >= budget.writes:
            return past_limit("budget.writes", budget.writes)
    return None
