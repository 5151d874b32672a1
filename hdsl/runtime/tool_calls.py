"""Carries out what the gate decides about a call to one of the user's tools."""

import math
import os
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from hdsl.core.frames import ToolResult
from hdsl.core.json import JsonObject
from hdsl.core.python.to_json import as_json
from hdsl.core.types import EffectStatus, ToolCall
from hdsl.events import Approval, Called, Ending, Withdrawn
from hdsl.gate.arguments import as_dispatched
from hdsl.gate.decisions import Decision
from hdsl.gate.outcomes import EpisodeOver
from hdsl.gate.results import interpreted
from hdsl.lang.expr.history import History
from hdsl.lang.plan import Rule, Tool
from hdsl.runtime.consulting import Consultant, Judge, Reader
from hdsl.runtime.episode import EpisodeState
from hdsl.runtime.inputs import Approver, Question
from hdsl.runtime.timer import Timer

PATIENCE = 5
"""Seconds from the start of another worker's call for which this one waits. It may have died."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
"""Each look at the journal takes the store's write lock, which the awaited worker needs too."""


class NotRunError(Exception):
    """A dispatcher raises it around a framework's exception, if the call did not start."""


class Dispatcher(Protocol):
    """What runs the calls that are allowed."""

    async def record_effect(self, tool: Tool, args: JsonObject, fate: EffectStatus) -> None:
        """Stores an attempt at a write."""

    async def call(
        self, tool: Tool, args: JsonObject, history: History, timer: Timer
    ) -> tuple[Called, Ending | None]:
        """The call's record, and how the episode ends if the call was cut off."""

    async def wait(self, seconds: float) -> None:
        """Before a retry, or for another worker."""


class RuleModel(NamedTuple):
    """What rules can ask of the agent's model."""

    agreement: Callable[[Rule], Awaitable[float]]
    """Asks it again, as a `confidence` rule says, and gives the share that agree."""
    judge: Judge


def new_call_id() -> str:
    return os.urandom(8).hex()


