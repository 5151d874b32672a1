"""Plays one episode of an outside agent."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from typing import NoReturn, Self

from hdsl.core.errors import InfrastructureError
from hdsl.core.frames import CommandExited, Frame, HttpAsked, Peer, Reply, RunCommand
from hdsl.events import AnswerProposed, Ending, ModelReplied, Trace
from hdsl.gate.arguments import read_output
from hdsl.gate.outcomes import EpisodeOver, out_of_time
from hdsl.models.metered import ModelClient
from hdsl.outside.connections import AgentConnection, EpisodeRecord, HookConnection, ProxyConnection
from hdsl.outside.files import with_agent_files
from hdsl.outside.kinds import ADDRESS, LAUNCHERS, AgentLaunch
from hdsl.outside.model_bridge import ModelBridge
from hdsl.runtime.builtin_runner import MOST_REQUESTS_PER_TURN
from hdsl.runtime.environment import FinalState, stop_world
from hdsl.runtime.executor import PreparedHarness
from hdsl.runtime.external import ExternalEpisode, external_policy
from hdsl.runtime.failures import lost
from hdsl.runtime.inputs import EffectLog, EpisodeInput
from hdsl.runtime.runner import run_episode
from hdsl.sandbox.guest import ENVIRONMENT, WORKING_FOLDER
from hdsl.sandbox.pool import GuestPool
from hdsl.sandbox.workspace import Workspace

_PLACEHOLDER = "hdsl-placeholder"
_VARIABLES = {
    "OPENAI_BASE_URL": f"{ADDRESS}/v1",
    "ANTHROPIC_BASE_URL": ADDRESS,
    "OPENAI_API_KEY": _PLACEHOLDER,
    "ANTHROPIC_API_KEY": _PLACEHOLDER,
}
_OWN_FILES = [".codex", ".opencode", ".mini", "~/.codex", "~/.hook*"]
_SHOWN = 400


async def run_outside(
    pool: GuestPool,
    prepared: PreparedHarness,
    setup: EpisodeInput,
    model: ModelClient,
    effect_log: EffectLog,
) -> Trace:
    plan = prepared.plan
    assert plan.agent
    if plan.agent.kind:
        folder = plan.sandbox.folder or WORKING_FOLDER
        facts = {"workspace": folder, "home": ENVIRONMENT["HOME"], "agent": plan.agent.kind}
        setup = replace(setup, context=setup.context | facts | {"own_files": _OWN_FILES})
    episode = ExternalEpisode(external_policy(plan, shadow=setup.shadow), setup)
    agent = OutsideAgent(episode, pool, prepared, model, effect_log)
    return await run_episode(episode, agent, agent.opened)


class OutsideAgent:
    """Both the `AgentRunner` and the `Environment`, since such an agent runs its own tools."""

    def __init__(
        self,
        episode: ExternalEpisode,
        pool: GuestPool,
        prepared: PreparedHarness,
        model: ModelClient,
        effect_log: EffectLog,
    ) -> None:
        assert episode.plan.agent
        self._episode, self._plan, self._agent = episode, episode.plan, episode.plan.agent
        self._pool, self._effect_log, self._record = pool, effect_log, EpisodeRecord()
        self._tree = with_agent_files(prepared.start(episode.setup.files), prepared.agent_files)
        self._bridge = ModelBridge(episode, model)
        self._guest: Peer

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        limits = replace(self._plan.sandbox, mounts=self._launch("").mounts)
        async with self._pool.lease("outside agent", limits, Workspace(self._tree)) as self._guest:
            yield self

    async def start(self) -> None:
        return

    async def finish(self) -> FinalState:
        return await stop_world(self._guest, self._tree)

    async def run(self, request: str, environment: Self) -> NoReturn:
        launch, unanswered = self._launch(request), 0
        variables = _VARIABLES | launch.variables | {"HDSL_REQUEST": request}
        with closing(self._connect()) as connection:
            event = await self._wait(
                RunCommand(launch.command, variables, launch.home, serves=True)
            )
            while isinstance(event, HttpAsked):
                turns = self._episode.session.spent.turns
                try:
                    answer = await connection.answer(event)
                finally:
                    # A write is in the ledger before the agent may make it.
                    while self._record.effects:
                        await self._effect_log(self._record.effects.pop(0))
                self._episode.refuse_if_over()
                unanswered = unanswered + 1 if turns == self._episode.session.spent.turns else 0
                if unanswered > MOST_REQUESTS_PER_TURN:
                    reason = f"the agent made over {MOST_REQUESTS_PER_TURN} requests in one turn"
                    raise EpisodeOver(Ending(outcome="failed", reason=reason))
                event = await self._wait(answer)
        raise EpisodeOver(self._ending(event))

    def _launch(self, request: str) -> AgentLaunch:
        if self._agent.kind:
            return LAUNCHERS[self._agent.kind](request, self._episode.setup.context["workspace"])
        return AgentLaunch(self._agent.command)

    def _connect(self) -> AgentConnection:
        if self._agent.kind:
            return HookConnection(self._episode, self._bridge, self._record, self._agent.kind)
        return ProxyConnection(self._episode, self._bridge, self._record)

    async def _wait(self, message: Frame) -> Frame:
        limit, left = self._plan.sandbox.tool_time, self._episode.seconds_left
        started = time.monotonic()
        event = await self._guest.ask(message, limit if left is None else min(limit, left))
        self._episode.charge(time.monotonic() - started)
        if self._episode.seconds_left == 0:
            raise EpisodeOver(out_of_time(self._plan))
        return event

    def _ending(self, event: Frame) -> Ending:
        episode = self._episode
        if isinstance(event, Reply):
            help = (
                "install it on this machine, or in the image"
                if self._agent.kind
                else "a sandbox has only what the `sandbox` block lists"
            )
            raise InfrastructureError(f"cannot start the agent: {event.error}; {help}")
        if not isinstance(event, CommandExited):
            return lost("the agent", event, self._plan)
        if event.status:
            said = episode.mask.text((event.errors or event.output).strip()[-_SHOWN:])
            reason = f"the agent exited with status {event.status}: {said}"
            has_begun = any(isinstance(e, ModelReplied) for e in episode.session.events)
            if self._agent.kind and not has_begun:
                raise InfrastructureError(reason)
            return Ending(outcome="failed", reason=reason)
        proposed = (e for e in reversed(episode.session.events) if isinstance(e, AnswerProposed))
        latest = next(proposed, None)
        answer = event.output
        if self._agent.kind:  # What a coding agent prints is its console, and not its answer.
            answer = latest.text if latest else self._bridge.latest_text
        is_accepted = latest and not latest.rejected_by and latest.text.strip() == answer.strip()
        if not is_accepted and (objection := episode.judge_answer(answer.strip())):
            return Ending(outcome="failed", reason=objection)
        output = None if self._plan.output is None else read_output(answer)
        return Ending(outcome="done", answer=answer.strip(), output=output)
