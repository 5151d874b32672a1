"""Refine: probe, diagnose, propose, screen, and probe again; then trim what adds nothing.

Edits often help only together: a rule over a result is idle until a guard makes the agent read.
So each round takes all the proposals that survive, even if the score dips, and the best is kept.
"""

from contextlib import suppress
from dataclasses import dataclass

from hdsl.evolve.engine import Candidate, Engine, RefusedError, Role
from hdsl.evolve.screening import screen
from hdsl.induce.cases import diagnose, gather
from hdsl.induce.proposals import Proposal
from hdsl.probe.results import Results
from hdsl.probe.statistics import compare
from hdsl.store.ledger import OutOfBudgetError
from hdsl.syntax.tree import spell_path

ROUNDS = 6
_PATIENCE = 2
"""Rounds in a row without a gain, after which the search ends."""


@dataclass
class _Best:
    candidate: Candidate
    results: Results


async def refine(engine: Engine, proposer: Role[list[Proposal]]) -> Candidate:
    baseline = await engine.probe(engine.start, "Training, before")
    best = _Best(engine.start, baseline)
    try:
        furthest = await _walk(engine, proposer, best)
        await _drop_harmful(engine, best, furthest, baseline)
    except OutOfBudgetError:
        engine.journal("budget", "The search has used its share of the model calls.")
    await _drop_idle(engine, best)
    await engine.probe(best.candidate, None)  # It is on record; this puts it in the lineage.
    return best.candidate


async def _walk(engine: Engine, proposer: Role[list[Proposal]], best: _Best) -> _Best:
    current, probes, stale = best.candidate, [best.results], 0
    tried: set[object] = set()
    for number in range(1, ROUNDS + 1):
        cases = gather(probes, current.harness.plan)
        found = ", ".join(f"{n} {symptom.value}" for symptom, n in diagnose(cases).most_common())
        engine.journal("diagnosis", f"Failures: {found or 'none'}.")
        proposals = [p for p in engine.ask(proposer, current, cases) if p.edit not in tried]
        tried.update(proposal.edit for proposal in proposals)
        following = current
        for proposal in proposals:
            following = _admit(engine, proposal, current, following, probes[-1])
        if following is current:
            break
        current = following
        probes.append(await engine.probe(current, f"Training, round {number}"))
        stale = 0 if _improve(best, current, probes[-1]) else stale + 1
        if stale > _PATIENCE:
            break
    return _Best(current, probes[-1])


def _admit(
    engine: Engine, proposal: Proposal, current: Candidate, following: Candidate, recorded: Results
) -> Candidate:
    """`following` with the proposal added, or as it was if the proposal does not survive."""
    path = spell_path(proposal.path)
    try:
        effect = screen(engine.apply([*current.proposals, proposal]).harness, recorded)
        if not effect.promising:
            raise RefusedError(f"it would disturb {effect.passes_changed} episodes that pass")
        following = engine.apply([*following.proposals, proposal])
    except RefusedError as error:
        engine.journal("refused", f"  refused {path} ({proposal.why}): {error}", path=path)
    else:
        engine.journal("proposed", f"  trying {path}: {proposal.why}", path=path)
    return following


def _improve(best: _Best, candidate: Candidate, results: Results) -> bool:
    better = compare(best.results.points(), results.points()).gain > 0
    if better:
        best.candidate, best.results = candidate, results
    return better


def _without(engine: Engine, candidate: Candidate, dropped: Proposal) -> Candidate:
    return engine.apply([proposal for proposal in candidate.proposals if proposal != dropped])


async def _drop_harmful(engine: Engine, best: _Best, furthest: _Best, baseline: Results) -> None:
    """If tasks that passed at the start now fail, looks for an edit to blame, on those alone."""
    suspect = furthest if best.candidate is engine.start else best
    passed_before = {episode.task.id for episode in baseline.scored if episode.passed}
    for proposal in suspect.candidate.proposals:
        failing = (e.task for e in suspect.results.scored if not e.passed)
        broken = [task for task in failing if task.id in passed_before and not task.must_abstain]
        if not broken:
            return
        with suppress(RefusedError):
            trimmed = _without(engine, suspect.candidate, proposal)
            mended = await engine.probe(trimmed, None, broken[:3])
            if all(episode.passed for episode in mended.episodes):
                results = await engine.probe(trimmed, f"Without {spell_path(proposal.path)}")
                if compare(suspect.results.points(), results.points()).gain > 0:
                    suspect = _Best(trimmed, results)
                    _improve(best, trimmed, results)


async def _drop_idle(engine: Engine, best: _Best) -> None:
    """Drops each edit without which the recorded replies still serve, and nothing else changes."""
    for proposal in reversed(best.candidate.proposals):
        with suppress(RefusedError):
            trimmed = _without(engine, best.candidate, proposal)
            results = await engine.replay(trimmed)
            if results and _conduct(results) == _conduct(best.results):
                path = spell_path(proposal.path)
                engine.journal("dropped", f"  dropped {path}: it adds nothing", path=path)
                best.candidate, best.results = trimmed, results


def _conduct(results: Results) -> list[object]:
    return [
        (e.trace.ending, [(call.tool, call.args, call.verdict) for call in e.trace.calls])
        for e in results.episodes
    ]
