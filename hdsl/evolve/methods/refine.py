"""Refine: probe, diagnose, propose, screen, and probe again.

Edits often help only together: a rule over a result is idle until a guard makes the agent read.
So a round tries its proposals together, and keeps harmless ones even if they gain nothing.
"""

from collections.abc import Sequence

from hdsl.evolve.candidates import Candidate
from hdsl.evolve.engine import Engine
from hdsl.evolve.racing import Entrant, Race, race
from hdsl.induce.cases import diagnose, gather
from hdsl.induce.cast import Cast
from hdsl.induce.proposals import Proposal
from hdsl.syntax.tree import spell_path

ROUNDS = 6
_PATIENCE = 2
"""Rounds in a row without a gain, after which the search ends."""


async def refine(engine: Engine, cast: Cast) -> Candidate:
    current = Entrant(engine.start, await engine.probe(engine.start))
    probes, tried, stale = [current.results], set[object](), 0
    with engine.until_spent():
        for number in range(1, (engine.search.rounds or ROUNDS) + 1):
            if not (symptoms := diagnose(gather(probes, current.candidate.harness.plan))):
                break
            found = ", ".join(f"{n} {symptom.value}" for symptom, n in symptoms.most_common())
            engine.journal("diagnosis", f"Failures: {found}.")
            proposed = await engine.ask(cast.propose, current.candidate, probes)
            if not (fresh := [proposal for proposal in proposed if proposal.edit not in tried]):
                break
            tried.update(proposal.edit for proposal in fresh)
            following = await advance(engine, current, fresh)
            stale = 0 if following.gain_over(current) > 0 else stale + 1
            if following is not current:
                current = following
                probes.append(await engine.probe(current.candidate, f"Round {number}"))
            if stale > _PATIENCE:
                break
    return current.candidate


async def advance(engine: Engine, current: Entrant, proposals: Sequence[Proposal]) -> Entrant:
    """With all the proposals, or if together they do harm, with each that does none."""
    bundle = engine.admit(current.candidate, proposals, current.results)
    if bundle is current.candidate:
        return current
    for proposal in (added := bundle.beyond(current.candidate)):
        path = spell_path(proposal.path)
        engine.journal("proposed", f"  trying {path}: {proposal.why}", path=path)
    together, sifted = await race(engine, bundle, current, 0), current
    if _is_harmless(together, current):
        return together
    harmful = []
    for proposal in added:
        alone = await race(
            engine, engine.admit(sifted.candidate, [proposal], sifted.results), sifted, 0
        )
        if _is_harmless(alone, sifted):
            sifted = alone
        else:
            harmful.append(proposal)
    if together.is_won and not sifted.gain_over(current):
        return together  # It trades tasks for others, which the next round may win back.
    for proposal in harmful:
        engine.set_back(proposal, "dropped", "it breaks tasks, and mends no more")
    return sifted


def _is_harmless(raced: Race, current: Entrant) -> bool:
    return raced.is_won and bool(raced.gain_over(current) or not raced.lost_since(current))
