"""What the host knows of one episode. Its agent and every subagent share it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NoReturn

from hdsl.core.frames import ToolResult
from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolCall, ToolSpec
from hdsl.events import AgentSpoke, Aided, Approval, Called, Dispatched, Ending, Event, UserSpoke
from hdsl.gate.arguments import read_arguments
from hdsl.gate.decisions import ALLOW, Decision
from hdsl.gate.effects import as_called
from hdsl.gate.masked_history import mask_of, masked_history
from hdsl.gate.outcomes import EpisodeOver, decision_of, ending_of, enforce
from hdsl.gate.policy import Policy
from hdsl.gate.redaction import Mask
from hdsl.gate.results import interpreted
from hdsl.gate.session import GateSession
from hdsl.lang.expr.history import History
from hdsl.lang.plan import Tool
from hdsl.runtime.inputs import EpisodeInput, Journal
from hdsl.runtime.telemetry import EpisodeTracer
from hdsl.runtime.timer import Timer
from hdsl.store.entries import RequestEnded, ending_after

if TYPE_CHECKING:
    from hdsl.memory.working import WorkingMemory

_HALTING = ("abstained", "stopped", "failed")


class _LockedStep:
    """Holds the lock, and records an ending that is raised before it lets go."""

    def __init__(self, lock: threading.RLock, end: Callable[[Ending], None]) -> None:
        self._lock, self._end = lock, end

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if isinstance(error, EpisodeOver):
                self._end(error.ending)
        finally:
            self._lock.release()


class EpisodeState:
    """A gate session, with what carrying its decisions out takes: a timer, a mask and a memory.

    Threads may share it, and processes may share its journal. So whatever judges and then records
    does both inside `atomic`, and waits for nothing there."""

    def __init__(self, policy: Policy, setup: EpisodeInput) -> None:
        self.plan, self.setup, self.policy = policy.plan, setup, policy
        self.session = GateSession(policy, setup.now, setup.context, self._pass_on)
        self.history, self.timer = self.session.history, Timer(self.plan.budget.time)
        self.review = next((a.spec for a in self.plan.aids.values() if a.kind == "review"), None)
        self.ending: Ending | None = None
        """That of the work on the user's latest message."""
        self.tracer = EpisodeTracer(self.plan.name, setup, partial(mask_of, self.history))
        self._lock, self._is_in_step = threading.RLock(), False
        self._step = _LockedStep(self._lock, self.end)
        self._restored_calls = set[str]()

    def atomic(self) -> AbstractContextManager[None]:
        """Catches up with other workers, and keeps them out until what it recorded is stored."""
        journal = self.setup.journal
        return self._in_journal(journal) if journal and journal.is_shared else self._step

    @contextmanager
    def _in_journal(self, journal: Journal) -> Iterator[None]:
        with self._lock:
            was_in_step, self._is_in_step = self._is_in_step, True
            try:
                with nullcontext(()) if was_in_step else journal.transaction() as unread:
                    for entry in unread:
                        self._restore(entry)
                    self.timer.reach(journal.seconds)
                    with self._step:
                        yield
            finally:
                self._is_in_step = was_in_step

    @property
    def is_over(self) -> bool:
        """Whether it has ended in a way that allows no further call or answer."""
        return self.ending is not None and self.ending.outcome in _HALTING

    @property
    def may_hear(self) -> bool:
        """Whether the user's next message would be taken in."""
        has_abstained = self.ending is not None and self.ending.outcome == "abstained"
        return not self.is_over or (has_abstained and self.plan.abstains_per_request)

    @property
    def others_calls(self) -> list[Dispatched]:
        """Those under way that another worker allowed."""
        return [call for id, call in self.session.under_way.items() if id in self._restored_calls]

    def refuse_if_over(self) -> None:
        if self.ending and self.is_over:
            raise EpisodeOver(self.ending)

    def end(self, ending: Ending) -> None:
        """Call it inside `atomic`. The first ending that halts the episode stands."""
        if not self.is_over:
            self.ending = ending
            self.tracer.ended(ending)
            if self.setup.journal:
                self.setup.journal.add(RequestEnded(ending=ending), self.timer.elapsed)

    @property
    def mask(self) -> Mask:
        return mask_of(self.history)

    @property
    def masked_history(self) -> History:
        """For everything that a harness computes for the agent to read."""
        return masked_history(self.history)

    @cached_property
    def memory(self) -> "WorkingMemory":
        """Only hdsl's own agent has one."""
        from hdsl.memory.working import WorkingMemory

        return WorkingMemory(self.plan.memory, self.setup.experience)

    def hear(self, text: str, at: float | None = None) -> str:
        """Takes in a message from the user, and gives it as an agent may see it."""
        with self.tracer.step("hdsl.message"), self.atomic():
            if not self.may_hear:
                self.refuse_if_over()
            said = self.ending.answer if self.ending and self.is_over else self.session.unanswered
            if said is not None:
                self.session.record(AgentSpoke(text=said))
            enforce(self.session.record(UserSpoke(text=text, at=at)))
            self.tracer.decided(ALLOW)
            return self.mask.text(text)

    async def reply_to(self, text: str) -> UserSpoke | None:
        """What the user says to it, if there is one and they go on. Nothing is recorded."""
        setup = self.setup
        if setup.resume_log.playing:
            has_reply = setup.resume_log.has_next(UserSpoke)
            return setup.resume_log.take(UserSpoke) if has_reply else None
        if not setup.callbacks.user:
            return None
        with self.timer.paused():
            said = await setup.callbacks.user.reply([*self.masked_history.messages], text)
        return None if said is None else UserSpoke(text=said, at=setup.present())

    def judge_answer(self, text: str) -> str | None:
        """What the agent is told, if it may not give this answer."""
        with self.tracer.step("hdsl.answer"), self.atomic():
            self.refuse_if_over()
            decision = self.tracer.decided(self.session.answer(text))
        if decision.verdict == "allow":
            return None
        return f"Your answer was not accepted. {decision.say}"

    def tool(self, name: str) -> Tool:
        """One that the harness does not declare counts as a write. Only shadow mode runs it."""
        if tool := self.plan.tools.get(name):
            return tool
        return Tool(name=name, source="", description="", parameters={}, effect="write")

    def tool_as_called(self, call: ToolCall | Called) -> Tool:
        """With the effect that this call has."""
        return as_called(self.tool(call.tool), call.args, self.history.context)

    def read_call(self, name: str, arguments: str) -> ToolCall:
        return ToolCall(name, read_arguments(arguments, self.tool(name).parameters))

    def check_new_call(self, call: ToolCall, subagent: str | None) -> Decision:
        if self.ending and self.is_over:
            return decision_of(self.ending)
        return self.session.noted(self.session.check_new_call(call.tool, call.args, subagent))

    def admit(self, id: str, call: ToolCall, decision: Decision, subagent: str | None) -> Decision:
        """Carries a decision out, in the same `atomic` step as the check that gave it."""
        if decision.rules or not self.is_over:
            self.session.admit(id, call, decision, subagent)
        if self.is_over or not decision.ends_episode:  # Otherwise `end` tells of it.
            self.tracer.decided(decision)
        if decision.ends_episode:
            self.end(ending_of(decision))
        return decision

    def check_again(
        self, id: str, call: ToolCall, subagent: str | None, approval: Approval | None = None
    ) -> Decision:
        """Judges and admits a call that has waited: for a person, for samples or for a retry."""
        with self.atomic():
            if self.ending and self.is_over:
                return self.admit(id, call, decision_of(self.ending), subagent)
            if approval:
                self.session.record(approval)
            decision = self.session.check_call(call.tool, call.args, subagent)
            return self.admit(id, call, decision, subagent)

    def denial(self, decision: Decision) -> ToolResult:
        told = f"the call was denied by {', '.join(decision.rules)}. {decision.say}"
        with self._lock:
            return ToolResult(error=self.mask.authored(told))

    def settle(self, given: Called, ending: Ending | None = None) -> ToolResult:
        """Records a result inside `atomic`, and gives it as an agent may see it.

        `ending` is for a call that was cut off."""
        decision = self.session.record(called := interpreted(self.plan, given))
        if ending:
            self.cut_short(ending)
        enforce(decision)
        result, error = called.result if called.error else given.result, called.error
        if self.plan.redactions:  # A mask finds fields in data, and would miss them in YAML text.
            result, error = self.mask.value(called.result), error and self.mask.text(error)
        latest = self.review and called.tool in self.plan.tools and self.session.latest_call
        wrote = self.tool_as_called(called).writes
        return ToolResult(result, error, wrote, observation=latest.index if latest else None)

    def cut_short(self, ending: Ending) -> NoReturn:
        reason = ending.reason and self.mask.text(ending.reason)  # A crash may quote.
        raise EpisodeOver(ending.model_copy(update={"reason": reason}))

    def builtin_arguments(self, tool: ToolSpec, args: Json) -> JsonObject:
        """Those that a built-in tool declares. Raises `ValueError` if they do not fit."""
        if problem := self.policy.argument_error(tool.name, args):
            raise ValueError(f"Invalid arguments: {self.mask.quoting(args, problem)}")
        return {key: args[key] for key in tool.parameters["properties"] if key in args}

    def record_builtin(self, name: str, args: Json, given: ToolResult) -> ToolResult:
        """Records a call to a built-in tool, and gives its result as an agent may see it."""
        result, error = given.result, given.error
        self.session.record(Aided(tool=name, args=args, result=result, error=error))
        mask, aid = self.mask, self.plan.aids.get(name)
        is_authored = aid and aid.kind in ("load_skill", "track") and isinstance(result, str)
        result = mask.authored(result) if is_authored else mask.value(result)
        return replace(given, result=result, error=error and mask.text(error))

    def _restore(self, entry: Event | RequestEnded) -> None:
        self.ending = ending_after(self.ending, entry)
        if isinstance(entry, Dispatched):
            self._restored_calls.add(entry.id)
        if not isinstance(entry, RequestEnded):
            self.session.restore(entry)

    def _pass_on(self, event: Event) -> None:
        setup, self.ending = self.setup, ending_after(self.ending, event)
        if setup.journal:
            setup.journal.add(event, self.timer.elapsed)
        self.tracer.notice(event)
        kind, callbacks = event.type, setup.callbacks
        listener = callbacks.on_dispatch if kind == "dispatch" else callbacks.on_event
        if listener and kind != "withdrawal" and not setup.resume_log.playing:
            listener(self.session.events[-1])
