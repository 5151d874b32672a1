"""The world of a production run: the user's functions in this process, and their MCP servers."""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from hdsl.diagnostics import InfrastructureError
from hdsl.plan import Plan, Source, fingerprint
from hdsl.tools.toolbox import Toolbox
from hdsl.wire.messages import Invoke, Lost, Message, StartWorld
from hdsl.wire.terms import ToolSpec

if TYPE_CHECKING:
    from hdsl.tools.servers import Connection


class UnconfinedWorld:
    """Functions run on one daemon thread, so that one that hangs cannot keep hdsl from ending."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan, self._folder = plan, folder
        self._toolbox = Toolbox(lambda code: (folder / str(plan.sources[code.name].file)).resolve())
        self._connections: dict[str, Connection] = {}
        self._work: SimpleQueue[tuple[Message, Future[Message]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    async def ask(self, message: Message, seconds: float | None) -> Message:
        if isinstance(message, StartWorld):
            await self._connect()
        try:
            async with asyncio.timeout(seconds):
                return await self._send(message)
        except TimeoutError:
            return Lost("time")

    async def aclose(self) -> None:
        self._work.put(None)
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    async def _connect(self) -> None:
        for name, source in self._plan.sources.items():
            if source.server:
                from hdsl.tools.servers import Connection

                self._connections[name] = Connection(name, source.server, self._folder)
        for name, connection in self._connections.items():
            check_drift(self._plan, self._plan.sources[name], await connection.tools())

    def _send(self, message: Message) -> Awaitable[Message]:
        if isinstance(message, Invoke) and message.source in self._connections:
            return self._connections[message.source].call(message.tool, message.args)
        reply: Future[Message] = Future()
        self._work.put((message, reply))
        return asyncio.wrap_future(reply)

    def _serve(self) -> None:
        for message, reply in iter(self._work.get, None):
            if reply.set_running_or_notify_cancel():
                reply.set_result(self._toolbox.handle(message))


def check_drift(plan: Plan, source: Source, listed: dict[str, ToolSpec]) -> None:
    """A changed description is drift too, since the model takes it as an instruction."""
    used = (name for name, tool in plan.tools.items() if tool.source == source.name)
    if drifted := [n for n in used if n not in listed or fingerprint(listed[n]) != source.pins[n]]:
        raise InfrastructureError(
            f"the MCP server `{source.name}` has drifted from hdsl.lock in {', '.join(drifted)}; "
            "run `hdsl lock`, and review what changed"
        )
