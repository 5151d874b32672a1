"""The budget of a whole run, shared by everything that calls a model."""

import asyncio
import math
import time
from dataclasses import dataclass

from hdsl.core.errors import HdslError
from hdsl.core.usage import USUAL_CAP, Price, TokenUsage
from hdsl.events import Completion
from hdsl.store.runs import Run


class OutOfBudgetError(HdslError):
    """The run may spend no more."""


@dataclass(frozen=True)
class RunBudget:
    """The most that a run may spend. None is no limit."""

    calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Reservation:
    """The budget that is set aside for one model call until it ends."""

    row: int
    price: Price
    prompt: int
    cap: int | None
    """The longest reply that was reserved for."""


class BudgetTracker:
    """The account of what a run has spent and reserved, kept within its `RunBudget`."""

    def __init__(self, limits: RunBudget, run: Run) -> None:
        self._limits, self._run, self._started = limits, run, time.monotonic()
        self.calls, self.tokens, self.cost = run.spent()
        """What is spent or reserved, before a resume too."""
        self.reused = 0
        self.held_back = 0
        """Calls that are kept for later, with the tokens, money and time that so many take."""
        self._open = 0
        self._settled = asyncio.Event()

    @property
    def is_metered(self) -> bool:
        return self._limits.tokens is not None or self._limits.cost is not None

    @property
    def seconds_left(self) -> float | None:
        if (limit := self._limits.seconds) is None:
            return None
        return max(0, self._left(limit, time.monotonic() - self._started))

    @property
    def affordable(self) -> float:
        """About how many more calls there is budget for, at the cost of those so far."""
        limits, seconds = self._limits, time.monotonic() - self._started
        uses = [(limits.tokens, self.tokens), (limits.cost, self.cost), (limits.seconds, seconds)]
        by_use = ((top / used - 1) * self.calls for top, used in uses if top is not None and used)
        by_count = math.inf if limits.calls is None else limits.calls - self.calls
        return max(0, min([by_count, *by_use]))

    async def reserve(self, prompt: int, cap: int | None, price: Price) -> Reservation:
        """Books a call at the most that it can cost, so that no retry or other job can overshoot.

        If that does not fit, it waits for the calls under way, and then lowers the cap.
        """
        cap = cap or (USUAL_CAP if self.is_metered else None)
        while cap and (room := self._room(prompt, price)) < cap:
            if not self._open:
                cap = math.floor(max(0, room))
                break
            self._settled.clear()
            await self._settled.wait()
        if self._left(self._limits.calls, self.calls) < 1:
            raise OutOfBudgetError(f"the budget of {self._limits.calls} model calls is spent")
        if cap == 0:
            raise self.spent_error()
        tokens, cost = prompt + (cap or 0), price.of(TokenUsage(prompt, cap or 0))
        reservation = Reservation(self._run.open_call(tokens, cost), price, prompt, cap)
        self._open += 1
        self.calls += 1
        self.tokens += tokens
        self.cost += cost
        return reservation

    def settle(
        self, reservation: Reservation, reply: Completion | None, key: str | None, *, billed: bool
    ) -> None:
        """With no reply, a call that may have been `billed` keeps all that was reserved for it."""
        reserved = TokenUsage(reservation.prompt, reservation.cap or 0)
        used = reserved if billed else TokenUsage()
        if reply:
            used = reply.usage
        cost = reservation.price.of(used)
        self._open -= 1
        self.tokens += used.total - reserved.total
        self.cost += cost - reservation.price.of(reserved)
        self._settled.set()
        self._run.close_call(reservation.row, used.total, cost, key, reply)

    def spent_error(self) -> OutOfBudgetError:
        limits = {"tokens": self._limits.tokens, "in cost": self._limits.cost}
        named = (f"{limit:.12g} {unit}" for unit, limit in limits.items() if limit is not None)
        return OutOfBudgetError(f"the budget of {' and '.join(named)} cannot cover another call")

    def _left(self, limit: float | None, used: float) -> float:
        if limit is None:
            return math.inf
        return limit - used - self.held_back * used / max(1, self.calls)

    def _room(self, prompt: int, price: Price) -> float:
        """The longest reply that is affordable. It is negative if even the prompt is not."""
        tokens = self._left(self._limits.tokens, self.tokens) - prompt
        money = self._left(self._limits.cost, self.cost) - price.of(TokenUsage(prompt))
        if each := price.of(TokenUsage(output=1)):
            return min(tokens, money / each)
        return tokens if money >= 0 else -1
