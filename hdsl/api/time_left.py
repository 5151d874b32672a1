"""Tells the user now and then how long a run may still take."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hdsl.core.progress import Progress
from hdsl.core.text import counted
from hdsl.store.budget import BudgetTracker

FIRST_SECONDS, LATER_SECONDS = 20.0, 60.0


@contextmanager
def telling_time_left(budget: BudgetTracker, expected: float, progress: Progress) -> Iterator[None]:
    """From the model calls that were `expected`, and the pace of those so far. With 0, nothing."""

    async def tell() -> None:
        started, before = time.monotonic(), budget.calls
        await asyncio.sleep(FIRST_SECONDS)
        while budget.calls < expected:
            if made := budget.calls - before:
                seconds = (time.monotonic() - started) * (expected - budget.calls) / made
                left = counted(max(1, round(seconds / 60)), "minute")
                calls = f"{budget.calls} of some {expected:.0f} model calls"
                progress.info(f"About {left} left ({calls}).")
            await asyncio.sleep(LATER_SECONDS)

    telling = asyncio.create_task(tell())
    try:
        yield
    finally:
        telling.cancel()
