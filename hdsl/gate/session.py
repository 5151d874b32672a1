"""One conversation at the gate: events go in, and decisions come out.

Theory of operation
-------------------

A `Policy` holds a harness's rules and remembers nothing. A `GateSession` holds all that those rules
can see of one conversation: its history, its turn and its clock. Nothing else writes them. The
session does no I/O, so its caller runs the tools, asks the people and reads the wall clock.

There are two kinds of step:

- `check_*` judges something that has not happened yet. It changes nothing that a rule can see, so
  the caller may check a call, wait for a person, and check it again.
- `record` takes in an event that has happened, and returns what the gate says to it. Only a
  user's message, a tool's result and a model's usage can end an episode that way.

So a call is `check_new_call`, then `admit`, then the tool, then `record` of a `Called` event. If
the check says `ask`, the caller records the person's `Approval` and calls `check_call`. An approval
is for that one call and its retries.

A rule may ask for a read or for a model's answer. `needs` lists those, and a caller that can get
them records each as a `LookedUp` or a `Judgement` before it checks the call.

`admit` records an allowed call as `Dispatched`. From then on it has its place in the history and
counts against every limit, as a call that may have taken effect. So calls may overlap, and the
result may be recorded by another process, which has caught up by `restore`.

A final answer is judged by every `answer` check. The model's other words to the user, in a question
or an abstention, are judged only by what those checks ask of the words.

The state is a function of the recorded events. A replay is therefore `check` and `record` for each
event of a log, and agrees with the live gate, which made the same two steps. Anything that a
decision depends on must be an event, or this stops being true.

The turn is the number of the model's reply. Where the model's replies are not seen, each call and
each answer counts as one. A retry belongs to the turn of its first attempt, and a user's message
to the turn that it follows.

The clock moves only when an event has a time, or the caller gives one to `advance`. A result is
judged at the time of its call.

A decision to abstain or to stop does not lock the session. A live caller ends the episode there,
while a `test` block may go on to its next step.
"""

from collections.abc import Callable
from dataclasses import replace

from hdsl.core.json import Json, JsonObject
from hdsl.core.types import ToolCall
from hdsl.events import (
    AgentSpoke,
    Aided,
    AnswerProposed,
    Approval,
    Called,
    Dispatched,
    Event,
    Judgement,
    LookedUp,
    ModelReplied,
    Permitted,
    UserSpoke,
    Withdrawn,
    add_event,
)
from hdsl.gate.budget import Spending
from hdsl.gate.decisions import ALLOW, Decision
from hdsl.gate.effects import is_read_only
from hdsl.gate.masked_history import MaskingHistory
from hdsl.gate.policy import Policy
from hdsl.gate.results import interpreted
from hdsl.lang.expr.history import Consultation, History, PastCall
from hdsl.lang.expr.values import equal, structured

_NEUTRAL_WORDS = "I cannot do this."
_TIMED = Called | Dispatched | AnswerProposed


