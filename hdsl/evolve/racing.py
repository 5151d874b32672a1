"""Paired trials against an incumbent, which stop as soon as the candidate has lost."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hdsl.evolve.candidates import Candidate, RefusedError
from hdsl.evolve.engine import Engine
from hdsl.probe.results import Episode, Results
from hdsl.probe.statistics import compare
from hdsl.probe.tasks import Task
from hdsl.syntax.tree import spell_path


@dataclass(frozen=True)
class Entrant:
    candidate: Candidate
    results: Results

    def gain_over(self, other: "Entrant") -> int:
        return compare(other.results.points(), self.results.points()).gain


@dataclass(frozen=True)
class Race(Entrant):
    is_won: bool
    """Only then has it met every task."""


def of_groups(tasks: Iterable[Task], groups: Sequence[str]) -> list[Task]:
    return [task for task in tasks if task.group in groups]


async def race(engine: Engine, candidate: Candidate, incumbent: Entrant, lead: int | None) -> Race:
    """It wins by ending `lead` points ahead, or for None, by not being clearly worse."""
    before, headroom = incumbent.results.points(), incumbent.results.headroom()
    waiting, played, size = list(headroom), tuple[Episode, ...](), 1
    if lead is not None:  # Once it has met all that there is to gain, the first loss decides.
        waiting.sort(key=lambda group: -headroom[group])
    while True:
        standing = compare(before, Results(played).points())
        best_case = standing.gain + sum(headroom[group] for group in waiting)
        if standing.is_losing or (lead is not None and best_case < lead):
            return Race(candidate, Results(played), is_won=False)
        if not waiting:
            return Race(candidate, await engine.probe(candidate), is_won=True)
        heat, waiting, size = waiting[:size], waiting[size:], size + 1
        played += (await engine.probe(candidate, None, of_groups(engine.training, heat))).episodes


async def prune(engine: Engine, candidate: Candidate) -> Candidate:
    """Takes each edit out in turn, and leaves it out unless the score falls.

    Where there are signs of harm, the edits that do it go first: one can hide what another adds.
    """
    with engine.until_spent():
        kept = Entrant(candidate, await engine.probe(candidate))
        start = Entrant(engine.start, await engine.probe(engine.start))
        is_suspect = kept.gain_over(start) <= 0 or _lost(start.results, kept.results)
        for lead in (1, 0) if is_suspect else (0,):
            for proposal in reversed(candidate.proposals):
                with suppress(RefusedError):
                    without = await race(
                        engine, engine.editor.without(candidate, proposal), kept, lead
                    )
                    if without.is_won:
                        cause = "does harm" if without.gain_over(kept) else "adds nothing"
                        engine.set_back(proposal, "dropped", f"it {cause}")
                        kept, candidate = without, without.candidate
                    elif not lead:
                        needing = _lost(kept.results, without.results)
                        engine.journal("needed", path=spell_path(proposal.path), by=needing)
        await engine.probe(candidate, "Trimmed")
    return candidate


def _lost(before: Results, after: Results) -> list[str]:
    passed = {(e.task.id, e.trial) for e in before.scored if e.passed}
    return sorted(
        {e.task.id for e in after.scored if not e.passed and (e.task.id, e.trial) in passed}
    )
