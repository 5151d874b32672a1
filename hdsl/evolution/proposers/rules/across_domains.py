"""Edits that name no tool, from tasks that are set among several sets of tools.

One domain alone cannot tell its own habits from what holds elsewhere. So an abstention rule is kept
only if it calls for the same reason in two domains, and stops no feasible task in any.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from hdsl.core.json import Json
from hdsl.core.notation import format_value
from hdsl.core.text import counted
from hdsl.core.types import ToolCall
from hdsl.evaluation.task_worlds import harness_for
from hdsl.evolution.diagnosis import Case
from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.evolution.proposer import ProposalContext
from hdsl.evolution.proposers.rules import abstain_tool
from hdsl.evolution.proposers.rules.abstention import shared_reason
from hdsl.evolution.proposers.rules.decision_points import (
    DecisionPoint,
    DecisionPoints,
    find_decision_points,
)
from hdsl.evolution.proposers.rules.tool_agnostic_rules import (
    EVERY_READ,
    answer_on_repeat,
    look_first,
)
from hdsl.lang.expr.values import structured
from hdsl.lang.syntax.printer import quote

_FEWEST_DOMAINS = 2
_KIND = re.compile(r"[A-Za-z]+(?=:)")
_WORD = re.compile(r"\b[a-z]{5,}\b")


@dataclass(frozen=True)
class _Cue:
    """A condition that can be judged on any tool's calls."""

    rank: int
    """Of two that solve as much, the lower is the safer guess."""
    when: str
    text: str
    words: str


@dataclass(frozen=True)
class SharedLessons:
    """What several domains agree on."""

    cases: Sequence[Case] = ()
    """Each with the plan that its episodes had."""
    guards: Sequence[Proposal] = ()
    rules: Sequence[Proposal] = ()
    solved: Collection[str] = ()
    """The infeasible tasks that need no rule of their own."""

    def to_quote(self, cases: Sequence[Case]) -> Sequence[Case]:
        """Elsewhere an example teaches only a solution's form, which a short one shows best."""
        lengths = [len(case.task.trajectory) for case in self.cases if case.task.trajectory]
        if not lengths:
            return cases
        return [case for case in cases if len(case.task.trajectory or ()) <= median(lengths)]


async def shared_lessons(builder: EditBuilder, context: ProposalContext) -> SharedLessons:
    if not (cases := _with_own_tools(context)):
        return SharedLessons()
    guards = list(answer_on_repeat(builder, cases))
    blind = [case for case in cases if case.symptoms and _skipped_reading(case)]
    if len(set(map(_domain, blind))) >= _FEWEST_DOMAINS:
        guards += look_first(builder, f"{counted(len(blind), 'failed episode')} read nothing first")
    rules, solved = _rules(builder, await _points(context, cases))
    if solved:
        rules += abstain_tool.drop_if_never_right(builder.plan, cases)
    return SharedLessons(cases, guards, rules, solved)


def _skipped_reading(case: Case) -> bool:
    """Whether it had a write to make or to forgo, and did not begin with a read."""
    made = [call.tool for call in case.latest.trace.calls if call.verdict == "allowed"]
    return bool(case.first_write) and all(
        case.plan.tools[tool].writes for tool in made[:1] if tool in case.plan.tools
    )


def _domain(case: Case) -> str:
    return case.task.world.python or ""


def _with_own_tools(context: ProposalContext) -> list[Case]:
    """The cases whose tools really run, each with its own plan. Empty for one domain alone."""
    cases = [case for case in context.cases if not case.task.world.tools]
    if len(set(map(_domain, cases))) < _FEWEST_DOMAINS:
        return []
    asked = {
        case.task.group: tuple(ToolCall(write.tool, write.args) for write in writes)
        for case in cases
        if not case.task.must_abstain and (writes := case.task.expect.writes) is not None
    }
    plans = (harness_for(case.task, context.harness).plan for case in cases)
    return [
        replace(case, plan=plan, intended=asked.get(case.task.group))
        for case, plan in zip(cases, plans, strict=True)
    ]


