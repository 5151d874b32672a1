"""Puts the kinds of induction together."""

from collections.abc import Sequence

from hdsl.induce.abstention import abstention_rule, false_alarms, missing_blockers
from hdsl.induce.blockers import Blocker
from hdsl.induce.dialogue import ask_first, refusals
from hdsl.induce.discipline import read_first, use_a_tool
from hdsl.induce.dossier import Dossier
from hdsl.induce.examples import solved_examples
from hdsl.induce.general import doubt_rules, look_first
from hdsl.induce.grounding import grounded_ids
from hdsl.induce.lookups import Lookups, find_lookups
from hdsl.induce.moments import find_moments
from hdsl.induce.obstacles import blocking_guards, tight_budgets
from hdsl.induce.proposals import Proposal, Writer
from hdsl.induce.repeats import no_repeats
from hdsl.induce.scouting import discovered, scouted


async def propose(dossier: Dossier) -> list[Proposal]:
    plan, writer, cases = dossier.harness.plan, Writer(dossier.harness), await scouted(dossier)
    evident = find_lookups(plan, cases)
    guessed = {k: writes for k, writes in discovered(plan, cases).items() if k not in evident}
    every = evident | guessed
    evidence = find_moments(cases, every)
    blockers = missing_blockers(writer, evidence, every)
    lookups = evident | _needed(writer, guessed, blockers)
    reads = list(read_first(writer, cases, lookups))
    return [
        *look_first(writer, reads),
        *reads,
        *ask_first(writer, cases),
        *refusals(writer, cases),
        *no_repeats(writer, cases),
        *grounded_ids(writer, cases),
        *use_a_tool(writer, cases),
        *false_alarms(plan, evidence),
        *(abstention_rule(writer, blocker, evidence) for blocker in blockers),
        *doubt_rules(writer, dossier.harness, cases),
        *solved_examples(writer, cases, lookups, dossier.rng),
        *blocking_guards(plan, cases),
        *tight_budgets(plan, cases),
    ]


def _needed(writer: Writer, guessed: Lookups, blockers: Sequence[Blocker]) -> Lookups:
    """A guessed read is worth an agent's turn only if a rule rests on it."""
    watched = {tool for blocker in blockers if blocker.when == "after" for tool in blocker.tools}
    needed = {lookup for blocker in blockers for lookup in blocker.reads}
    needed |= {
        g for g in guessed if g.read in watched or writer.already_requires(f"seen({g.query})")
    }
    needed |= {lookup.via for lookup in needed if lookup.via}
    return {lookup: writes for lookup, writes in guessed.items() if lookup in needed}
