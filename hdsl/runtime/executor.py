"""Puts an episode together: an agent, a world and a model, in sandboxes or not."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from hdsl.agents.builtin.loop import AgentCoroutine
from hdsl.core.file_tree import Files
from hdsl.core.frames import Frame, Peer, Reply, RunCommand, RunGrader, StartWorld
from hdsl.core.types import Code
from hdsl.environments.preloading import leading_imports
from hdsl.environments.routing import Router
from hdsl.environments.unconfined import UnconfinedFunctions
from hdsl.events import Trace
from hdsl.gate.policy import Policy
from hdsl.lang.plan import Plan, ToolSource
from hdsl.models.metered import ModelClient
from hdsl.runtime.builtin_runner import BuiltinRunner
from hdsl.runtime.environment import (
    HOUSEKEEPING_SECONDS,
    ToolEnvironment,
    live_sources,
    start_world,
)
from hdsl.runtime.episode import EpisodeState
from hdsl.runtime.inputs import EffectLog, EpisodeInput, SharedStart
from hdsl.runtime.runner import run_episode
from hdsl.sandbox.pool import GuestPool
from hdsl.sandbox.trees import FileTree, with_files
from hdsl.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from hdsl.environments.servers import Connection


@dataclass(frozen=True)
class PreparedHarness:
    """A compiled harness, with the files that its episodes need."""

    plan: Plan
    folder: Path
    candidate: str
    """Tells it from every other harness of the run."""
    workspace: Workspace = field(default_factory=Workspace)
    agent_files: FileTree = field(default_factory=dict)
    """The harness as a coding agent's own files."""

    def start(self, files: Files) -> FileTree:
        """The working folder, with those that an episode brings."""
        return with_files(self.workspace.tree, files)

    def importing(self, sources: tuple[Code, ...], tree: FileTree) -> Workspace:
        """With these, and what they import from the sandbox's packages."""
        has_packages = self.plan.sandbox.packages or self.plan.sandbox.image
        imports = leading_imports(sources) if has_packages else ()
        return Workspace(tree, imports=imports, sources=sources)


@dataclass(frozen=True)
class GraderCall:
    """One call of a grader, and the world that it is to find."""

    tree: FileTree
    call: RunGrader | RunCommand
    seconds: float
    start: StartWorld | None = None
    """For a grader that is a function."""
    shared: SharedStart | None = None


class Executor(Protocol):
    """Where episodes are played. Labels, keys and the store stay with the caller."""

    async def run_episode(
        self,
        prepared: PreparedHarness,
        setup: EpisodeInput,
        model: ModelClient,
        effect_log: EffectLog,
    ) -> Trace: ...

    async def evaluate(self, prepared: PreparedHarness, grading: GraderCall) -> Frame:
        """In a sandbox like the world's that no candidate has run in."""


class _AgentInProcess(AgentCoroutine):
    async def ask(self, message: Frame, seconds: float | None) -> Frame:
        return self.handle(message)


@dataclass(frozen=True)
class LocalExecutor:
    """Runs episodes on this machine."""

    agents: GuestPool | None
    """None only for an agent that has no code, or whose code is trusted."""
    worlds: GuestPool | None
    """None only in production, where the user's tools run for real."""

    async def run_episode(
        self,
        prepared: PreparedHarness,
        setup: EpisodeInput,
        model: ModelClient,
        effect_log: EffectLog,
    ) -> Trace:
        episode = EpisodeState(Policy(prepared.plan, shadow=setup.shadow), setup)
        agent = BuiltinRunner(episode, partial(self._agent, prepared), model)
        return await run_episode(episode, agent, partial(self.world, prepared, setup, effect_log))

    @asynccontextmanager
    async def world(
        self, prepared: PreparedHarness, setup: EpisodeInput, effect_log: EffectLog
    ) -> AsyncIterator[ToolEnvironment]:
        tree, confined = prepared.start(setup.files), self.worlds is not None
        async with self._tools(prepared, tree) as tools:
            yield ToolEnvironment(tools, prepared.plan, setup, effect_log, tree, confined=confined)

    async def evaluate(self, prepared: PreparedHarness, grading: GraderCall) -> Frame:
        assert self.worlds
        start = grading.start
        workspace = prepared.importing(start.sources if start else (), grading.tree)
        async with self.worlds.lease("grader", prepared.plan.sandbox, workspace) as guest:
            loaded = start and await start_world(guest, start, grading.shared, HOUSEKEEPING_SECONDS)
            if loaded and loaded != Reply():
                return loaded
            return await guest.ask(grading.call, grading.seconds)

    @asynccontextmanager
    async def _tools(self, prepared: PreparedHarness, tree: FileTree) -> AsyncIterator[Peer]:
        plan, guest = prepared.plan, None
        names = live_sources(plan, confined=self.worlds is not None)
        live = [source for name, source in plan.sources.items() if name in names]
        async with AsyncExitStack() as stack:
            if self.worlds:
                code = tuple(source.code for source in live if source.code)
                lease = self.worlds.lease("world", plan.sandbox, prepared.importing(code, tree))
                guest = await stack.enter_async_context(lease)
            folder = prepared.folder
            functions = guest or stack.enter_context(closing(UnconfinedFunctions(plan, folder)))
            servers = {s.name: partial(_connect, s, folder, guest) for s in live if s.server}
            yield await stack.enter_async_context(aclosing(Router(plan, functions, servers)))

    @asynccontextmanager
    async def _agent(self, prepared: PreparedHarness) -> AsyncIterator[Peer]:
        if not self.agents:
            yield _AgentInProcess()
            return
        plan = prepared.plan  # Without code, all that runs is hdsl's own loop.
        role = f"agent of {prepared.candidate}" if plan.program.has_code else "agent"
        async with self.agents.lease(role, plan.sandbox.bare, forks=plan.program.has_code) as agent:
            yield agent


def _connect(source: ToolSource, folder: Path, guest: Peer | None) -> "Connection":
    from hdsl.environments.links import DirectLink, Tunnel
    from hdsl.environments.servers import Connection

    assert source.server
    link = Tunnel(guest, source.name) if guest else DirectLink(source.server, folder)
    return Connection(source.name, link)
