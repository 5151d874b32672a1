"""Edits that leave a small model less to get wrong, for tools that each task brings.

Such tools are new in every task, so an example can show only the form of a call.
"""

from collections.abc import Iterator, Sequence

from hdsl.core.json import Json
from hdsl.core.text import counted
from hdsl.edit.operators import Set
from hdsl.evaluation.task_worlds import harness_for
from hdsl.events import Called
from hdsl.evolution.diagnosis import Case
from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.evolution.proposers.rules.tool_agnostic_rules import EVERY_WRITE
from hdsl.gate.arguments import Validator
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.expr.relevance import fit
from hdsl.lang.expr.values import structured
from hdsl.lang.plan import Plan
from hdsl.lang.syntax.printer import quote
from hdsl.models.copying import ValueSource

_LEAST_GAIN = 2
_COPYING = ("action", "copy_arguments")
_FITS_BEST = "all(fit(tool) >= fit(other) for other in writes())"


def copy_arguments(harness: Harness, cases: Sequence[Case]) -> Iterator[Proposal]:
    """Where more tasks fail on a value that nobody gave than pass with one."""
    if harness.document.find(_COPYING):
        return
    failed = passed = 0
    for case, plan in _feasible(harness, cases):
        calls = [call for call in case.latest.trace.calls if call.tool in plan.tools]
        said = [event.text for event in case.latest.trace.events if event.type == "user"]
        if any(
            not _is_copied(plan, call.tool, call.args, ValueSource(said, _results(calls[:n])))
            for n, call in enumerate(calls)
        ):
            passed += bool(case.latest.passed)
            failed += not case.latest.passed
    if failed - passed >= _LEAST_GAIN:
        why = f"{counted(failed, 'failed task')} passed a value that nobody gave"
        yield Proposal(_COPYING, Set(_COPYING, "true"), why)


def best_fit(builder: EditBuilder, harness: Harness, cases: Sequence[Case]) -> Iterator[Proposal]:
    """Where the request's words point to the right write more often than the agent finds it."""
    if builder.already_requires(_FITS_BEST):
        return
    pointed = found = 0
    for case, plan in _feasible(harness, cases):
        wanted = {write.tool for write in case.task.expect.writes or ()}
        fits = {
            n: fit(tool.spec, case.task.request) for n, tool in plan.tools.items() if tool.writes
        }
        if wanted and len(fits) > 1:
            pointed += all(fits[name] == max(fits.values()) for name in wanted)
            found += wanted <= {call.tool for call in case.latest.trace.calls}
    if pointed - found >= _LEAST_GAIN:
        why = (
            f"the best fit is the right tool in {counted(pointed, 'task')}; it was used in {found}"
        )
        say = quote("Another tool fits the request better.")
        fields = {"effect": EVERY_WRITE, "require": _FITS_BEST, "say": say}
        yield builder.block("guardrails", "guard", "best fit", fields, why)


def _feasible(harness: Harness, cases: Sequence[Case]) -> Iterator[tuple[Case, Plan]]:
    for case in cases:
        if case.task.world.brings_tools and not case.task.must_abstain:
            yield case, harness_for(case.task, harness).plan


def _results(calls: Sequence[Called]) -> list[Json]:
    return [structured(call.result) for call in calls if call.succeeded]


def _is_copied(plan: Plan, tool: str, args: Json, source: ValueSource) -> bool:
    return not Validator(source.narrowed(plan.tools[tool].parameters)).problem(args)
