"""Judges a recorded episode by another gate, with no model and no tool."""

from hdsl.events import (
    AgentSpoke,
    AnswerProposed,
    Approval,
    Called,
    Event,
    ModelReplied,
    Permitted,
    Trace,
    UserSpoke,
)
from hdsl.expr.history import History
from hdsl.gate.decisions import ALLOW, Decision
from hdsl.gate.gate import Gate


def first_intervention(gate: Gate, trace: Trace) -> Decision | None:
    """The first objection of `gate` to something that the recorded gate let pass."""
    history = gate.history(trace.now, trace.context)
    for event in trace.events:
        for judge in (_before, _after):
            if _is_news(decision := judge(gate, history, event), trace):
                return decision
    return None


def _is_news(decision: Decision, trace: Trace) -> bool:
    return decision.verdict not in ("allow", "ask") and decision.rule != trace.ending.rule


def _before(gate: Gate, history: History, event: Event) -> Decision:
    match event:
        case Called(tool=tool, args=args, verdict=verdict):
            decision = gate.before_call(history, tool, args)
            return ALLOW if verdict == "denied" and decision.verdict == "deny" else decision
        case AnswerProposed(text=text, rejected_by=None):
            return gate.on_answer(history, text)
    return ALLOW


def _after(gate: Gate, history: History, event: Event) -> Decision:
    match event:
        case Approval(at=float(at)):
            history.now = at
        case UserSpoke(text=text, at=at_message):
            history.now = at_message or history.now
            history.add_message("user", text)
            return gate.on_message(history)
        case AgentSpoke(text=text):
            history.add_message("assistant", text)
        case ModelReplied(purpose=purpose):
            history.turn += purpose != "confidence"
        case Permitted(tool=tool, args=args):
            history.permit(tool, args)
        case Called(verdict="allowed"):
            call = history.add_call(
                event.tool, event.args, event.result, event.error, certain=event.certain
            )
            return gate.after_call(history, call) if call.certain and not event.retried else ALLOW
    return ALLOW
