"""Solved examples for `memory`: a few for each kind of request that fails."""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from hdsl.core.text import counted
from hdsl.core.types import ToolCall
from hdsl.evolution.diagnosis import Case, FailureKind
from hdsl.evolution.leakage import MOST_EXAMPLES
from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.evolution.proposers.rules.lookups import Lookups, solution
from hdsl.gate.arguments import Validator
from hdsl.lang.expr.values import frozen
from hdsl.lang.plan import Plan
from hdsl.lang.syntax import expressions as ex
from hdsl.lang.syntax.printer import literal, one_line, quote
from hdsl.lang.syntax.tree import is_identifier
from hdsl.logs.masking import TraceMask
from hdsl.memory.retrieval import Retriever

_LONGEST_REQUEST = 600
_FIXABLE = {
    FailureKind.WRONG_WRITE,
    FailureKind.WRONG_RESULT,
    FailureKind.GAVE_UP,
    FailureKind.STOPPED,
}

Kind = tuple[str, ...]
"""The tools that a request needs to write with."""
_OWN_TOOLS: Kind = ("use given tools",)
"""The kind of every task that brings its own tools. Its examples teach only the form of a call."""


def solved_examples(
    builder: EditBuilder, cases: Sequence[Case], lookups: Lookups, rng: random.Random
) -> Iterator[Proposal]:
    plan, feasible = builder.plan, [case for case in cases if not case.task.must_abstain]
    quoted = {example.request for example in plan.examples}
    kinds: defaultdict[Kind, list[Case]] = defaultdict(list)
    for case in rng.sample(feasible, len(feasible)):
        if case.task.request not in quoted and _can_be_quoted(case, _steps(case, lookups), plan):
            kinds[_kind(case)].append(case)
    fixable = [case for case in feasible if case.symptoms & _FIXABLE]
    picks = []
    for kind, solved in sorted(kinds.items()):
        failing = [case for case in fixable if case.intended is None or _kind(case) == kind]
        chosen = _most_helpful(solved, failing, plan, _wanted(kind, failing, plan))
        picks += [(rank, kind, case, len(failing)) for rank, case in enumerate(chosen)]
    # If there is not room for all, every kind gets one before any gets two.
    kept = sorted(picks, key=lambda pick: pick[0])[: max(0, MOST_EXAMPLES - len(plan.examples))]
    for _, kind, case, failures in sorted(kept, key=lambda pick: pick[1]):
        fields = {"request": quote(case.task.request), **solution_fields(case, lookups)}
        why = f"{counted(failures, 'request')} like it failed"
        name = f"how to {' '.join(kind) or 'answer'}"
        yield builder.block("memory", "example", name, fields, why)


def solution_fields(case: Case, lookups: Lookups) -> dict[str, str]:
    """The `calls` and `answer` fields that solve a task, or none if it cannot be quoted."""
    if not _can_be_quoted(case, steps := _steps(case, lookups), case.plan):
        return {}
    answer = _answer(case)
    return {"calls": format_steps(steps), **({"answer": quote(answer)} if answer else {})}


def _kind(case: Case) -> Kind:
    own = tuple(step.tool for step in case.intended or ())
    return _OWN_TOOLS if case.task.world.brings_tools and not own else own


def _shown_kind(steps: Sequence[ToolCall], plan: Plan) -> Kind:
    if any(step.tool not in plan.tools for step in steps):
        return _OWN_TOOLS
    return tuple(step.tool for step in steps if plan.tools[step.tool].writes)


def _wanted(kind: Kind, failing: Sequence[Case], plan: Plan) -> int:
    """How many examples to add. A new kind gets a prompt's worth and a spare, since a task is never
    shown its own example. After that it gets one more while it still fails."""
    if kind not in (_shown_kind(example.steps, plan) for example in plan.examples):
        return plan.shots + 1 if plan.shots and failing else 0
    erring = [case for case in failing if FailureKind.ANSWERED_EARLY not in case.symptoms]
    return min(plan.shots, int(len(erring) > 1))


def _steps(case: Case, lookups: Lookups) -> list[ToolCall]:
    """The calls of its shortest pass, or else those that its task expects."""
    passes = [[c for c in e.trace.calls if c.succeeded] for e in case.episodes if e.passed]
    known = [ToolCall(step.tool, step.args) for step in case.task.trajectory or ()]
    planned = known if _kind(case) in (_OWN_TOOLS, ()) else solution(case, lookups)
    made = [ToolCall(call.tool, call.args) for call in min(passes, key=len, default=[])]
    made = [step for position, step in enumerate(made) if step not in made[:position]]
    return made if [step for step in made if step in planned] == planned else planned


def _answer(case: Case) -> str | None:
    """Only where the answer is graded; otherwise the default is shorter."""
    if case.task.expect.answer is None:
        return None
    passes = (episode.trace.ending.answer for episode in case.episodes if episode.passed)
    return next(passes, case.task.expect.answer)


def _can_be_quoted(case: Case, steps: Sequence[ToolCall], plan: Plan) -> bool:
    def is_sound(step: ToolCall) -> bool:
        tool = plan.tools.get(step.tool)
        fits = not Validator(tool.parameters).problem(step.args) if tool else plan.task_tools
        return fits and all(map(is_identifier, (step.tool, *step.args)))

    mask = TraceMask(plan.redactions)
    quoted = [case.task.request, [step.args for step in steps], _answer(case)]
    mask.learn([case.task.context, case.task.initial_state])
    mask.learn_traces(episode.trace for episode in case.episodes)
    if mask.value(quoted) != quoted:  # A harness goes into git, and to proposers.
        return False
    is_short = 0 < len(case.task.request) <= _LONGEST_REQUEST
    return is_short and bool(steps) and all(map(is_sound, steps))


def _most_helpful(
    solved: Sequence[Case], failing: Sequence[Case], plan: Plan, wanted: int
) -> list[Case]:
    """The solved cases that bring failing requests closest to some example."""
    known = [example.request for example in plan.examples]
    retriever = Retriever([*(case.task.request for case in solved), *known])
    rows = [retriever.similarities(case.task.request) for case in failing]
    nearest = [max(row[len(solved) :], default=0) for row in rows]
    # A value that several examples share is one that a small model will copy.
    used = {frozen(v) for example in plan.examples for s in example.steps for v in s.args.values()}
    chosen: list[int] = []

    def merit(n: int) -> tuple[int, float]:
        return -len(_values(solved[n]) & used), sum(map(max, nearest, (row[n] for row in rows)))

    for _ in range(min(wanted, len(solved))):
        chosen.append(best := max((n for n in range(len(solved)) if n not in chosen), key=merit))
        nearest = [max(closest, row[best]) for closest, row in zip(nearest, rows, strict=True)]
        used |= _values(solved[best])
    return [solved[n] for n in chosen]


def _values(case: Case) -> set[Hashable]:
    return {frozen(value) for step in case.intended or () for value in step.args.values()}


def format_steps(steps: Sequence[ToolCall]) -> str:
    calls = (
        ex.Call(s.tool, (), tuple(ex.Keyword((name,), literal(v)) for name, v in s.args.items()))
        for s in steps
    )
    return one_line(ex.ListOf(tuple(calls)))
