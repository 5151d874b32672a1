"""One call's world, where the tool is a function that another framework owns."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from hdsl.events import Called, Ending
from hdsl.expr.history import History
from hdsl.plan import Tool
from hdsl.runtime.clock import Clock
from hdsl.runtime.world import EffectLedger
from hdsl.store.runs import Attempted, Fate
from hdsl.wire.data import JsonObject
from hdsl.wire.functions import as_json, describe

Function = Callable[[JsonObject], Awaitable[Any]]


class LentTool:
    def __init__(
        self, function: Function, ledger: EffectLedger, sleep: Callable[[float], Awaitable[None]]
    ) -> None:
        self._function, self._ledger, self._sleep = function, ledger, sleep
        self.result: Any = None
        self.failure: Exception | None = None
        self.interruption: BaseException | None = None
        """Held back until the call is on record, and then the caller's to raise."""

    async def enter(self, tool: Tool, args: JsonObject, fate: Fate) -> None:
        if tool.writes:
            await self._ledger(Attempted(tool.name, tool.effect, fate, args))

    async def call(
        self, tool: Tool, args: JsonObject, history: History, clock: Clock
    ) -> tuple[Called, Ending | None]:
        await self.enter(tool, args, "dispatched")
        made, self.failure = partial(Called, tool=tool.name, args=args, verdict="allowed"), None
        try:
            self.result = await self._function(args)
        except Exception as error:
            self.failure = error
            return made(error=describe(error)), None
        except BaseException as error:
            self.interruption = error
            ending = Ending(outcome="failed", reason=f"{tool.name} was cut off")
            return made(error=ending.reason, certain=False), ending
        return made(result=as_json(self.result)), None

    async def wait(self, seconds: float) -> None:
        await self._sleep(seconds)