class GateSession:
    """The state machine around a policy, for one conversation."""

    def __init__(
        self,
        policy: Policy,
        now: float,
        context: JsonObject,
        on_event: Callable[[Event], None] | None = None,
    ) -> None:
        self.policy, self._on_event, tools = policy, on_event, policy.plan.tools.values()
        writes = [tool.name for tool in tools if tool.writes]
        trusted = {tool.name: tool.trusted for tool in tools if tool.trusted}
        given = now, context, writes, (tool.spec for tool in tools), trusted
        redactions = policy.plan.redactions
        self.history = MaskingHistory(*given, redactions) if redactions else History(*given)
        """For reading only."""
        self.events: list[Event] = []
        self.spent = Spending(policy.plan)
        self.under_way: dict[str, Dispatched] = {}
        self.dispatch_ids = set[str]()
        """Of every call that was dispatched, so that no approval is used twice."""
        self.latest_call: PastCall | None = None
        self.is_retrying = False
        """Whether the latest call failed, and may now be made again."""
        self._turns, self._is_timed = 0, False
        self._approvals: list[Approval] = []
        self.unanswered: str | None = None
        """An accepted answer that the user has not replied to."""

    def advance(self, now: float) -> None:
        """Moves the clock. Calls and answers are stamped with it, so that a replay follows."""
        self.history.now, self._is_timed = now, True

    @property
    def stamp(self) -> float | None:
        """The time that `record` would give to a call or an answer that has none."""
        return self.history.now if self._is_timed else None

    def next_turn(self) -> History:
        """The history as the coming turn sees it, for its prompts and its offer of tools."""
        self.history.turn = self._turns + 1
        return self.history

    def history_for(self, event: Event | None = None) -> History:
        """The history as it is when that event, or else the agent's next move, is judged."""
        self.history.now = getattr(event, "at", None) or self.history.now
        self.history.turn = self._turns + self._move_takes_a_turn
        return self.history

    def check(self, event: Event) -> Decision:
        """Whether the gate would have let a recorded event happen."""
        self.history_for(event)
        match event:
            case Called() | Dispatched():
                return self.check_call(event.tool, event.args, event.agent)
            case AnswerProposed(text=text, final=final):
                return self.check_answer(text) if final else self.check_words(text)
            case AgentSpoke(text=text) if text != self.unanswered:
                return self.check_words(text)
            case ModelReplied():
                return self.check_reply(as_turn=event.is_turn)
        return ALLOW

    def check_reply(self, *, as_turn: bool = True) -> Decision:
        """Whether the budget leaves room to ask the model again."""
        return self.policy.enforced(self.spent.before_reply(as_turn=as_turn) or ALLOW)

    def needs(self, call: ToolCall) -> list[ToolCall | str]:
        """The reads and the questions that the rules about a call come to, as things stand."""
        return self.policy.needs(self.history_for(), call)

    def check_new_call(self, tool: str, args: Json, subagent: str | None = None) -> Decision:
        """A live call starts unapproved, even if its twin was approved and has not finished."""
        self._forget_approvals(tool, args)
        return self.check_call(tool, args, subagent)

    def check_call(self, tool: str, args: Json, subagent: str | None = None) -> Decision:
        decision = self._check_call(tool, args, subagent)
        # Not even shadow mode can run a call whose arguments cannot be read.
        return self.policy.enforced(decision, tool) if isinstance(args, dict) else decision

    def _check_call(self, tool: str, args: Json, subagent: str | None) -> Decision:
        history = self.history_for()
        # Only hdsl's own agent is told when the work is done, and it always shows its replies.
        if self.spent.turns and (refusal := self.policy.out_of_role(history, tool, subagent)):
            return refusal
        decision = self.policy.before_call(history, tool, args)
        if decision.verdict != "ask":
            return decision
        answers = [approval for approval in self._approvals if _is_about(approval, tool, args)]
        if not all(answer.granted for answer in answers):
            return replace(decision, verdict="deny", say=f"{decision.say} It was not approved.")
        approved = {rule for answer in answers for rule in answer.guards or decision.rules}
        is_approved = approved.issuperset(decision.rules)
        return replace(decision, verdict="allow", rules=(), say="") if is_approved else decision

    def check_answer(self, text: str) -> Decision:
        return self.policy.enforced(self.policy.on_answer(self.history_for(), text))

    def check_words(self, text: str) -> Decision:
        return self.policy.enforced(self.policy.on_words(self.history_for(), text))

    def noted(self, decision: Decision) -> Decision:
        """Records what the rules could not work out, and what only shadow mode let pass."""
        for note in decision.notes:
            self.record(note)
        for objection in decision.shadowed:
            self.record(objection)
        return decision

    def answer(self, text: str) -> Decision:
        """Checks an answer, and records it."""
        decision = self.noted(self.check_answer(text))
        self.record(AnswerProposed(text=text, rejected_by=decision.rule))
        return decision

    def words(self, text: str) -> Decision:
        """Checks words that are no final answer, and records them if they are withheld."""
        if (decision := self.noted(self.check_words(text))).verdict != "allow":
            self.record(AnswerProposed(text=text, rejected_by=decision.rule, final=False))
        return decision

    def parting_words(self, text: str) -> str:
        """What the user is told when the model gives up, which no check can prevent."""
        return text if self.words(text).verdict == "allow" else _NEUTRAL_WORDS

    def admit(self, id: str, call: ToolCall, decision: Decision, subagent: str | None) -> None:
        """Records a call as under way or as denied. One that waits for an approval is neither."""
        if decision.verdict == "allow":
            made: JsonObject = {"tool": call.tool, "args": call.args, "agent": subagent}
            self.record(Dispatched(id=id, at=self.stamp, **made))
        elif decision.verdict != "ask":
            self.deny(call.tool, call.args, decision, subagent)

    def deny(self, tool: str, args: Json, decision: Decision, subagent: str | None = None) -> None:
        """Records a call that did not run."""
        why: JsonObject = {"rule": decision.rule, "error": decision.say}
        self.record(Called(tool=tool, args=args, verdict="denied", agent=subagent, **why))

    def record(self, event: Event) -> Decision:
        """A failed call that is marked `retried` stays so only if the gate would allow another."""
        if self._is_timed and isinstance(event, _TIMED) and event.at is None:
            event = event.model_copy(update={"at": self.history.now})
        if isinstance(event, Called):
            event = interpreted(self.policy.plan, event)
        self._add(event)
        if isinstance(event, Called) and self.is_retrying and not self._may_retry(event):
            self.is_retrying, event = False, event.updated(retried=False)
            self._forget_approvals(event.tool, event.args)
        decision = self._judge(event)
        add_event(self.events, event)
        if self._on_event:
            self._on_event(event)
        return self.noted(decision)

    def restore(self, event: Event) -> None:
        """Takes in an event that another session has recorded, and so has judged already."""
        self._add(event)
        add_event(self.events, event)

    def _judge(self, event: Event) -> Decision:
        match event:
            case UserSpoke():
                return self.policy.enforced(self.policy.on_message(self.history))
            case ModelReplied():
                return self.policy.enforced(self.spent.after_reply() or ALLOW)
            case Called() if self.latest_call and self._is_final(event):
                decision = self.policy.after_call(self.history, self.latest_call)
                return self.policy.enforced(decision, event.tool)
        return ALLOW

    def _add(self, event: Event) -> None:
        history = self.history
        match event:
            case Called():
                self._add_call(event)
            case Dispatched():
                self._start_call(event)
            case UserSpoke(text=text, at=at):
                history.now, history.turn = at or history.now, max(1, self._turns)
                history.add_message("user", text)
                self.unanswered = None
            case AgentSpoke(text=text) if text == self.unanswered:
                self.unanswered = None  # It joined the dialogue when it was accepted.
            case AgentSpoke(text=text):
                self._take_turn(event)
                history.add_message("assistant", text)
            case AnswerProposed(text=text, rejected_by=None):
                self._take_turn(event)
                history.add_message("assistant", text)
                self.unanswered = text
            case AnswerProposed() | Aided():
                self._take_turn(event)
            case ModelReplied(completion=completion):
                self.spent.charge(completion, as_turn=event.is_turn)
                history.turn = self._turns = self.spent.turns
            case Withdrawn(dispatch=id) if id in self.under_way:
                withdrawn = self.under_way[id]
                history.forget_consultations(self._as_judged(withdrawn.tool, withdrawn.args))
                self._settle(id)
                self._turns -= self._move_takes_a_turn
            case Permitted(tool=tool, args=args):
                history.permit(tool, self.policy.as_judged(tool, args))
            case LookedUp(tool=tool, args=args, result=result, error=error):
                read = ToolCall(event.read, event.read_args)
                answer = Consultation(structured(result), error)
                history.add_consultation(self._as_judged(tool, args), read, answer)
            case Judgement(tool=tool, args=args, text=question):
                history.add_consultation(
                    self._as_judged(tool, args), question, Consultation(event.answer)
                )
            case Approval(granted=granted, at=at):
                self._approvals.append(event)
                if granted and at:  # What was allowed when it asked may be too late now.
                    history.now = at

    def _start_call(self, call: Dispatched) -> None:
        self._take_turn(call)
        self.under_way[call.id], self.is_retrying = call, False
        self.dispatch_ids.add(call.id)
        if call.tool in self.policy.plan.tools:
            judged = self.policy.as_judged(call.tool, call.args)
            self.history.start_call(call.id, call.tool, judged, read_only=self._is_read_only(call))

    def _add_call(self, called: Called) -> None:
        tool, args, index = called.tool, called.args, None
        if called.dispatch in self.under_way:
            self.history.now = self.under_way[called.dispatch].at or self.history.now
            index, self.history.turn = self._settle(called.dispatch), self._turns
        else:
            self._take_turn(called)
        has_run = self._ran(called)
        self.is_retrying = called.retried and has_run
        if has_run:
            made = tool, self.policy.as_judged(tool, args), called.result, called.error
            self.latest_call = self.history.add_call(
                *made, certain=called.certain, index=index, read_only=self._is_read_only(called)
            )
        if not self.is_retrying:
            self._forget_approvals(tool, args)
            if self.policy.consults and isinstance(args, dict):
                self.history.forget_consultations(self._as_judged(tool, args))

    def _as_judged(self, tool: str, args: JsonObject) -> ToolCall:
        return ToolCall(tool, self.policy.as_judged(tool, args))

    def _settle(self, id: str) -> int | None:
        """Gives the place that the call had in the history."""
        del self.under_way[id]
        return self.history.drop_call(id) if id in self.history.running else None

    def _ran(self, called: Called) -> bool:
        is_known = called.tool in self.policy.plan.tools and isinstance(called.args, dict)
        return called.verdict == "allowed" and is_known

    def _is_final(self, called: Called) -> bool:
        """Whether it has a result that stands."""
        return called.certain and not called.retried and self._ran(called)

    def _is_read_only(self, call: Called | Dispatched) -> bool:
        return is_read_only(self.policy.plan.tools[call.tool], call.args, self.history.context)

    def _may_retry(self, called: Called) -> bool:
        return self.check_call(called.tool, called.args, called.agent).verdict == "allow"

    def _forget_approvals(self, tool: str, args: Json) -> None:
        if self._approvals:
            self._approvals = [a for a in self._approvals if not _is_about(a, tool, args)]

    @property
    def _move_takes_a_turn(self) -> bool:
        return not (self.spent.turns or self.is_retrying)

    def _take_turn(self, event: Event) -> None:
        self._turns = self.history_for(event).turn


def _is_about(approval: Approval, tool: str, args: Json) -> bool:
    return approval.tool == tool and equal(approval.args, args)
