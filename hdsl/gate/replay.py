"""Judges a recorded episode by another policy, with no model and no tool."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hdsl.core.json import JsonObject
from hdsl.core.types import ToolCall
from hdsl.events import AgentSpoke, AnswerProposed, Called, Dispatched, Event, Trace, UserSpoke
from hdsl.gate.decisions import ALLOW, Decision
from hdsl.gate.policy import Policy
from hdsl.gate.session import GateSession
from hdsl.lang.expr.history import History
from hdsl.lang.plan import Plan


@dataclass(frozen=True)
class Log:
    """One recorded episode of any agent, with what is known of how it went."""

    id: str
    group: str
    """Shared by episodes that are not independent."""
    events: Sequence[Event]
    now: float
    context: JsonObject = field(default_factory=dict)
    passed: bool | None = None
    labels: Mapping[int, bool] = field(default_factory=dict)
    """Whether each labelled call is good, by its number."""
    unread: Mapping[str, int] = field(default_factory=dict)
    """How many parts of each kind its reader did not understand."""
    agent: str | None = None
    """The coding agent whose tools it has."""
    workspace: str | None = None


@dataclass(frozen=True)
class Judged:
    """An event, with the gate's decisions before it happened and once it had."""

    event: Event
    place: int
    call: int | None
    """Its number, if it is a call."""
    before: Decision
    after: Decision
    ended: Decision | None
    """The decision that would have ended the episode before it got here."""


def judge(policy: Policy, log: Log | Trace) -> Iterator[Judged]:
    """On the history as recorded, whatever this policy would have made of the earlier calls.

    A call is judged where it was dispatched, and its verdict is given with its result."""
    session, calls = GateSession(policy, log.now, log.context), 0
    ended: Decision | None = None
    dispatched: dict[str | None, tuple[Decision, Decision | None]] = {}
    for place, event in enumerate(log.events):
        may_go_on = isinstance(event, UserSpoke) and policy.plan.abstains_per_request
        if may_go_on and ended and ended.verdict == "abstain":
            ended = None
        if isinstance(event, Called) and event.dispatch in dispatched:
            before, ended_before = dispatched.pop(event.dispatch)
        else:
            before, ended_before = session.check(event), ended
            ended = ended or (before if before.ends_episode else None)
        if isinstance(event, Dispatched):
            dispatched[event.id], before = (before, ended_before), ALLOW
        number, after = calls if isinstance(event, Called) else None, session.record(event)
        yield Judged(event, place, number, before, after, ended_before)
        ended = ended or (after if after.ends_episode else None)
        calls += number is not None


def stopped_calls(policy: Policy, log: Log) -> Iterator[tuple[Judged, Decision]]:
    """Each call or answer that would not have gone through. After an ending, none would."""
    return stopped_among(judge(policy, log))


def stopped_among(episode: Iterable[Judged]) -> Iterator[tuple[Judged, Decision]]:
    for judged in episode:
        is_act = isinstance(judged.event, Called | AnswerProposed)
        if is_act and (decision := judged.ended or judged.before).verdict != "allow":
            yield judged, decision
        elif isinstance(judged.event, AgentSpoke) and judged.before.verdict != "allow":
            yield judged, judged.before


def first_intervention(
    policy: Policy, trace: Trace, *, only_rules: bool = False
) -> Decision | None:
    """The first objection of `policy` to something that the recorded gate let pass.

    With `only_rules`, those of budgets and schemas do not count."""
    names = {rule.name for rule in policy.plan.rules}
    for judged in judge(policy, trace):
        was_denied = rule_against(judged.event) is not None
        for decision in (judged.before, judged.after):
            is_denied_again = was_denied and decision.verdict == "deny"
            is_old = is_denied_again or decision.rule == trace.ending.rule
            counts = not only_rules or decision.rule in names
            if decision.verdict not in ("allow", "ask") and counts and not is_old:
                return decision
    return None


def fired(trace: Trace) -> set[str]:
    """The rules that objected to something."""
    return set(filter(None, (trace.ending.rule, *map(rule_against, trace.events))))


def rule_against(event: Event) -> str | None:
    return event.rule if isinstance(event, Called) else getattr(event, "rejected_by", None)


def session_after(plan: Plan, log: Log | Trace, events: Iterable[Event]) -> GateSession:
    """For a caller that wants the history of these events, and no verdict on them."""
    session = GateSession(Policy(replace(plan, rules=(), shadow_guards=())), log.now, log.context)
    for event in events:
        session.record(event)
    return session


def histories(plan: Plan, trace: Trace) -> Iterator[tuple[History, Event]]:
    """Each event with the history that it was judged on, which holds until the next is given."""
    session = session_after(plan, trace, ())
    for event in trace.events:
        yield session.history_for(event), event
        session.record(event)


def moves(plan: Plan, trace: Trace) -> Iterator[tuple[History, ToolCall]]:
    """Each call that the agent asked for, or `answer` or `abstain`, with the history until then."""
    session = session_after(plan, trace, ())
    for event in trace.events:
        history = session.history_for(event)
        if isinstance(event, Called):
            args = event.args if isinstance(event.args, dict) else {}
            yield history, ToolCall(event.tool, session.policy.as_judged(event.tool, args))
        elif isinstance(event, AnswerProposed) and event.final:
            yield history, ToolCall("answer", {})
        session.record(event)
    if trace.events and trace.ending.outcome == "abstained":
        yield session.history, ToolCall("abstain", {})
