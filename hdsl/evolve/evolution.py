"""A whole evolution: a method's search, one certification, and the report on test tasks."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from hdsl.compiler.harness import Harness
from hdsl.edit.diff import Change, diff
from hdsl.evolve.engine import Candidate, Engine
from hdsl.plan import digest
from hdsl.probe.results import Results
from hdsl.probe.statistics import Comparison
from hdsl.store.ledger import OutOfBudgetError
from hdsl.syntax.tree import is_under
from hdsl.wire.data import JsonObject

Method = Callable[[Engine], Awaitable[Candidate]]


@dataclass(frozen=True)
class Evolution:
    improved: bool
    verdict: str
    """Why it is, or is not, an improvement."""
    harness: Harness
    """The starting harness itself, unless it is."""
    edits: list[tuple[Change, str]]
    """Each with the evidence that it was proposed on."""
    validation: Comparison | None
    before: Results
    after: Results

    def to_json(self) -> JsonObject:
        test = self.validation
        return {
            "improved": self.improved,
            "verdict": self.verdict,
            "edits": [change.to_json() | {"why": why} for change, why in self.edits],
            "validation": test and test.to_json(),
            "before": self.before.metrics,
            "after": self.after.metrics,
        }


async def run_evolution(engine: Engine, method: Method) -> Evolution:
    finalist, validation = engine.start, None
    try:
        finalist = await method(engine)
        if finalist.proposals:
            validation = await engine.certify(finalist)
        verdict = _verdict(validation)
    except OutOfBudgetError as error:
        verdict = f"No candidate could be certified: {error}."
    improved = bool(validation and validation.significant)
    chosen = finalist if improved else engine.start
    before = after = Results()
    with suppress(OutOfBudgetError):  # The verdict stands without a report.
        before = await engine.report(engine.start, "Test, before")
        after = await engine.report(chosen, "Test, after") if improved else before
    changes = diff(engine.start.harness, chosen.harness)
    edits = [(change, _why(change, chosen)) for change in changes]
    evolution = Evolution(improved, verdict, chosen.harness, edits, validation, before, after)
    start, end = (digest(candidate.harness.text) for candidate in (engine.start, chosen))
    engine.journal("evolution", start=start, end=end, **evolution.to_json())
    return evolution


def _verdict(validation: Comparison | None) -> str:
    if not validation:
        return "No edit helped on the training tasks."
    finding = "Improved" if validation.significant else "Not shown to be better"
    return f"{finding} on validation pairs and tasks: {validation}."


def _why(change: Change, candidate: Candidate) -> str:
    behind = (p for p in candidate.proposals if is_under(change.path, p.path))
    return "; ".join(dict.fromkeys(proposal.why for proposal in behind))
