"""Two kinds of evidence for taking the `abstain` tool from a model, and leaving that to rules."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from hdsl.core.text import counted
from hdsl.edit.operators import Set
from hdsl.evolution.diagnosis import Case
from hdsl.evolution.proposals import Proposal
from hdsl.lang.compiler.builtin_tools import ABSTAIN
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.plan import Plan

_OFFERED = ("abstention", "offered")
_FEWEST_WRONG = 2
_LEAST_GAP = 0.5
"""By how much more often an agent gives up on infeasible tasks, if it can tell them apart."""


def drop_if_never_right(plan: Plan, cases: Sequence[Case]) -> Iterator[Proposal]:
    """A model that is never right to give up can only lose feasible tasks by it."""
    blocked = [case for case in cases if case.task.must_abstain]
    passes = (episode for case in blocked for episode in case.episodes if episode.passed)
    is_useless = blocked and all(episode.trace.ending.rule for episode in passes)
    if is_useless and ABSTAIN.name in plan.aids:
        why = f"the model itself rightly abstained on none of {counted(len(blocked), 'task')}"
        yield Proposal(_OFFERED, Set(_OFFERED, "false"), why)


def drop_if_uninformative(
    harness: Harness, cases: Sequence[Case], new_rules: Sequence[Proposal]
) -> Iterator[Proposal]:
    """Where the agent's own abstentions say little about the task, and a rule can take over."""
    has_rule = new_rules or any(rule.action == "abstain" for rule in harness.plan.rules)
    if not has_rule or harness.document.find(_OFFERED):
        return
    own = [case for case in cases if case.task.world.brings_tools]
    wrong = [_gave_up(case) for case in own if not case.task.must_abstain]
    right = [_gave_up(case) for case in own if case.task.must_abstain]
    if right and sum(wrong) >= _FEWEST_WRONG and fmean(right) - fmean(wrong) < _LEAST_GAP:
        why = f"it gave up on {sum(wrong)} of {len(wrong)} feasible tasks"
        why += f", and on {sum(right)} of {len(right)} others"
        yield Proposal(_OFFERED, Set(_OFFERED, "false"), why)


def _gave_up(case: Case) -> bool:
    ending = case.latest.trace.ending
    return ending.outcome == "abstained" and not ending.rule
