"""The host's side of an episode's world: it dispatches calls that the gate has allowed."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from hdsl.core.errors import InfrastructureError
from hdsl.core.file_tree import Files
from hdsl.core.frames import (
    Ended,
    EndEpisode,
    Frame,
    GuestFailure,
    Invoke,
    Peer,
    ReadState,
    Reply,
    StartWorld,
)
from hdsl.core.json import Json, JsonObject, to_text
from hdsl.core.json_changes import JsonChange, with_changes
from hdsl.core.types import EffectRecord, EffectStatus
from hdsl.events import Called, Ending
from hdsl.gate.arguments import with_defaults
from hdsl.gate.masked_history import mask_of, masked_scope
from hdsl.gate.outcomes import out_of_time
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.history import History
from hdsl.lang.expr.scope import Scope
from hdsl.lang.expr.values import Unknown, Value, equal
from hdsl.lang.plan import Plan, Tool
from hdsl.lang.syntax.expressions import Name, walk
from hdsl.runtime.failures import lost
from hdsl.runtime.inputs import EffectLog, EpisodeInput, SharedStart
from hdsl.runtime.timer import Timer
from hdsl.sandbox.trees import FileTree, TreeChanges, as_stored, changes_of

HOUSEKEEPING_SECONDS = 60


def runs_for_real(plan: Plan, tool: Tool, *, confined: bool) -> bool:
    source = plan.sources[tool.source]
    if confined and (tool.external or (source.server and source.server.url)):
        return False
    return bool(source.code or source.server)


def live_sources(plan: Plan, *, confined: bool) -> set[str]:
    return {t.source for t in plan.tools.values() if runs_for_real(plan, t, confined=confined)}


async def start_world(
    peer: Peer, start: StartWorld, shared: SharedStart | None, seconds: float
) -> Frame:
    if not shared:
        return await peer.ask(start, seconds)
    if (reply := await peer.ask(shared.state, seconds)) != Reply():
        return reply
    return await peer.ask(replace(start, changes=shared.changes), seconds)


@dataclass(frozen=True)
class FinalState:
    """What an episode left, in the terms of `Trace`."""

    state: JsonObject | None = None
    changes: tuple[JsonChange, ...] | None = None
    files: Files = field(default_factory=dict)
    left: TreeChanges | None = None
    problem: str | None = None
    """Why its files could not be read."""


async def stop_world(peer: Peer, start: FileTree, *, is_shared: bool = False) -> FinalState:
    """Stops all that is left running. `start` is what its working folder began as."""
    reply = await peer.ask(EndEpisode(True), HOUSEKEEPING_SECONDS)
    if not isinstance(reply, Ended):
        return FinalState()
    left = changes_of(reply.changes)
    files = as_stored(start, left), left or None, reply.problem
    if is_shared:
        return FinalState(None, _as_changes(reply.state), *files)
    return FinalState(reply.state if isinstance(reply.state, dict) else None, None, *files)


class ToolEnvironment:
    """The `Environment` of Python functions and MCP servers, in a sandbox or not."""

    def __init__(
        self,
        peer: Peer,
        plan: Plan,
        setup: EpisodeInput,
        effect_log: EffectLog,
        start: FileTree,
        *,
        confined: bool,
    ) -> None:
        self._peer, self._plan, self._setup, self._effect_log = peer, plan, setup, effect_log
        self._start, self._confined = start, confined
        self._times_injected: Counter[int] = Counter()
        self._replayed: Counter[tuple[str, int]] = Counter()

    async def start(self) -> Ending | None:
        live = live_sources(self._plan, confined=self._confined)
        sources = [source for name, source in self._plan.sources.items() if name in live]
        code = tuple(source.code for source in sources if source.code)
        commands = {s.name: s.server.command for s in sources if s.server and self._confined}
        seconds = max(self._plan.sandbox.tool_time, HOUSEKEEPING_SECONDS)
        start = StartWorld(code, self._setup.state, commands)
        reply = await start_world(self._peer, start, self._setup.shared, seconds)
        if not isinstance(reply, Reply):
            return lost("loading the tools", reply, self._plan)
        if reply.error:
            names = ", ".join(source.file or source.name for source in sources)
            help = "; a sandbox has only what the `sandbox` block lists" if self._confined else ""
            raise InfrastructureError(f"cannot load {names}: {reply.error}{help}")
        return None

    async def finish(self) -> FinalState:
        return await stop_world(self._peer, self._start, is_shared=bool(self._setup.shared))

    async def record_effect(self, tool: Tool, args: JsonObject, fate: EffectStatus) -> None:
        if tool.writes and not self._setup.resume_log.playing:
            await self._effect_log(EffectRecord(tool.name, tool.effect, fate, args))

    async def call(
        self, tool: Tool, args: JsonObject, history: History, timer: Timer
    ) -> tuple[Called, Ending | None]:
        """The call's record, and how the episode ends if the call was cut off."""
        made = partial(Called, tool=tool.name, args=args, verdict="allowed")
        if tool.name not in self._plan.tools:  # Shadow mode lets it get this far.
            return made(error=f"there is no tool `{tool.name}`"), None
        reply: Frame | None = self._fault(tool, args)
        simulated = bool(reply) or not runs_for_real(self._plan, tool, confined=self._confined)
        await self.record_effect(tool, args, "simulated" if simulated else "dispatched")
        limit, left = self._plan.sandbox.tool_time, timer.left
        seconds = limit if left is None else min(limit, left)
        if reply is None and simulated:
            reply = self._replay(tool, args) or await self._simulate(tool, args, history)
        elif reply is None:
            reply = await self._peer.ask(Invoke(tool.source, tool.name, args), seconds)
        made = partial(made, simulated=simulated)
        if isinstance(reply, Reply):
            return made(result=reply.result, error=reply.error), None
        cut_by_budget = reply == GuestFailure("time") and seconds < limit
        ending = out_of_time(self._plan) if cut_by_budget else lost(tool.name, reply, self._plan)
        return made(error=ending.reason, certain=False), ending

    async def wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _fault(self, tool: Tool, args: JsonObject) -> Reply | None:
        for number, fault in enumerate(self._setup.faults):
            applies = all(name in args and equal(args[name], v) for name, v in fault.args.items())
            if fault.tool == tool.name and applies and self._times_injected[number] != fault.times:
                self._times_injected[number] += 1
                return Reply(error=fault.message) if fault.kind == "error" else Reply(fault.result)
        return None

    def _replay(self, tool: Tool, args: JsonObject) -> Reply | None:
        """A call that was recorded several times gets its results in order, and then the last."""
        recording = self._plan.sources[tool.source].recording
        judged = partial(with_defaults, schema=tool.parameters)
        own = ((n, call) for n, call in enumerate(recording) if call.tool == tool.name)
        same = [n for n, call in own if equal(judged(call.args), judged(args))]
        if not same:
            return None
        self._replayed[key := (tool.source, same[0])] += 1
        recorded = recording[same[min(self._replayed[key], len(same)) - 1]]
        return Reply(recorded.result, recorded.error)

    async def _simulate(self, tool: Tool, args: JsonObject, history: History) -> Reply:
        if not tool.simulate:
            cause = "cannot run here, and has no `simulate` or recorded result"
            return Reply(error=f"{tool.name} {cause}")
        state = await self._read_state() if Name("state") in walk(tool.simulate.expr) else None
        args = with_defaults(args, tool.parameters)
        names = {"tool": tool.name, "args": args, "state": state}
        with history.without_running_calls():  # It is one of them itself.
            value = _simulated(tool.simulate, Scope(history, names))
        return Reply(error=value.why) if isinstance(value, Unknown) else Reply(value)

    async def _read_state(self) -> Json:
        found = getattr(await self._peer.ask(ReadState(), HOUSEKEEPING_SECONDS), "result", None)
        if not (shared := self._setup.shared):
            return found
        return with_changes(json.loads(shared.state.text), _as_changes(found))


def _simulated(simulate: Formula, scope: Scope) -> Value:
    """Rules get the real value, unless it would tell the agent more than masked data does."""
    real = simulate.value(scope)
    if not (mask := mask_of(scope.history)):
        return real
    masked = simulate.value(masked_scope(scope))
    if isinstance(real, Unknown) or isinstance(masked, Unknown):
        return masked
    # The episode's own mask must not learn from a value that may be thrown away.
    trial = mask.copy()
    return real if to_text(trial.value(real)) == to_text(mask.value(masked)) else masked


def _as_changes(reply: Json) -> tuple[JsonChange, ...] | None:
    is_well_formed = isinstance(reply, list) and all(isinstance(each, dict) for each in reply)
    return tuple(reply) if is_well_formed else None
