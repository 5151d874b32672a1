"""Tells the user why nothing seems to happen while a model is slow."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hdsl.core.progress import Progress

SLOW_SECONDS = 10.0
QUIET_SECONDS = 60.0
"""After a notice, none of its kind is given for this long, however many calls are late."""


class DelayNotices:
    """The notices about one model, for all the episodes that share it."""

    def __init__(self, model: str, progress: Progress) -> None:
        self._model, self._progress = model, progress
        self._told: dict[str, float] = {}

    @contextmanager
    def waiting(self) -> Iterator[Callable[[], object]]:
        """Around one request. It gives a function to call once the reply has begun to show."""
        loop, started = asyncio.get_running_loop(), time.monotonic()
        reminder: asyncio.TimerHandle

        def remind() -> None:
            nonlocal reminder
            reminder, waited = loop.call_later(SLOW_SECONDS, remind), time.monotonic() - started
            self._tell("waiting", f"Still waiting for {self._model}, after {waited:.0f}s.")

        def stop() -> None:
            reminder.cancel()

        reminder = loop.call_later(SLOW_SECONDS, remind)
        try:
            yield stop
        finally:
            stop()

    def retrying(self, cause: Exception, seconds: float, attempt: str) -> None:
        self._tell("retrying", f"{cause}; trying again in {seconds:.1f}s ({attempt}).")

    def _tell(self, kind: str, text: str) -> None:
        if (now := time.monotonic()) - self._told.get(kind, -math.inf) >= QUIET_SECONDS:
            self._told[kind] = now
            self._progress.info(text)