class ToolCaller:
    """Takes each call through the gate: checks it, seeks approval, runs it, and records it."""

    def __init__(
        self,
        episode: EpisodeState,
        dispatcher: Dispatcher,
        approver: Approver | None = None,
        reader: Reader | None = None,
    ) -> None:
        """`approver` is asked in place of the episode's own.

        `reader` makes the gate's own reads, if the dispatcher is for one tool alone."""
        self._episode, self._session, self._dispatcher = episode, episode.session, dispatcher
        self._approver = approver or episode.setup.callbacks.approver
        self._consultant = Consultant(episode, reader or self._read)

    async def call(
        self, name: str, arguments: str, subagent: str | None = None, model: RuleModel | None = None
    ) -> ToolResult:
        """The result as the agent may see it. Raises `EpisodeOver`."""
        with self._episode.tracer.tool(name, id := new_call_id()):
            return await self._call(id, self._episode.read_call(name, arguments), subagent, model)

    async def _call(
        self, id: str, call: ToolCall, subagent: str | None, model: RuleModel | None
    ) -> ToolResult:
        episode, name = self._episode, call.tool
        decision = await self._admit(id, call, subagent, model)
        if decision.verdict == "allow":
            return await self._dispatch(id, call, subagent)
        if name in episode.plan.tools and isinstance(call.args, dict):
            await self._dispatcher.record_effect(episode.tool_as_called(call), call.args, "denied")
        episode.refuse_if_over()
        if decision.verdict == "ask":
            with episode.atomic():
                self._session.deny(name, call.args, decision, subagent)
            raise EpisodeOver(Ending(outcome="waiting", reason=decision.say, rule=decision.rule))
        return episode.denial(decision)

    async def _admit(
        self, id: str, call: ToolCall, subagent: str | None, model: RuleModel | None
    ) -> Decision:
        """The last check and its record are one step, so that no other call comes between."""
        episode, session, policy = self._episode, self._session, self._session.policy
        pause = _SHORTEST_PAUSE
        await self._consultant.prepare(call, model.judge if model else None)
        while True:
            with episode.atomic():
                if not (session.under_way and self._must_wait()):
                    decision = episode.check_new_call(call, subagent)
                    may_run = decision.verdict in ("allow", "ask")
                    sampled = policy.needs_samples(session.history, call) if may_run else []
                    if not sampled and decision.verdict != "ask":
                        return episode.admit(id, call, decision, subagent)
                    if decision.verdict == "ask":
                        episode.tracer.decided(decision)
                    break
            with episode.timer.paused():
                await self._dispatcher.wait(pause)
            await self._consultant.prepare(call, None)  # The other's call may change what was read.
            pause = min(2 * pause, _LONGEST_PAUSE)
        for rule in sampled:
            agreement = await model.agreement(rule) if model else 0
            with episode.atomic():
                doubt = session.noted(policy.on_samples(session.history, rule, call, agreement))
                if doubt.verdict != "allow":
                    return episode.admit(id, call, doubt, subagent)
        if decision.verdict == "allow":
            return episode.check_again(id, call, subagent)
        while decision.verdict == "ask" and (approval := await self._approval(call, decision)):
            if approval.granted and policy.consults:  # What was read before the wait may be stale.
                with episode.atomic():
                    session.record(approval)
                await self._consultant.prepare(call, None)
                decision = episode.check_again(id, call, subagent)
            else:
                decision = episode.check_again(id, call, subagent, approval)
        return decision

    async def _read(self, tool: Tool, args: JsonObject) -> Called:
        episode = self._episode
        called, ending = await self._dispatcher.call(tool, args, episode.history, episode.timer)
        if ending:
            with episode.atomic():
                episode.cut_short(ending)
        return called

    def _must_wait(self) -> bool:
        """Rules can say more of a call that has its result than of one that may take effect."""
        others = self._episode.others_calls
        return any(0 <= time.time() - (call.at or 0) < PATIENCE for call in others)

    async def _approval(self, call: ToolCall, asked: Decision) -> Approval | None:
        """None if there is nobody to ask."""
        timer, setup = self._episode.timer, self._episode.setup
        if recorded := setup.resume_log.take(Approval, call):
            if not setup.resume_log.playing:
                timer.reach(setup.resume_log.seconds)
            return recorded.model_copy(update={"guards": recorded.guards or asked.rules})
        if not self._approver:
            return None
        args = as_json(self._session.policy.as_judged(call.tool, call.args))  # Theirs to change.
        question = Question(call.tool, args, asked.rules, asked.say)
        with timer.paused():
            granted = await self._approver(question)
        return Approval(**vars(call), granted=granted, at=setup.present(), guards=asked.rules)

    async def _dispatch(self, id: str, call: ToolCall, subagent: str | None) -> ToolResult:
        """With its retries. A call that was cut off is never made again."""
        episode, tool = self._episode, self._episode.tool_as_called(call)
        for attempt in range(tool.retries + 1):
            given, ending = await self._attempt(id, tool, call)
            called = interpreted(episode.plan, given)
            again = called.certain and not called.succeeded and attempt < tool.retries
            known = {"args": call.args, "retried": again, "agent": subagent, "dispatch": id}
            with episode.atomic():
                known["at"] = given.at or self._session.stamp
                result = episode.settle(given.updated(**known), ending)
                if not self._session.is_retrying:
                    break
            left = math.inf if episode.timer.left is None else episode.timer.left
            await self._dispatcher.wait(min(tool.backoff * 2**attempt, left))
            await self._consultant.prepare(call, None)
            decision = episode.check_again(id := new_call_id(), call, subagent)
            episode.refuse_if_over()
            if decision.verdict != "allow":  # Another worker has used up what was left.
                break
        return result

    async def _attempt(self, id: str, tool: Tool, call: ToolCall) -> tuple[Called, Ending | None]:
        episode, setup = self._episode, self._episode.setup
        if recorded := setup.resume_log.take(Called, call):
            return recorded, None
        try:
            if wait := setup.callbacks.before_dispatch:
                await self._let_listener_catch_up(wait)
            args = as_dispatched(call.args, tool)
            return await self._dispatcher.call(tool, args, episode.history, episode.timer)
        except NotRunError as error:
            with episode.atomic():
                self._session.record(Withdrawn(dispatch=id))
            raise error.args[0] from None

    async def _let_listener_catch_up(self, wait: Callable[[], Awaitable[None]]) -> None:
        try:
            with self._episode.timer.paused():
                await wait()
        except BaseException as left:
            raise NotRunError(left) from None
