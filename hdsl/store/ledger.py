"""The budget of a whole run, shared by everything that calls a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hdsl.diagnostics import HdslError


class OutOfBudgetError(HdslError):
    """The run may make no more model calls."""


@dataclass
class Ledger:
    limit: int | None = None
    calls: int = 0
    reused: int = 0
    held_back: int = 0
    """Calls that are kept for later."""
    _closed: bool = False

    def reserve(self) -> None:
        """Counts a call before it is made, so that neither retries nor other jobs can overshoot."""
        if self._closed or (self.limit is not None and self.calls >= self.limit - self.held_back):
            raise OutOfBudgetError(f"the budget of {self.limit} model calls is spent")
        self.calls += 1

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Leaves only the replies that are on record."""
        self._closed = True
        try:
            yield
        finally:
            self._closed = False
