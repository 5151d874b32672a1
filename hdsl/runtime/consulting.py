"""Gets what rules need before they judge a call: the results of reads, and a model's answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from hdsl.core.json import JsonObject
from hdsl.core.types import ToolCall
from hdsl.events import Called, Judgement, LookedUp
from hdsl.gate.arguments import as_dispatched
from hdsl.gate.decisions import past_limit
from hdsl.gate.outcomes import enforce
from hdsl.gate.results import interpreted
from hdsl.lang.plan import Tool
from hdsl.runtime.episode import EpisodeState

Reader = Callable[[Tool, JsonObject], Awaitable[Called | None]]
"""Runs a read for the gate. It gives None for a tool that it cannot run."""
Judge = Callable[[str, ToolCall], Awaitable[bool | None]]
"""Puts a question about a call to a model."""

MOST_NEEDS = 64


@dataclass
class Consultant:
    """One need at a time, since a rule may turn out not to need the next."""

    episode: EpisodeState
    read: Reader

    async def prepare(self, call: ToolCall, judge: Judge | None) -> None:
        episode, met = self.episode, list[ToolCall | str]()
        while episode.policy.consults:
            with episode.atomic():
                needs = [] if episode.is_over else episode.session.needs(call)
                if (need := next((each for each in needs if each not in met), None)) is None:
                    return
                if len(met) == MOST_NEEDS:
                    enforce(episode.policy.enforced(past_limit("lookups", MOST_NEEDS), call.tool))
                    return
            met.append(need)
            if isinstance(need, ToolCall):
                await self._look_up(need, call)
            elif judge:
                self._record(Judgement(**vars(call), text=need, answer=await judge(need, call)))

    async def _look_up(self, read: ToolCall, call: ToolCall) -> None:
        made = partial(LookedUp, **vars(call), read=read.tool, read_args=read.args)
        episode, resumed = self.episode, self.episode.setup.resume_log
        if resumed.playing:
            self._record(resumed.take(LookedUp) if resumed.has_next(LookedUp) else None)
        elif (tool := episode.tool_as_called(read)).writes:
            return
        elif problem := episode.policy.argument_error(read.tool, read.args):
            self._record(made(error=problem))
        elif given := await self.read(tool, as_dispatched(read.args, tool)):
            called = interpreted(episode.plan, given)
            self._record(made(result=called.result, error=called.error))

    def _record(self, event: LookedUp | Judgement | None) -> None:
        if event:
            with self.episode.atomic():
                self.episode.session.record(event)
