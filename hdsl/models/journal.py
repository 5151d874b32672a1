"""The one path to a model: budgeted, retried, recorded, and reused where that is exact."""

import asyncio
import hashlib
import json
import random
import time

from hdsl.events import Completion, ModelReplied
from hdsl.models.model import Model, ModelError, ModelRequest
from hdsl.store.ledger import Ledger
from hdsl.store.runs import Run

ATTEMPTS = 4
FIRST_BACKOFF = 0.25
_LONGEST_WAIT = 120.0
_DEADLINE = 600.0


class JournalledModel:
    def __init__(self, model: Model, run: Run, ledger: Ledger) -> None:
        self.model, self._run, self._ledger = model, run, ledger
        self._slots = asyncio.Semaphore(model.slots)
        self._down: ModelError | None = None
        self._quiet_until = 0.0

    async def ask(
        self, request: ModelRequest, sample: str | None, seconds: float | None = None
    ) -> ModelReplied:
        """`sample` tells independent draws apart; with None, no reply is reused.

        Raises `TimeoutError` after `seconds`. Time spent queueing and retrying does not count.
        """
        key = None if sample is None else self._key(request, sample)
        async with self._slots:
            if key and (recorded := self._run.find_reply(key)):
                self._ledger.reused += 1
                return ModelReplied(completion=recorded, reused=True)
            completion = await self._with_retries(request, seconds)
            self._run.add_reply(key, completion)
        return ModelReplied(completion=completion, reused=False)

    def _key(self, request: ModelRequest, sample: str) -> str:
        greedy = self.model.constrained and not request.temperature
        parts = [self.model.name, request, None if greedy else sample]
        return hashlib.sha256(json.dumps(parts, default=vars).encode()).hexdigest()

    async def _with_retries(self, request: ModelRequest, seconds: float | None) -> Completion:
        attempt = 0
        while not self._down:
            attempt += 1
            try:
                return await self._attempt(request, seconds)
            except ModelError as error:
                if error.failure not in ("transient", "unreachable") or attempt == ATTEMPTS:
                    self._down = error if error.failure in ("fatal", "unreachable") else self._down
                    raise
                backoff = FIRST_BACKOFF * 3 ** (attempt - 1) * random.uniform(1, 1.5)
                wait = min(
                    _LONGEST_WAIT, backoff if error.retry_after is None else error.retry_after
                )
                self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        raise ModelError(self._down.failure, str(self._down))

    async def _attempt(self, request: ModelRequest, seconds: float | None) -> Completion:
        if (wait := self._quiet_until - time.monotonic()) > 0:  # One cool-down for all jobs.
            await asyncio.sleep(wait)
        self._ledger.reserve()
        started, asked_to_stop = time.monotonic(), seconds is not None and seconds < _DEADLINE
        try:
            async with asyncio.timeout(seconds if asked_to_stop else _DEADLINE):
                completion = await self.model.complete(request)
        except TimeoutError:
            if asked_to_stop:
                raise
            raise ModelError(
                "transient", f"{self.model.name} did not reply in {_DEADLINE:g}s"
            ) from None
        return completion.model_copy(update={"seconds": time.monotonic() - started})
