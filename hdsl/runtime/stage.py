"""Puts an episode together: an agent, a world and a model, in sandboxes or not."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from hdsl.compiler.harness import Harness
from hdsl.diagnostics import InfrastructureError
from hdsl.events import Ending, Trace
from hdsl.gate.gate import Gate
from hdsl.isolation.guest import GuestPool
from hdsl.models.journal import JournalledModel
from hdsl.runtime.driver import AgentInProcess, Driver
from hdsl.runtime.scene import Scene
from hdsl.runtime.world import World
from hdsl.store.runs import Run
from hdsl.tools.unconfined import UnconfinedWorld
from hdsl.wire.messages import Peer


@dataclass(frozen=True)
class Stage:
    model: JournalledModel
    run: Run
    guests: GuestPool | None
    """None only in production, where the user's tools run for real."""
    _numbers: "count[int]" = field(default_factory=lambda: count(1))

    async def play(self, harness: Harness, scene: Scene) -> tuple[str, Trace]:
        """The episode's id within the run, and its trace."""
        episode, plan = str(next(self._numbers)), harness.plan
        try:
            async with self._peers(harness) as (agent, peer):
                ledger = partial(self.run.add_effect, episode)
                world = World(peer, plan, scene, ledger, confined=self.guests is not None)
                return episode, await Driver(Gate(plan), scene, agent, world, self.model).run()
        except InfrastructureError as error:
            ending = Ending(outcome="error", reason=str(error))
            return episode, Trace(now=scene.now, context=scene.context, ending=ending)

    @asynccontextmanager
    async def _peers(self, harness: Harness) -> AsyncIterator[tuple[Peer, Peer]]:
        plan = harness.plan
        if self.guests is None:
            entries = {name: harness.folder / source.file for name, source in plan.sources.items()}
            with closing(UnconfinedWorld(entries)) as tools:
                yield AgentInProcess(), tools
        else:
            async with (
                self.guests.lease("agent", plan.sandbox) as agent,
                self.guests.lease("world", plan.sandbox) as world,
            ):
                yield agent, world
