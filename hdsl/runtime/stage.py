"""Puts an episode together: an agent, a world and a model, in sandboxes or not."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from hdsl.agent.loop import Agent
from hdsl.events import Trace
from hdsl.isolation.pool import GuestPool
from hdsl.isolation.workspace import Workspace
from hdsl.models.journal import Answering
from hdsl.plan import Plan, Source
from hdsl.runtime.driver import Driver
from hdsl.runtime.episode import Episode
from hdsl.runtime.scene import Scene
from hdsl.runtime.world import HOUSEKEEPING_SECONDS, EffectLedger, World, live_sources
from hdsl.tools.routing import Router
from hdsl.tools.unconfined import UnconfinedFunctions
from hdsl.wire.messages import Invoke, Message, Output, Peer, StartWorld

if TYPE_CHECKING:
    from hdsl.tools.servers import Connection


@dataclass(frozen=True)
class Production:
    """A harness, ready for the stage."""

    plan: Plan
    folder: Path
    candidate: str
    """Tells it from every other harness of the run."""
    workspace: Workspace = field(default_factory=Workspace)


class Executor(Protocol):
    """Where episodes are played. Labels, keys and the store stay with the caller."""

    async def play(
        self, production: Production, scene: Scene, model: Answering, ledger: EffectLedger
    ) -> Trace: ...

    async def evaluate(self, production: Production, start: StartWorld, call: Invoke) -> Message:
        """Makes one call, in a sandbox like the world's that no candidate has run in."""


class _AgentInProcess(Agent):
    async def ask(self, message: Message, seconds: float | None) -> Message:
        return self.handle(message)


@dataclass(frozen=True)
class Stage:
    agents: GuestPool | None
    """None only for an agent that has no code, or whose code is trusted."""
    worlds: GuestPool | None
    """None only in production, where the user's tools run for real."""

    async def play(
        self, production: Production, scene: Scene, model: Answering, ledger: EffectLedger
    ) -> Trace:
        driver = Driver(Episode(production.plan, scene), partial(self._agent, production), model)
        return await driver.run(partial(self.world, production, scene, ledger))

    @asynccontextmanager
    async def world(
        self, production: Production, scene: Scene, ledger: EffectLedger
    ) -> AsyncIterator[World]:
        async with self._tools(production) as tools:
            yield World(tools, production.plan, scene, ledger, confined=self.worlds is not None)

    async def evaluate(self, production: Production, start: StartWorld, call: Invoke) -> Message:
        assert self.worlds
        limits = production.plan.sandbox
        async with self.worlds.lease("grader", limits, production.workspace) as guest:
            loaded = await guest.ask(start, HOUSEKEEPING_SECONDS)
            return await guest.ask(call, limits.tool_time) if loaded == Output() else loaded

    @asynccontextmanager
    async def _tools(self, production: Production) -> AsyncIterator[Peer]:
        plan, guest = production.plan, None
        async with AsyncExitStack() as stack:
            if self.worlds:
                lease = self.worlds.lease("world", plan.sandbox, production.workspace)
                guest = await stack.enter_async_context(lease)
            functions = guest or stack.enter_context(
                closing(UnconfinedFunctions(plan, production.folder))
            )
            live = (plan.sources[name] for name in sorted(live_sources(plan, confined=bool(guest))))
            servers = {
                s.name: partial(_connect, s, production.folder, guest) for s in live if s.server
            }
            yield await stack.enter_async_context(aclosing(Router(plan, functions, servers)))

    @asynccontextmanager
    async def _agent(self, production: Production) -> AsyncIterator[Peer]:
        if not self.agents:
            yield _AgentInProcess()
            return
        role, plan = f"agent of {production.candidate}", production.plan
        async with self.agents.lease(role, plan.sandbox.bare, forks=plan.program.has_code) as agent:
            yield agent


def _connect(source: Source, folder: Path, guest: Peer | None) -> "Connection":
    from hdsl.tools.links import DirectLink, Tunnel
    from hdsl.tools.servers import Connection

    assert source.server
    return Connection(
        source.name, Tunnel(guest, source.name) if guest else DirectLink(source.server, folder)
    )
