"""The world of a production run: the user's tools, in this process."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue

from hdsl.tools.toolbox import Toolbox
from hdsl.wire.messages import Lost, Message


class UnconfinedWorld:
    """Every call runs on one daemon thread, so a tool that hangs cannot keep hdsl from ending."""

    def __init__(self, entries: Mapping[str, Path]) -> None:
        self._toolbox = Toolbox(lambda code: entries[code.name].resolve())
        self._work: SimpleQueue[tuple[Message, Future[Message]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    async def ask(self, message: Message, seconds: float | None) -> Message:
        reply: Future[Message] = Future()
        self._work.put((message, reply))
        try:
            return await asyncio.wait_for(asyncio.wrap_future(reply), seconds)
        except TimeoutError:
            return Lost("time")

    def close(self) -> None:
        self._work.put(None)

    def _serve(self) -> None:
        for message, reply in iter(self._work.get, None):
            if reply.set_running_or_notify_cancel():
                reply.set_result(self._toolbox.handle(message))
