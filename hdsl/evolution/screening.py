"""Tries a rule on recorded episodes, before any model call is spent on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hdsl.evaluation.grading import writes_among
from hdsl.evaluation.results import Results
from hdsl.evaluation.task_worlds import harness_for
from hdsl.evaluation.tasks import Task
from hdsl.events import Called, Trace
from hdsl.evolution.overreach import added_rules
from hdsl.gate.decisions import Decision
from hdsl.gate.partial_eval import is_detour
from hdsl.gate.policy import Policy
from hdsl.gate.replay import first_intervention
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.plan import Plan


@dataclass(frozen=True)
class Screening:
    """How many recorded episodes a new rule would have changed."""

    failures_changed: int
    passes_changed: int

    @property
    def promising(self) -> bool:
        """An edit that is no rule changes nothing here, and only a probe can judge it."""
        return self.passes_changed == 0 or self.failures_changed > self.passes_changed


def screen(
    harness: Harness,
    parent: Harness,
    recorded: Results,
    probed_reads: Mapping[str, Sequence[Called]],
) -> Screening:
    """The rules that `harness` has and `parent` lacks. `probed_reads` has reads by task."""
    changed, new = [], tuple(added_rules(parent.plan, harness.plan))
    for episode in recorded.scored if new else ():
        task, trace = episode.task, episode.trace
        policy = Policy(replace(harness_for(task, harness).plan, rules=new))
        reads = probed_reads.get(task.id, ())
        decision = first_intervention(policy, trace) or _on_reading(policy, trace, reads)
        if decision and not (episode.passed and _is_harmless(decision, task, policy.plan)):
            changed.append(episode.passed)
    return Screening(changed.count(False), changed.count(True))


def _on_reading(policy: Policy, trace: Trace, reads: Sequence[Called]) -> Decision | None:
    """A rule over a read that the agent skipped is idle only until a guard makes it look."""
    writes = writes_among(trace.calls, policy.plan)[:1]
    events = (trace.events[0], *(call for call in reads if call.succeeded), *writes)
    decision = first_intervention(policy, trace.model_copy(update={"events": events}))
    return decision if decision and decision.verdict == "abstain" else None


def _is_harmless(decision: Decision, task: Task, plan: Plan) -> bool:
    if decision.verdict == "abstain":
        return task.must_abstain
    return all(is_detour(plan, rule) for rule in decision.rules)
