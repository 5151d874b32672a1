"""Puts an episode together: an agent, a world and a model, in sandboxes or not."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from hdsl.agent.loop import Agent
from hdsl.diagnostics import InfrastructureError
from hdsl.events import Ending, Trace
from hdsl.isolation.guest import GuestPool
from hdsl.memory.experience import Entry
from hdsl.models.journal import JournalledModel
from hdsl.plan import Plan
from hdsl.runtime.driver import Driver
from hdsl.runtime.episode import Episode
from hdsl.runtime.scene import Scene
from hdsl.runtime.world import World
from hdsl.store.runs import Run
from hdsl.tools.unconfined import UnconfinedWorld
from hdsl.wire.messages import Message, Peer


class _AgentInProcess(Agent):
    async def ask(self, message: Message, seconds: float | None) -> Message:
        return self.handle(message)


@dataclass(frozen=True)
class Stage:
    model: JournalledModel
    run: Run
    agents: GuestPool | None
    """None only for an agent that has no code, or whose code is trusted."""
    worlds: GuestPool | None
    """None only in production, where the user's tools run for real."""
    experience: Sequence[Entry] = ()
    _numbers: "count[int]" = field(default_factory=lambda: count(1))

    async def play(self, plan: Plan, folder: Path, scene: Scene) -> tuple[str, Trace]:
        """The episode's id within the run, and its trace."""
        number = str(next(self._numbers))
        try:
            async with self._world(plan, folder) as peer:
                ledger = partial(self.run.add_effect, number)
                world = World(peer, plan, scene, ledger, confined=self.worlds is not None)
                episode = Episode(plan, scene, self.experience)
                return number, await Driver(
                    episode, partial(self._agent, plan), world, self.model
                ).run()
        except InfrastructureError as error:
            ending = Ending(outcome="error", reason=str(error))
            return number, Trace(now=scene.now, context=scene.context, ending=ending)

    def _world(self, plan: Plan, folder: Path) -> AbstractAsyncContextManager[Peer]:
        if self.worlds:
            return self.worlds.lease("world", plan.sandbox)
        return aclosing(UnconfinedWorld(plan, folder))

    @asynccontextmanager
    async def _agent(self, plan: Plan) -> AsyncIterator[Peer]:
        if not self.agents:
            yield _AgentInProcess()
            return
        async with self.agents.lease("agent", plan.sandbox) as agent:
            yield agent
