"""The host's side of an episode's world: it dispatches calls that the gate has allowed."""

from collections import Counter
from collections.abc import Callable

from hdsl.diagnostics import InfrastructureError
from hdsl.events import Called, Ending
from hdsl.expr.history import History
from hdsl.expr.scope import Scope
from hdsl.expr.values import Unknown, equal
from hdsl.plan import Plan, Tool
from hdsl.runtime.clock import Clock
from hdsl.runtime.endings import lost, out_of_time
from hdsl.runtime.scene import Scene
from hdsl.wire.data import JsonObject
from hdsl.wire.messages import Invoke, Lost, Message, Output, Peer, ReadState, StartWorld

EffectLedger = Callable[[Tool, JsonObject, bool], None]
"""Told of each write, and whether it is simulated, before it is dispatched."""

_HOUSEKEEPING_SECONDS = 60


class World:
    def __init__(
        self, peer: Peer, plan: Plan, scene: Scene, ledger: EffectLedger, *, confined: bool
    ) -> None:
        self._peer, self._plan, self._scene, self._ledger = peer, plan, scene, ledger
        self._confined = confined
        self._struck: Counter[int] = Counter()
        self._gone = False

    async def start(self) -> Ending | None:
        sources = tuple(source.code for source in self._plan.sources.values() if source.code)
        seconds = max(self._plan.sandbox.tool_time, _HOUSEKEEPING_SECONDS)
        reply = await self._ask(StartWorld(sources, self._scene.state), seconds)
        if not isinstance(reply, Output):
            return lost("loading the tools", reply, self._plan)
        if reply.error:
            files = ", ".join(
                str(source.file) for source in self._plan.sources.values() if source.code
            )
            where = " in the sandbox, which has only the standard library" * self._confined
            raise InfrastructureError(f"cannot load {files}{where}: {reply.error}")
        return None

    async def state(self) -> JsonObject | None:
        reply = None if self._gone else await self._ask(ReadState(), _HOUSEKEEPING_SECONDS)
        return (
            reply.result if isinstance(reply, Output) and isinstance(reply.result, dict) else None
        )

    async def call(
        self, tool: Tool, args: JsonObject, history: History, clock: Clock
    ) -> tuple[Called, Ending | None]:
        """The call's record, and how the episode ends if the call was cut off."""
        reply: Message | None = self._fault(tool, args)
        source = self._plan.sources[tool.source]
        cannot_run = (
            (tool.external or not source.code)
            if self._confined
            else not (source.code or source.server)
        )
        simulated = cannot_run or reply is not None
        if tool.writes:
            self._ledger(tool, args, simulated)
        limit, left = self._plan.sandbox.tool_time, clock.left
        seconds = limit if left is None else min(limit, left)
        if reply is None and simulated:
            reply = await self._simulate(tool, args, history)
        elif reply is None:
            reply = await self._ask(Invoke(tool.source, tool.name, args), seconds)
        record = Called(tool=tool.name, args=args, verdict="allowed", simulated=simulated)
        if isinstance(reply, Output):
            return record.model_copy(update={"result": reply.result, "error": reply.error}), None
        cut_by_budget = reply == Lost("time") and seconds < limit
        ending = out_of_time(self._plan) if cut_by_budget else lost(tool.name, reply, self._plan)
        return record.model_copy(update={"error": ending.reason, "certain": False}), ending

    async def _ask(self, message: Message, seconds: float) -> Message:
        self._gone = True  # Until it answers.
        reply = await self._peer.ask(message, seconds)
        self._gone = not isinstance(reply, Output)
        return reply

    def _fault(self, tool: Tool, args: JsonObject) -> Output | None:
        for number, fault in enumerate(self._scene.faults):
            applies = all(name in args and equal(args[name], v) for name, v in fault.args.items())
            if fault.tool == tool.name and applies and self._struck[number] != fault.times:
                self._struck[number] += 1
                return (
                    Output(error=fault.message) if fault.kind == "error" else Output(fault.result)
                )
        return None

    async def _simulate(self, tool: Tool, args: JsonObject, history: History) -> Output:
        if not tool.simulate:
            return Output(error=f"{tool.name} cannot run here, and has no `simulate`")
        names = {"tool": tool.name, "args": args, "state": await self.state()}
        value = tool.simulate.value(Scope(history, names))
        return Output(error=value.why) if isinstance(value, Unknown) else Output(value)
