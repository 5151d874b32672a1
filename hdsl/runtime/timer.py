"""An episode's time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Timer:
    """Counts an episode's seconds against its limit."""

    def __init__(self, limit: float | None) -> None:
        self._limit = limit
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float | None:
        return None if self._limit is None else max(0, self._limit - self.elapsed)

    def charge(self, seconds: float) -> None:
        self._started -= seconds

    def reach(self, seconds: float) -> None:
        """For time that was spent in another process."""
        self._started = min(self._started, time.monotonic() - seconds)

    @contextmanager
    def paused(self) -> Iterator[None]:
        elapsed = self.elapsed
        try:
            yield
        finally:
            self._started = time.monotonic() - elapsed


class StepTimer(Timer):
    """Runs only within `with`. Between steps, a person may be what is waited for."""

    def __init__(self, limit: float | None) -> None:
        super().__init__(limit)
        self.spent = 0.0
        """When the latest step ended."""

    def __enter__(self) -> None:
        self._started = time.monotonic() - self.spent

    def __exit__(self, *_: object) -> None:
        self.spent = time.monotonic() - self._started
