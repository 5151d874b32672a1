"""An episode of someone else's agent, of which the gate sees only calls and what it is told."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hdsl.core.errors import InputError
from hdsl.core.frames import ToolResult
from hdsl.core.json import to_text
from hdsl.core.types import EffectRecord, ToolCall, ToolSpec
from hdsl.events import Approval, Dispatched, Note, Withdrawn
from hdsl.gate.arguments import as_dispatched, read_arguments
from hdsl.gate.decisions import ALLOW, Decision, past_limit
from hdsl.gate.permits import review
from hdsl.gate.policy import Policy
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.expr.functions import UNSETTLED
from hdsl.lang.plan import Plan, Rule
from hdsl.lang.syntax.expressions import Constant
from hdsl.runtime.callback_dispatch import cut_off
from hdsl.runtime.consulting import Reader
from hdsl.runtime.episode import EpisodeState
from hdsl.runtime.inputs import Approver, EpisodeInput
from hdsl.runtime.timer import StepTimer
from hdsl.runtime.tool_calls import Dispatcher, ToolCaller
from hdsl.store.entries import result_of

_TOO_EARLY = "too-early"


def external_policy(plan: Plan, *, shadow: bool = False) -> Policy:
    """It serves any number of episodes."""
    return Policy(replace(plan, rules=tuple(map(_without_samples, plan.rules))), shadow=shadow)


class ExternalEpisode(EpisodeState):
    """It takes one step at a time. Once it is over, each raises `EpisodeOver`."""

    def __init__(self, policy: Policy, setup: EpisodeInput) -> None:
        super().__init__(policy, setup)
        self.timer: StepTimer = StepTimer(None if policy.is_shadow else self.plan.budget.time)
        self._running: list[tuple[str, str]] = []

    @property
    def seconds_left(self) -> float | None:
        limit = None if self.policy.is_shadow else self.plan.budget.time
        return None if limit is None else max(0, limit - self.timer.spent)

    def charge(self, seconds: float) -> None:
        """For an agent that hdsl runs, whose time between steps counts too."""
        self.timer.spent += seconds

    def offered(self) -> list[ToolSpec]:
        with self.step():
            tools = self.policy.offered(self.session.next_turn())
        return [*(tool.spec for tool in tools), *filter(None, [self.review])]

    def hear(self, text: str, at: float | None = None) -> str:
        with self.step():
            return super().hear(text, self.history.now)

    def judge_answer(self, text: str) -> str | None:
        with self.step():
            return super().judge_answer(text)

    async def call(
        self,
        tool: str,
        arguments: str,
        dispatcher: Dispatcher,
        approver: Approver | None = None,
        reader: Reader | None = None,
    ) -> ToolResult:
        """Judges a call, has it run, and records it."""
        if self.review and tool == self.review.name:
            return self._review(self.review, arguments)
        self._running.append(running := (tool, arguments))
        try:
            with self.timer:
                caller = ToolCaller(self, dispatcher, approver, reader)
                return _numbered(await caller.call(tool, arguments))
        finally:
            self._running.remove(running)

    def check(self, id: str, call: ToolCall) -> Decision:
        """Judges a call that someone else will run. If it is allowed, it is under way as `id`."""
        with self.tracer.check(call.tool, id), self.step():
            decision = self.check_new_call(call, None)
            if decision.verdict in ("allow", "ask") and (early := self._too_early(call, decision)):
                return self.tracer.decided(early)
            return self.admit(id, call, decision, None)

    def answer_question(self, id: str, approval: Approval) -> Decision:
        """Judges a call again, once a person has answered the guards that asked about it."""
        with self.tracer.check(approval.tool, id), self.step():
            if id in self.session.dispatch_ids:
                raise InputError(f"the call to `{approval.tool}` was approved already")
            call, timed = ToolCall(approval.tool, approval.args), {"at": self.history.now}
            return self.check_again(id, call, None, approval.model_copy(update=timed))

    def report(self, id: str, **outcome: object) -> ToolResult:
        """How a checked call went, as fields of `Called`. It is recorded even after an ending."""
        with self.timer, self.atomic():
            call = self._under_way(id)
            with self.tracer.tool(call.tool, id, call.at), self.atomic():
                self.tracer.decided(ALLOW)
                return _numbered(self.settle(result_of(call, **outcome)))

    def withdraw(self, id: str) -> None:
        """For a checked call that surely did not run."""
        with self.timer, self.atomic():
            self.session.record(Withdrawn(dispatch=self._under_way(id).id))

    def leave(self) -> None:
        """Ends the episode if a write that this process runs has no result yet."""
        calls = (self.read_call(*running) for running in self._running)
        if write := next((call.tool for call in calls if self.tool_as_called(call).writes), None):
            with self.atomic():
                self.end(cut_off(write, {})[1])

    def check_new_call(self, call: ToolCall, subagent: str | None) -> Decision:
        self._advance()
        limit = self.plan.budget.time
        if limit is not None and self.timer.elapsed >= limit and not self.is_over:
            late = self.policy.enforced(past_limit("budget.time", limit, "s"), call.tool)
            if self.session.noted(late).ends_episode:
                return late
        return super().check_new_call(call, subagent)

    @contextmanager
    def step(self) -> Iterator[None]:
        """An atomic step at the present time."""
        with self.timer, self.atomic():
            self._advance()
            yield

    def _advance(self) -> None:
        self.session.advance(self.setup.present() or self.history.now)

    def _too_early(self, call: ToolCall, decision: Decision) -> Decision | None:
        """A write must not overtake a call whose result could make a rule abstain.

        It stands in for waiting its turn, so it is no verdict, and only a note is kept."""
        if self.policy.is_shadow or not self.tool_as_called(call).writes:
            return None
        abstaining = {rule.name for rule in self.plan.rules if rule.action == "abstain"}
        is_in_doubt = any(n.rule in abstaining and UNSETTLED in n.text for n in decision.notes)
        for earlier in self.session.under_way.values():
            is_recent = self.history.now - (earlier.at or 0) < self.plan.sandbox.tool_time
            if is_recent and (is_in_doubt or self.policy.judges_result_of(earlier.tool)):
                say = f"Call {call.tool} again once {earlier.tool} has returned."
                self.session.record(Note(rule=_TOO_EARLY, text=say))
                return Decision("deny", (_TOO_EARLY,), say)
        return None

    def _under_way(self, id: str) -> Dispatched:
        if id not in self.session.under_way:
            cause = "it was not allowed in this conversation, or its result is recorded already"
            raise InputError(f"the call `{id}` is not under way: {cause}")
        return self.session.under_way[id]

    def _review(self, spec: ToolSpec, arguments: str) -> ToolResult:
        args = read_arguments(arguments, spec.parameters)
        with self.step():
            self.refuse_if_over()
            try:
                result = ToolResult(review(self.session, **self.builtin_arguments(spec, args)))
            except ValueError as error:
                result = ToolResult(error=str(error))
            return self.record_builtin(spec.name, args, result)


def attempted_write(
    episode: ExternalEpisode, call: ToolCall, decision: Decision
) -> EffectRecord | None:
    """What the ledger is to have of a checked call, before anyone runs it."""
    is_known = call.tool in episode.plan.tools or decision.verdict == "allow"
    tool, is_decided = episode.tool_as_called(call), decision.verdict != "ask"
    if not (is_known and is_decided and tool.writes and isinstance(call.args, dict)):
        return None
    if decision.verdict != "allow":
        return EffectRecord(tool.name, tool.effect, "denied", call.args)
    return EffectRecord(tool.name, tool.effect, "dispatched", as_dispatched(call.args, tool))


def _without_samples(rule: Rule) -> Rule:
    """Nobody here can ask the model again, so a person stands in for its agreement."""
    if rule.moment != "sampled":
        return rule
    say = Formula(Constant(f"{rule.name} cannot sample this model, so the call needs approval."))
    return replace(rule, moment="before", action="ask", require=Formula(Constant(False)), say=say)


def _numbered(result: ToolResult) -> ToolResult:
    if result.observation is None:
        return result
    number = f"[observation {result.observation}]"
    if result.error is not None:
        return ToolResult(error=f"{number} {result.error}")
    return ToolResult(f"{number} {to_text(result.result)}")
