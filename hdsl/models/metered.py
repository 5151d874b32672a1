"""The one path to a model: budgeted, retried, recorded, and reused where that is exact."""

import asyncio
import hashlib
import json
import random
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from hdsl.core.progress import LOGGED, Progress
from hdsl.core.usage import USUAL_CAP, Price
from hdsl.events import Completion, ModelReplied, TextDelta
from hdsl.models.cut_offs import CutOffWarner
from hdsl.models.delays import DelayNotices
from hdsl.models.model import Model, ModelError, ModelRequest
from hdsl.store.budget import BudgetTracker
from hdsl.store.runs import Run

ATTEMPTS = 4
FIRST_BACKOFF = 0.25
_LONGEST_WAIT = 120.0
_DEADLINE = 600.0
_TEMPLATE_TOKENS = 64
_ENCODER = json.JSONEncoder(default=vars, check_circular=False)

OnDelta = Callable[[TextDelta], None]


class ModelClient(Protocol):
    """A `MeteredModel`, or a stand-in for one, here or on another machine."""

    @property
    def constrained(self) -> bool: ...

    async def ask(
        self,
        request: ModelRequest,
        sample: str | None,
        seconds: float | None = None,
        on_delta: OnDelta | None = None,
    ) -> ModelReplied: ...


class MeteredModel:
    """A model whose calls are budgeted, retried, and recorded for reuse."""

    def __init__(
        self,
        model: Model,
        run: Run,
        budget: BudgetTracker,
        price: Price,
        progress: Progress = LOGGED,
    ) -> None:
        self._model, self._run, self._budget, self._price = model, run, budget, price
        self.name, self.constrained, self.slots = model.name, model.constrained, model.slots
        self._slots = asyncio.Semaphore(model.slots)
        self._down: ModelError | None = None
        self._quiet_until = 0.0
        self._notices = DelayNotices(model.name, progress)
        self._cut_offs = CutOffWarner(progress.warn)

    async def ask(
        self,
        request: ModelRequest,
        sample: str | None,
        seconds: float | None = None,
        on_delta: OnDelta | None = None,
    ) -> ModelReplied:
        """`sample` tells independent draws apart; with None, no reply is reused.

        Raises `TimeoutError` after `seconds`. Time spent queueing and retrying does not count.
        """
        key = None if sample is None else self._key(request, sample)
        async with self._slots:
            if key and (recorded := self._run.find_reply(key)):
                self._budget.reused += 1
                return ModelReplied(completion=recorded, reused=True)
            completion = await self._with_retries(request, key, seconds, on_delta)
        return ModelReplied(completion=completion, reused=False)

    async def context_size(self) -> int:
        """0 if it is not known, as with a model of someone else's that lacks the method."""
        tell = getattr(self._model, "context_size", None)
        return await tell() if tell else 0

    def _key(self, request: ModelRequest, sample: str) -> str:
        greedy = self.constrained and not request.temperature
        # The order of its sections is left out, so that the keys of stored replies still match.
        asked = {name: part for name, part in vars(request).items() if name != "late_sections"}
        parts = [self.name, asked, None if greedy else sample]
        return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()

    async def _with_retries(
        self,
        request: ModelRequest,
        key: str | None,
        seconds: float | None,
        on_delta: OnDelta | None,
    ) -> Completion:
        attempt = 0
        while not self._down:
            attempt += 1
            try:
                return await self._attempt(request, key, seconds, on_delta)
            except ModelError as error:
                if error.failure not in ("transient", "unreachable") or attempt == ATTEMPTS:
                    self._down = error if error.failure in ("fatal", "unreachable") else self._down
                    raise
                backoff = FIRST_BACKOFF * 3 ** (attempt - 1) * random.uniform(1, 1.5)
                wait = backoff if error.retry_after is None else error.retry_after
                wait = min(_LONGEST_WAIT, wait)
                self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
                self._notices.retrying(error, wait, f"attempt {attempt + 1} of {ATTEMPTS}")
        raise ModelError(self._down.failure, str(self._down))

    async def _attempt(
        self,
        request: ModelRequest,
        key: str | None,
        seconds: float | None,
        on_delta: OnDelta | None,
    ) -> Completion:
        if (wait := self._quiet_until - time.monotonic()) > 0:  # One cool-down for all jobs.
            await asyncio.sleep(wait)
        prompt = 0
        if self._budget.is_metered:  # No token is shorter than a byte, so this is an upper bound.
            prompt = len(_ENCODER.encode(request)) + _TEMPLATE_TOKENS
        wanted = request.max_tokens
        reservation = await self._budget.reserve(prompt, wanted, self._price)
        try:
            if reservation.cap != wanted:
                request = replace(request, max_tokens=reservation.cap)
            reply = await self._complete(request, seconds, on_delta)
        except BaseException as error:
            answered = isinstance(error, ModelError) and not error.maybe_billed
            self._budget.settle(reservation, None, None, billed=not answered)
            raise
        wanted_cap = wanted or USUAL_CAP
        starved = reply.truncated and reservation.cap is not None and reservation.cap < wanted_cap
        self._budget.settle(reservation, reply, None if starved else key, billed=True)
        if starved:  # The budget cut the reply short, so the harness must not be scored on it.
            raise self._budget.spent_error()
        if request.tools:  # Whoever asks anything else has its own advice to give.
            self._cut_offs.notice(reply, reservation.cap)
        return reply

    async def _complete(
        self, request: ModelRequest, seconds: float | None, on_delta: OnDelta | None
    ) -> Completion:
        started, asked_to_stop = time.monotonic(), seconds is not None and seconds < _DEADLINE
        try:
            async with asyncio.timeout(seconds if asked_to_stop else _DEADLINE):
                completion = await self._receive(request, on_delta)
        except TimeoutError:
            if asked_to_stop:
                raise
            message = f"{self.name} did not reply in {_DEADLINE:g}s"
            raise ModelError("transient", message, maybe_billed=True) from None
        return completion.model_copy(update={"seconds": time.monotonic() - started})

    async def _receive(self, request: ModelRequest, on_delta: OnDelta | None) -> Completion:
        with self._notices.waiting() as stop_watching:
            if not on_delta:
                return await self._model.complete(request)
            is_first = True

            def on_text(text: str) -> None:
                nonlocal is_first
                stop_watching()
                on_delta(TextDelta(text=text, first=is_first))
                is_first = False

            return await self._model.stream(request, on_text)
