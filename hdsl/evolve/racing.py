"""Paired trials against an incumbent, which stop as soon as the candidate has lost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hdsl.evolve.candidates import Candidate, RefusedError
from hdsl.evolve.engine import Engine
from hdsl.evolve.quoting import is_example
from hdsl.induce.proposals import Proposal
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

    def lost_since(self, other: "Entrant") -> list[str]:
        """The tasks that it fails and the other passes."""
        passed = {(e.task.id, e.trial) for e in other.results.scored if e.passed}
        failed = (episode for episode in self.results.scored if not episode.passed)
        return sorted({e.task.id for e in failed if (e.task.id, e.trial) in passed})


@dataclass(frozen=True)
class Race(Entrant):
    is_won: bool
    """Only then has it met every task."""


def of_groups(tasks: Iterable[Task], groups: Sequence[str]) -> list[Task]:
    return [task for task in tasks if task.group in groups]


async def race(engine: Engine, candidate: Candidate, incumbent: Entrant, lead: int) -> Race:
    """It wins by ending `lead` points ahead."""
    before, headroom = incumbent.results.points(), incumbent.results.headroom()
    # Once it has met all that there is to gain, the first loss decides.
    waiting, played, size = [group for group, _ in headroom.most_common()], tuple[Episode, ...](), 1
    while True:
        standing = compare(before, Results(played).points())
        best_case = standing.gain + sum(headroom[group] for group in waiting)
        if standing.is_losing or best_case < lead:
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
        is_suspect = kept.gain_over(start) <= 0 or kept.lost_since(start)
        for lead in (1, 0) if is_suspect else (0,):
            for edit in reversed(_separable(candidate)):
                with suppress(RefusedError):
                    without = await race(
                        engine, engine.editor.without(candidate, *edit), kept, lead
                    )
                    _tell(engine, edit, kept, without, is_final=not lead)
                    if without.is_won:
                        kept, candidate = without, without.candidate
        await engine.probe(candidate, "Trimmed")
    return candidate


def _separable(candidate: Candidate) -> list[list[Proposal]]:
    """The examples are one edit. Each is there for wordings that the others miss, and a few
    training tasks cannot tell which of them a new request will need."""
    edits = defaultdict(list)
    for proposal in candidate.proposals:
        edits[None if is_example(candidate.harness, proposal) else proposal].append(proposal)
    return list(edits.values())


def _tell(
    engine: Engine, edit: Sequence[Proposal], kept: Entrant, without: Race, *, is_final: bool
) -> None:
    for proposal in edit:
        if without.is_won:
            cause = "it does harm" if without.gain_over(kept) else "it adds nothing"
            engine.set_back(proposal, "dropped", cause)
        elif is_final:
            engine.journal("needed", path=spell_path(proposal.path), by=without.lost_since(kept))
