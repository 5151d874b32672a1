"""A whole evolution: a method's search, one certification, and the report on test tasks."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hdsl.compiler.harness import Harness
from hdsl.edit.diff import Change, diff
from hdsl.evolve.candidates import Candidate
from hdsl.evolve.engine import Engine
from hdsl.evolve.racing import prune
from hdsl.evolve.state_graph import state_graph
from hdsl.induce.cast import Cast
from hdsl.models.journal import JournalledModel
from hdsl.models.model import short_name
from hdsl.plan import digest
from hdsl.probe.results import Results
from hdsl.probe.statistics import Comparison
from hdsl.store.ledger import OutOfBudgetError
from hdsl.syntax.tree import is_under
from hdsl.wire.data import JsonObject

Method = Callable[[Engine, Cast], Awaitable[Candidate]]


_CUT_SHORT = (
    " The budget cut the search short, since part of it is kept for the held-out tasks;"
    " --resume with a larger one goes on."
)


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
    transfers: dict[str, tuple[Results, Results]]
    """The old and the new harness on the test tasks, under each of some other policies."""
    policy: JournalledModel | None
    """A model that was trained for the harness."""

    def to_json(self) -> JsonObject:
        test = self.validation
        return {
            "improved": self.improved,
            "verdict": self.verdict,
            "edits": [change.to_json() | {"why": why} for change, why in self.edits],
            "validation": test and test.to_json(),
            "before": self.before.metrics,
            "after": self.after.metrics,
            "intervals": {"before": self.before.intervals, "after": self.after.intervals},
            "transfers": {
                model: {"before": before.metrics, "after": after.metrics}
                for model, (before, after) in self.transfers.items()
            },
        }


async def run_evolution(
    engine: Engine, method: Method, cast: Cast, other_models: Sequence[JournalledModel]
) -> Evolution:
    finalist, validation = engine.start, None
    try:
        await engine.probe(engine.start, "Training, before")
        if (found := await method(engine, cast)) != engine.start:
            # An adapter has learnt its harness as it is.
            finalist = found if found.policy else await prune(engine, found)
        if finalist.proposals or finalist.policy:
            validation = await engine.certify(finalist)
        verdict = _verdict(validation) + _CUT_SHORT * engine.is_spent
    except OutOfBudgetError as error:
        verdict = f"No candidate could be certified: {error}."
    improved = bool(validation and validation.significant)
    chosen = finalist if improved else engine.start
    tested, transfers = (Results(), Results()), {}
    with suppress(OutOfBudgetError):  # The verdict stands without a report.
        tested = await _test(engine, engine.start, chosen, "Test")
        if chosen.policy:
            crossed = replace(engine.start, policy=chosen.policy), replace(chosen, policy=None)
            transfers["no adapter"] = (
                tested[0],
                await engine.report(crossed[1], "Test, harness only"),
            )
            transfers["the adapter"] = (
                await engine.report(crossed[0], "Test, adapter only"),
                tested[1],
            )
        for model in other_models:
            name = short_name(model.name)
            before, after = (replace(each, policy=model) for each in (engine.start, chosen))
            transfers[name] = await _test(engine, before, after, f"Test under {name}")
    edits = explained_changes(engine.start.harness, chosen)
    evolution = Evolution(
        improved, verdict, chosen.harness, edits, validation, *tested, transfers, chosen.policy
    )
    start, end = (digest(candidate.harness.text) for candidate in (engine.start, chosen))
    graph = state_graph(chosen.harness.plan, (episode.trace for episode in tested[1].scored))
    engine.journal("evolution", start=start, end=end, graph=graph, **evolution.to_json())
    return evolution


async def _test(
    engine: Engine, start: Candidate, chosen: Candidate, label: str
) -> tuple[Results, Results]:
    before = await engine.report(start, f"{label}, before")
    return before, before if chosen == start else await engine.report(chosen, f"{label}, after")


def _verdict(validation: Comparison | None) -> str:
    if not validation:
        return "No edit was found to help on the training tasks."
    finding = "Improved" if validation.significant else "Not shown to be better"
    return f"{finding} on validation pairs and tasks: {validation}."


def explained_changes(start: Harness, candidate: Candidate) -> list[tuple[Change, str]]:
    return [(change, _why(change, candidate)) for change in diff(start, candidate.harness)]


def _why(change: Change, candidate: Candidate) -> str:
    behind = (p for p in candidate.proposals if is_under(change.path, p.path))
    return "; ".join(dict.fromkeys(proposal.why for proposal in behind))
