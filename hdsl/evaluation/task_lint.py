"""Whether a set of tasks can tell a better harness from a worse one."""

from collections.abc import Iterator, Sequence

from hdsl.evaluation.grading import shortfalls
from hdsl.evaluation.prober import Arm
from hdsl.evaluation.statistics import FEWEST_GROUPS
from hdsl.evaluation.task_worlds import harness_for
from hdsl.evaluation.tasks import Task
from hdsl.events import Ending, Outcome, Trace
from hdsl.runtime.executor import PreparedHarness


def weaknesses(arm: Arm, tasks: Sequence[Task]) -> Iterator[str]:
    groups = len({task.group for task in tasks if task.split == "validation"})
    if groups < FEWEST_GROUPS:
        limit = f"no gain can be shown on fewer than {FEWEST_GROUPS}"
        yield f"validation has {groups} pairs or single tasks, and {limit}"
    if idle := [task for task in tasks if _passes_idly(arm, task, "done")]:
        yield f"doing nothing passes {len(idle)} of the {len(tasks)} tasks, such as `{idle[0].id}`"
    if (share := sum(_passes_idly(arm, task, "abstained") for task in tasks) / len(tasks)) > 2 / 3:
        yield f"{share:.0%} of the tasks pass if the agent gives up at once; add feasible ones"


def _passes_idly(arm: Arm, task: Task, outcome: Outcome) -> bool:
    plan = harness_for(task, arm.harness).plan
    if task.expect.grader or task.has_repository:
        return False
    trace = Trace(now=0, context={}, ending=Ending(outcome=outcome, answer=""))
    trace = trace.model_copy(update={"state": task.state, "changes": task.initial_changes})
    prepared = PreparedHarness(plan, arm.harness.folder, "", arm.workspace)
    return not any(shortfalls(task, trace, prepared))