async def _points(context: ProposalContext, cases: Sequence[Case]) -> DecisionPoints:
    """Those of the episodes, and those that an agent reaches if it makes the telling calls."""
    recorded = find_decision_points(cases, {})
    stop, go = list(recorded.stop), list(recorded.go)
    telling = {case.task.group: seen for case in cases if (seen := case.task.expect.observed)}
    for case in cases:
        steps = [ToolCall(call.tool, call.args) for call in telling.get(case.task.group, ())]
        if not case.task.must_abstain:  # There, a write would take effect.
            steps = [step for step in steps if not case.plan.tools[step.tool].writes]
        calls = await context.read_probe(case.task, tuple(steps)) if context.read_probe else []
        points, trace = stop if case.task.must_abstain else go, case.latest.trace
        for call in (call for call in calls if call.verdict == "allowed"):
            points.append(DecisionPoint(case, trace, "after", call.tool, call.args, (call,)))
            if call.succeeded and (write := case.first_write):
                points.append(DecisionPoint(case, trace, "before", write.tool, write.args, (call,)))
    return DecisionPoints(stop, go)


def _rules(builder: EditBuilder, evidence: DecisionPoints) -> tuple[list[Proposal], set[str]]:
    """The new rules, and the tasks that they or the harness's own like them solve."""
    formulas = {cue: builder.formula(cue.text) for p in evidence.stop for cue in _cues(p)}
    options, known = [], {rule.when for rule in builder.plan.rules}

    def firing(cue: _Cue, points: Sequence[DecisionPoint]) -> list[Case]:
        judged = (point for point in points if point.when == cue.when)
        return [point.case for point in judged if formulas[cue].truth(point.scope) is True]

    rules, solved = [], set[str]()
    for cue in sorted(formulas, key=lambda cue: (cue.rank, cue.text)):
        fired = firing(cue, evidence.stop)
        reason = shared_reason((case.task.expect.reason for case in fired), "precondition")
        if formulas[cue] in known:
            solved |= {case.task.id for case in fired}
        elif reason and not firing(cue, evidence.go):
            options.append((cue, reason, fired))
    for cue, reason, fired in options:
        fresh = [case for case in fired if case.task.id not in solved]
        domains, tasks = set(map(_domain, fresh)), {case.task.id for case in fresh}
        if len(domains) >= _FEWEST_DOMAINS and any(case.symptoms for case in fresh):
            solved |= tasks
            why = f"it fires on {counted(len(tasks), 'infeasible task')} of {len(domains)} domains"
            say = quote(f"I cannot do this, because {cue.words}.")
            fields = {cue.when: '"*"', "when": cue.text, "reason": reason, "say": say}
            rules.append(builder.block("abstention", "rule", cue.words, fields, why))
    return rules, solved


def _cues(point: DecisionPoint) -> Iterator[_Cue]:
    if point.when == "after" and (error := point.past[-1].error):
        # An error may also come of an argument that the model made up.
        failed = "error != null and grounding(tool, args) == 1 and"
        if kind := _KIND.match(error):
            text = f"{failed} startswith(error, {quote(kind[0])})"
            yield _Cue(0, "after", text, f"a call failed with {kind[0]}")
        for word in _WORD.findall(error):
            yield _Cue(2, "after", f"{failed} {quote(word)} in error", f"an error says {word}")
    # A fact that rules a write out is no reason to stop at the read: it may be a question.
    for call in point.past if point.when == "before" else ():
        for value in _signs(structured(call.result)):
            shown = format_value(value)
            held = f"any(call.result[field] == {shown} for field in call.result)"
            text = f"tool in writes() and any({held} for call in calls({EVERY_READ}))"
            yield _Cue(1, "before", text, f"a field of the record is {value or 'missing'}")


def _signs(record: Json) -> list[str | None]:
    values = record.values() if isinstance(record, dict) else ()
    return [v for v in values if v is None or (isinstance(v, str) and _WORD.fullmatch(v))]
