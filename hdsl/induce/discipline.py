"""Rules about the order and number of calls: look first, do not repeat, do not stop short."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hdsl.edit.operators import Set
from hdsl.induce.cases import Case, Symptom, repeated_tools
from hdsl.induce.general import EVERY_WRITE
from hdsl.induce.lookups import Lookup, Lookups, solution
from hdsl.induce.proposals import Proposal, Writer, counted, spell_tools
from hdsl.induce.scouting import is_silent
from hdsl.plan import Plan
from hdsl.syntax.printer import quote
from hdsl.wire.terms import Step


def read_first(writer: Writer, cases: Sequence[Case], lookups: Lookups) -> Iterator[Proposal]:
    for lookup, writes in lookups.items():
        failed = (case for case in cases if case.symptoms and not is_silent(lookup, case, cases))
        if unread := sum(_skipped(case, lookup, writes) for case in failed):
            why = f"{counted(unread, 'failed episode')} had not called {lookup.read} first"
            yield from lookup_guard(writer, lookup, writes, why)


def lookup_guard(
    writer: Writer, lookup: Lookup, writes: Sequence[str], why: str
) -> Iterator[Proposal]:
    if not writer.already_requires(require := f"seen({lookup.query})"):
        given = " and ".join(given for _, given in lookup.keys)
        which = f"the {given} from {lookup.via.read}" if lookup.via else f"this {given}"
        say = f"Call {lookup.read}{given and f' with {which}'} first."
        fields = {"on": spell_tools(writes), "require": require, "say": quote(say)}
        yield writer.block("guardrails", "guard", f"{lookup.read} first", fields, why)


def _skipped(case: Case, lookup: Lookup, writes: Sequence[str]) -> bool:
    """Whether a write was made without its lookup, or was due and had none."""
    tried: list[Step] = []

    def has_read(write: Step) -> bool:
        read = lookup.step_before(write, [*case.scouted, *case.calls])
        return not read or any(s.tool == read.tool and s.args | read.args == s.args for s in tried)

    for call in case.latest.trace.calls:
        if call.verdict == "allowed":
            tried.append(step := Step(call.tool, call.args))
            if step.tool in writes and not has_read(step):
                return True
    return not all(has_read(step) for step in case.intended or () if step.tool in writes)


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
    passes = (episode.trace.calls for episode in case.episodes if episode.passed)
    counts = (sum(call.tool == tool and call.verdict == "allowed" for call in c) for c in passes)
    shortest = 0 if case.task.must_abstain else min(counts, default=0)
    return max(shortest, sum(step.tool == tool for step in solution(case, lookups)))


def write_count(writer: Writer, cases: Sequence[Case]) -> Iterator[Proposal]:
    """Keeps an episode's writes between the fewest and the most that any task needs."""
    plan, feasible = writer.plan, [case for case in cases if not case.task.must_abstain]
    needed = [case.writes_needed for case in feasible if case.writes_needed is not None]
    writes, most = spell_tools(t.name for t in plan.tools.values() if t.writes), max([1, *needed])
    covered = {"effect": EVERY_WRITE} if plan.task_tools else {"on": writes}
    writes = "writes()" if plan.task_tools else writes
    excess = sum(case.writes_made > most for case in feasible if case.symptoms)
    require = f"not seen({writes})" if most == 1 else f"count({writes}) < {most}"
    if excess and not writer.already_requires(require):
        say = quote("The request is carried out. Give your final answer.")
        fields = covered | {"require": require, "say": say}
        why = f"{counted(excess, 'failed episode')} made more writes than any task needs"
        yield writer.block("guardrails", "guard", "no extra writes", fields, why)
    idle = sum(Symptom.ANSWERED_EARLY in case.symptoms for case in feasible)
    if idle and all(needed) and not writer.already_requires(require := f"seen({writes})"):
        fields = {"require": require, "say": quote("Carry the request out, or abstain.")}
        why = f"{counted(idle, 'failed episode')} answered without a write, which every task needs"
        yield writer.block("guardrails", "answer", "act before answering", fields, why)
