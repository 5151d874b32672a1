"""Mistakes that show in a trace without any label."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import Enum

from hdsl.core.json import Json
from hdsl.evaluation.grading import writes_among
from hdsl.events import Called, Trace, UserSpoke
from hdsl.evolution.diagnosis import repeated_tools
from hdsl.evolution.proposers.rules.lookups import keyed_lookups
from hdsl.evolution.proposers.rules.search.features import is_id_argument
from hdsl.evolution.proposers.rules.warning_signs import Precedents, WarningSign, warning_signs
from hdsl.evolution.proposers.rules.wording import is_question, named_writes, unused_values
from hdsl.gate.replay import histories
from hdsl.lang.expr.history import History
from hdsl.lang.expr.values import frozen, is_number
from hdsl.lang.plan import Plan


class AnomalyKind(Enum):
    """A kind of mistake. Its value completes the sentence "The agent ..."."""

    STOPPED = "hit a limit or broke"
    IDLE = "ended without using a tool"
    REPEATED = "repeated a call"
    BLIND = "changed something that it had not looked up"
    INVENTED = "used an id that nobody had given"
    IGNORED = "carried on past a failure"
    STUCK = "did not do what an error asked for"
    OFF_TOPIC = "made a change that the request has no word for"
    UNFINISHED = "answered without the change that was asked for"
    MISCOPIED = "made up a value, where the request gave one"
    UNWISE = "made a change that its record spoke against"


@dataclass(frozen=True)
class Anomaly:
    """One mistake in a trace, with the tool that it concerns."""

    kind: AnomalyKind
    tool: str = ""
    detail: str = ""
    """The argument that was invented, the error that was ignored, or the tool that one named."""
    sign: WarningSign | None = None


def find_anomalies(plan: Plan, trace: Trace, precedents: Precedents | None = None) -> list[Anomaly]:
    signs = warning_signs(plan, trace, precedents or Precedents(plan))
    unwise = (Anomaly(AnomalyKind.UNWISE, tool, sign=sign) for tool, sign in signs)
    return list(dict.fromkeys([*_anomalies(plan, trace), *_of_request(plan, trace), *unwise]))


def behaviour_key(trace: Trace) -> Hashable:
    """Equal for episodes that differ in nothing that reached the world or the user."""
    made = [[call.tool, call.args] for call in trace.calls if call.verdict == "allowed"]
    return frozen([trace.ending.outcome, trace.ending.answer, made])


def _anomalies(plan: Plan, trace: Trace) -> Iterator[Anomaly]:
    made = [call for call in trace.calls if call.verdict == "allowed" and call.tool in plan.tools]
    if trace.ending.outcome in ("stopped", "failed"):
        yield Anomaly(AnomalyKind.STOPPED)
    if plan.tools and not any(call.verdict == "allowed" for call in trace.calls):
        yield Anomaly(AnomalyKind.IDLE)
    yield from (Anomaly(AnomalyKind.REPEATED, tool) for tool in sorted(repeated_tools(made)))
    for history, event in histories(plan, trace):
        if isinstance(event, Called) and event in made:
            yield from _of_call(plan, history, event)
    working = {call.tool for call in made if call.succeeded}
    for call in (call for call in made if call.tool not in working):
        error = call.error or ""
        words = error.replace(".", " ").split()
        if named := [name for name in plan.tools if name != call.tool and name in words]:
            yield Anomaly(AnomalyKind.STUCK, call.tool, named[0])
        elif trace.ending.outcome != "abstained":
            error_type = error.partition(":")[0] if ":" in error else ""
            yield Anomaly(AnomalyKind.IGNORED, call.tool, error_type)


def _of_request(plan: Plan, trace: Trace) -> Iterator[Anomaly]:
    """Where the user speaks again, the first request does not say what is wanted."""
    if sum(isinstance(event, UserSpoke) for event in trace.events) > 1:
        return
    request, made = trace.request, writes_among(trace.calls, plan)
    named, tools = named_writes(plan, request), dict.fromkeys(call.tool for call in made)
    if named or is_question(request):
        yield from (Anomaly(AnomalyKind.OFF_TOPIC, tool) for tool in tools if tool not in named)
    if named and not made and trace.ending.outcome == "done":
        yield Anomaly(AnomalyKind.UNFINISHED)


def _of_call(plan: Plan, history: History, call: Called) -> Iterator[Anomaly]:
    for name, value in call.args.items():
        if is_id_argument(name, value):
            is_mentioned = history.mentions.holds(value)
            if not is_mentioned and value not in history.context.values():
                yield Anomaly(AnomalyKind.INVENTED, call.tool, name)
        elif _is_miscopied(plan, history, call, name):
            yield Anomaly(AnomalyKind.MISCOPIED, call.tool, name)
    if plan.tools[call.tool].writes and (lookups := keyed_lookups(plan, call.tool)):
        keys = (call.args.get(given) for _, given in lookups[0].keys)
        was_found = all(_came_from_result(history, key) for key in keys)
        if not (was_found or history.attempts([lookup.read for lookup in lookups], {})):
            yield Anomaly(AnomalyKind.BLIND, call.tool)


def _is_miscopied(plan: Plan, history: History, call: Called, name: str) -> bool:
    """A number may be worked out, so it counts only if one that the user gave goes unused."""
    tool, value = plan.tools[call.tool], call.args[name]
    if not (tool.writes and name in tool.required and is_number(value)):
        return False
    unused = unused_values(" ".join(history.user_messages), [call.args])
    return any(map(str.isdigit, unused)) and not history.mentions.holds(value)


def _came_from_result(history: History, key: Json) -> bool:
    """As when a search has shown the record."""
    mentions = history.mentions
    return isinstance(key, str | int) and mentions.holds(key) and not mentions.holds(key, "user")
