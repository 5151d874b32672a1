"""Rules about the order and number of calls: look first, do not repeat, do not stop short."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hdsl.edit.operators import Set
from hdsl.induce.cases import Case, Symptom, repeated_tools, writes_among
from hdsl.induce.lookups import Lookup, Lookups
from hdsl.induce.proposals import Names, Proposal, counted, new_block, spell_tools
from hdsl.plan import Plan
from hdsl.syntax.printer import quote
from hdsl.wire.messages import Step


def read_first(
    plan: Plan, cases: Sequence[Case], lookups: Lookups, names: Names
) -> Iterator[Proposal]:
    for lookup, writes in lookups.items():
        require = f"seen({lookup.query})"
        unread = [c for c in cases if c.symptoms and _skipped(c, lookup, writes)]
        if unread and not _is_required(plan, require) and _is_useful(lookup, writes, cases):
            given = " and ".join(given for _, given in lookup.keys)
            fields = {
                "on": spell_tools(writes),
                "require": require,
                "say": quote(f"Call {lookup.read}{given and ' with this '}{given} first."),
            }
            why = f"{counted(len(unread), 'failed episode')} had not called {lookup.read} first"
            yield new_block("guardrails", "guard", names.fresh(lookup.read, "first"), fields, why)


def _skipped(case: Case, lookup: Lookup, writes: Sequence[str]) -> bool:
    """Whether a write was made, or was due, without its lookup."""
    tried: list[Step] = []
    for call in case.latest.trace.calls:
        if call.verdict == "allowed":
            tried.append(step := Step(call.tool, call.args))
            if step.tool in writes and lookup.step_before(step) not in tried:
                return True
    due = (lookup.step_before(step) for step in case.intended or () if step.tool in writes)
    return any(read and read not in tried for read in due)


def _is_useful(lookup: Lookup, writes: Sequence[str], cases: Sequence[Case]) -> bool:
    """A read matters if it may show that a task is infeasible, and does not fail when it is not."""
    if not any(case.task.must_abstain for case in cases):
        return any(
            call.tool == lookup.read
            for case in cases
            if case.latest.passed
            for call in case.latest.trace.calls
        )
    return not any(
        Step(call.tool, call.args) == lookup.step_before(step) and not _ever_worked(case, call.tool)
        for case in cases
        if not case.task.must_abstain
        for step in case.intended or ()
        if step.tool in writes
        for call in case.latest.trace.calls
        if call.verdict == "allowed"
    )


def _ever_worked(case: Case, tool: str) -> bool:
    return any(c.tool == tool and c.succeeded for e in case.episodes for c in e.trace.calls)


def _is_required(plan: Plan, require: str) -> bool:
    return any(repr(rule.require) == require for rule in plan.rules)


def repeat_limits(plan: Plan, cases: Sequence[Case], lookups: Lookups) -> Iterator[Proposal]:
    repeats = Counter(
        tool for case in cases if case.symptoms for tool in repeated_tools(case.latest.trace.calls)
    )
    limited = {rule.path for rule in plan.rules}
    for tool in plan.tools:
        if repeats[tool] and (path := ("action", tool, "limit")) not in limited:
            most = max(1, *(_calls_needed(case, tool, lookups) for case in cases))
            why = f"{counted(repeats[tool], 'failed episode')} repeated a call to {tool}"
            yield Proposal(path, Set(path, str(most)), why)


def _calls_needed(case: Case, tool: str, lookups: Lookups) -> int:
    steps = solution(case, lookups)
    passes = (episode.trace.calls for episode in case.episodes if episode.passed)
    shortest = min((sum(call.tool == tool for call in calls) for calls in passes), default=0)
    return max(shortest, sum(step.tool == tool for step in steps))


def solution(case: Case, lookups: Lookups) -> list[Step]:
    """The intended writes, each after the lookups that it needs."""
    steps: list[Step] = []
    for write in case.intended or ():
        for lookup, writes in lookups.items():
            if write.tool in writes and (read := lookup.step_before(write)) and read not in steps:
                steps.append(read)
        steps.append(write)
    return steps


def write_count(plan: Plan, cases: Sequence[Case], names: Names) -> Iterator[Proposal]:
    """Keeps an episode's writes between the fewest and the most that any task needs."""
    feasible = [case for case in cases if not case.task.must_abstain]
    needed = [len(case.intended) for case in feasible if case.intended is not None]
    writes = spell_tools(tool.name for tool in plan.tools.values() if tool.writes)
    most = max([1, *needed])
    excess = [
        c for c in cases if c.symptoms and len(writes_among(c.latest.trace.calls, plan)) > most
    ]
    require = f"not seen({writes})" if most == 1 else f"count({writes}) < {most}"
    if excess and not _is_required(plan, require):
        fields = {
            "on": writes,
            "require": require,
            "say": quote("The request is carried out. Give your final answer."),
        }
        why = f"{counted(len(excess), 'failed episode')} made more writes than any task needs"
        yield new_block("guardrails", "guard", names.fresh("no_extra_writes"), fields, why)
    idle = [case for case in feasible if Symptom.ANSWERED_EARLY in case.symptoms]
    if idle and all(needed) and not _is_required(plan, require := f"seen({writes})"):
        fields = {"require": require, "say": quote("Carry the request out, or abstain.")}
        why = f"{counted(len(idle), 'failed episode')} answered without a write"
        yield new_block("guardrails", "answer", names.fresh("act_before_answering"), fields, why)
