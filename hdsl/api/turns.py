"""A queue that threads, and the tasks of any event loop, can share."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager


class Turns:
    def __init__(self) -> None:
        self._lock, self._threads = threading.Lock(), list[int]()
        self._latest = Future[None]()
        self._latest.set_result(None)

    @contextmanager
    def in_thread(self) -> Iterator[None]:
        """It goes ahead of a task of its own thread, which could never finish while it waits."""
        would_block = threading.get_ident() in self._threads
        with self._queued() as before:
            if not would_block:
                before.result()
            yield

    @asynccontextmanager
    async def in_task(self) -> AsyncIterator[None]:
        with self._queued() as before:
            if not before.done():
                await asyncio.shield(asyncio.wrap_future(before))
            yield

    @contextmanager
    def _queued(self) -> Iterator[Future[None]]:
        own, thread = Future[None](), threading.get_ident()
        with self._lock:
            before, self._latest = self._latest, own
        self._threads.append(thread)
        try:
            yield before
        finally:
            self._threads.remove(thread)
            before.add_done_callback(lambda _: own.set_result(None))
