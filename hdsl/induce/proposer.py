"""Puts the kinds of induction together."""

import random
from collections.abc import Sequence

from hdsl.compiler.harness import Harness
from hdsl.induce.abstention import abstention_rules
from hdsl.induce.cases import Case
from hdsl.induce.dialogue import ask_first, refusals
from hdsl.induce.discipline import read_first, repeat_limits, write_count
from hdsl.induce.examples import solved_examples
from hdsl.induce.lookups import find_lookups
from hdsl.induce.moments import find_moments
from hdsl.induce.obstacles import blocking_guards, tight_budgets
from hdsl.induce.proposals import Proposal, Writer


def propose(harness: Harness, cases: Sequence[Case], rng: random.Random) -> list[Proposal]:
    plan, writer = harness.plan, Writer(harness)
    lookups = find_lookups(plan, cases)
    return [
        *read_first(writer, cases, lookups),
        *ask_first(writer, cases),
        *refusals(writer, cases),
        *write_count(writer, cases),
        *repeat_limits(plan, cases, lookups),
        *abstention_rules(writer, find_moments(cases), lookups),
        *solved_examples(writer, cases, lookups, rng),
        *blocking_guards(plan, cases),
        *tight_budgets(plan, cases),
    ]
