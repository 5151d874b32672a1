"""Warm guests. Each serves one episode at a time, and again only once it is shown to be clean."""

import asyncio
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from hdsl.core.errors import InfrastructureError
from hdsl.core.progress import LOGGED, Progress
from hdsl.lang.plan import SandboxSpec
from hdsl.sandbox.guest import Guest, Sandbox, SandboxLostError
from hdsl.sandbox.workspace import EMPTY, Workspace

PATIENCE = 60.0
"""Seconds for which a back end that has worked may be down, as while a daemon restarts."""
_CLOSING_SECONDS = 10.0
_WARM_KINDS = 8
_STARTING_AT_ONCE = 8


class GuestPool:
    """Running guests, which are leased for an episode and reset for the next."""

    def __init__(self, sandbox: Sandbox, progress: Progress = LOGGED) -> None:
        self.sandbox, self._warn = sandbox, progress.warn
        self._idle: dict[Hashable, list[asyncio.Task[Guest | None]]] = {}
        """By kind, the most recently used last. Each is a guest that may still be clearing up."""
        self._closing: set[asyncio.Task[None]] = set()
        self._starting = asyncio.Semaphore(_STARTING_AT_ONCE)
        self._has_worked = False
        self._down_since: float | None = None

    @asynccontextmanager
    async def lease(
        self, role: str, limits: SandboxSpec, workspace: Workspace = EMPTY, *, forks: bool = True
    ) -> AsyncIterator[Guest]:
        """Guests are never shared between roles. That of an agent with code names its candidate."""
        kind = role, limits, workspace.imports, forks
        guest = await self._warm(kind) or await self._start(limits, workspace, forks)
        try:
            await guest.lay_out(workspace.tree)
            await guest.compile_ahead(workspace.sources)
            yield guest
        finally:
            if limits.is_open:  # It can write anywhere, so nothing shows it to be clean.
                await guest.close()
            self._idle[kind] = [*self._idle.pop(kind, ()), asyncio.create_task(_reset(guest))]
            if len(self._idle) > _WARM_KINDS:
                self._evict(next(iter(self._idle)))

    async def aclose(self) -> None:
        for kind in list(self._idle):
            self._evict(kind)
        try:
            if self._closing and (await asyncio.wait(self._closing, timeout=_CLOSING_SECONDS))[1]:
                self._warn("the sandbox is slow to remove, so that continues in the background")
        finally:
            for closing in list(self._closing):
                closing.cancel()
            self.sandbox.close()

    async def _warm(self, kind: Hashable) -> Guest | None:
        while idle := self._idle.get(kind):
            resetting = idle.pop(0)
            try:
                guest = await asyncio.shield(resetting)
            except asyncio.CancelledError:
                self._idle.setdefault(kind, []).append(resetting)
                raise
            if guest and guest.is_there:
                return guest
            if guest:
                await guest.close()
        return None

    async def _start(self, limits: SandboxSpec, workspace: Workspace, forks: bool) -> Guest:
        async with self._starting:
            while True:
                try:
                    guest = await Guest.start(self.sandbox, limits, workspace, forks=forks)
                except SandboxLostError as error:
                    self._down_since = self._down_since or time.monotonic()
                    if not self._has_worked or time.monotonic() - self._down_since > PATIENCE:
                        raise InfrastructureError(str(error)) from None
                    await asyncio.sleep(0.5)
                else:
                    self._has_worked, self._down_since = True, None
                    return guest

    def _evict(self, kind: Hashable) -> None:
        for resetting in self._idle.pop(kind):
            self._closing.add(closing := asyncio.create_task(_close(resetting)))
            closing.add_done_callback(self._closing.discard)


async def _reset(guest: Guest) -> Guest | None:
    if await guest.reset():
        return guest
    await guest.close()
    return None


async def _close(resetting: "asyncio.Task[Guest | None]") -> None:
    if guest := await resetting:
        await guest.close()
