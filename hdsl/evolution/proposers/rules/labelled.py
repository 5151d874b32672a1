"""From graded episodes: each rule learner's edits, in order."""

from collections.abc import Sequence
from dataclasses import replace

from hdsl.evolution.proposals import EditBuilder, Proposal
from hdsl.evolution.proposer import ProposalContext
from hdsl.evolution.proposers.rules import abstain_tool
from hdsl.evolution.proposers.rules.abstention import (
    AbstainCandidate,
    abstention_rule,
    false_alarms,
    missing_rules,
)
from hdsl.evolution.proposers.rules.across_domains import shared_lessons
from hdsl.evolution.proposers.rules.decision_points import find_decision_points
from hdsl.evolution.proposers.rules.dialogue import ask_first, refusals
from hdsl.evolution.proposers.rules.examples import solved_examples
from hdsl.evolution.proposers.rules.grounding import grounded_ids
from hdsl.evolution.proposers.rules.lookups import Lookups, find_lookups
from hdsl.evolution.proposers.rules.narrowing import best_fit, copy_arguments
from hdsl.evolution.proposers.rules.ordering_rules import read_first, use_a_tool
from hdsl.evolution.proposers.rules.read_probing import discovered, with_probed_reads
from hdsl.evolution.proposers.rules.relaxations import blocking_guards, tight_budgets
from hdsl.evolution.proposers.rules.repeats import no_repeats
from hdsl.evolution.proposers.rules.tool_agnostic_rules import doubt_rules, look_first


async def propose(context: ProposalContext) -> list[Proposal]:
    plan, builder = context.harness.plan, EditBuilder(context.harness)
    cases = await with_probed_reads(context)
    evident = find_lookups(plan, cases)
    guessed = {k: writes for k, writes in discovered(plan, cases).items() if k not in evident}
    every = evident | guessed
    evidence = find_decision_points(cases, every)
    shared = await shared_lessons(builder, context)
    unsolved = [point for point in evidence.stop if point.case.task.id not in shared.solved]
    rules = missing_rules(builder, replace(evidence, stop=unsolved), every)
    lookups = evident | _needed(builder, guessed, rules)
    reads = list(read_first(builder, cases, lookups))
    return [
        *shared.guards,
        *(look_first(builder, reads[0].why) if reads and not shared.cases else ()),
        *reads,
        *ask_first(builder, cases),
        *refusals(builder, cases),
        *no_repeats(builder, shared.cases or cases),
        *grounded_ids(builder, cases),
        *use_a_tool(builder, cases),
        *false_alarms(plan, evidence),
        *shared.rules,
        *(abstention_rule(builder, rule, evidence) for rule in rules),
        *(doubts := list(doubt_rules(builder, context.harness, cases))),
        *abstain_tool.drop_if_uninformative(context.harness, cases, doubts),
        *best_fit(builder, context.harness, cases),
        *copy_arguments(context.harness, cases),
        *solved_examples(builder, shared.to_quote(cases), lookups, context.rng),
        *blocking_guards(plan, cases),
        *tight_budgets(plan, cases),
    ]


def _needed(builder: EditBuilder, guessed: Lookups, rules: Sequence[AbstainCandidate]) -> Lookups:
    """A guessed read is worth an agent's turn only if a rule rests on it."""
    watched = {tool for rule in rules if rule.when == "after" for tool in rule.tools}
    needed = {lookup for rule in rules for lookup in rule.reads}
    needed |= {lookup for lookup in guessed if lookup.read in watched}
    needed |= {lookup for lookup in guessed if builder.already_requires(f"seen({lookup.query})")}
    needed |= {lookup.via for lookup in needed if lookup.via}
    return {lookup: writes for lookup, writes in guessed.items() if lookup in needed}
