"""Refine: probe, diagnose, propose, screen, and probe again.

Edits often help only together: a rule over a result is idle until a guard makes the agent read.
So each round takes all the proposals that survive, even if the score dips, and the best is kept.
"""

from collections.abc import Sequence

from hdsl.evolve.candidates import Candidate
from hdsl.evolve.engine import Engine
from hdsl.evolve.racing import Entrant, race
from hdsl.induce.cases import diagnose, gather
from hdsl.induce.cast import Cast
from hdsl.induce.proposals import Proposal
from hdsl.syntax.tree import spell_path

ROUNDS = 6
_PATIENCE = 2
"""Rounds in a row without a gain, after which the search ends."""


async def refine(engine: Engine, cast: Cast) -> Candidate:
    best = current = Entrant(engine.start, await engine.probe(engine.start))
    probes, tried, stale = [current.results], set[object](), 0
    with engine.until_spent():
        for number in range(1, ROUNDS + 1):
            if not (symptoms := diagnose(gather(probes, current.candidate.harness.plan))):
                break
            found = ", ".join(f"{n} {symptom.value}" for symptom, n in symptoms.most_common())
            engine.journal("diagnosis", f"Failures: {found}.")
            proposed = await engine.ask(cast.propose, current.candidate, probes)
            if not (fresh := [proposal for proposal in proposed if proposal.edit not in tried]):
                break
            tried.update(proposal.edit for proposal in fresh)
            if (following := await advance(engine, current, fresh)) is not current:
                current = following
                probes.append(await engine.probe(current.candidate, f"Round {number}"))
            best, stale = (current, 0) if current.gain_over(best) > 0 else (best, stale + 1)
            if stale > _PATIENCE:
                break
    # With no gain so far, a harmful edit may be hiding one, which pruning will find.
    return best.candidate if best.candidate.proposals else current.candidate


async def advance(engine: Engine, current: Entrant, proposals: Sequence[Proposal]) -> Entrant:
    """With all the proposals, or if together they are clearly worse, with those that are not."""
    bundle = engine.admit(current.candidate, proposals, current.results)
    if bundle is current.candidate:
        return current
    for proposal in (added := bundle.beyond(current.candidate)):
        path = spell_path(proposal.path)
        engine.journal("proposed", f"  trying {path}: {proposal.why}", path=path)
    if (together := await race(engine, bundle, current, None)).is_won:
        return together
    for proposal in added:
        grown = engine.admit(current.candidate, [proposal], current.results)
        if (alone := await race(engine, grown, current, 0)).is_won:
            current = alone
        else:
            engine.set_back(proposal, "dropped", "the score fell with it")
    return current
