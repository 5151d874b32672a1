"""A task's own Python grader. It runs in a fresh sandbox, once the candidate's are stopped."""

from pathlib import Path

from hdsl.core.errors import HdslError, InputError, did_you_mean
from hdsl.core.frames import Reply, RunGrader, StartWorld
from hdsl.evaluation.grading import final_tree
from hdsl.evaluation.task_file import task_source
from hdsl.evaluation.tasks import Task
from hdsl.events import Trace
from hdsl.lang.compiler.sources import SourceTools
from hdsl.logs.transcript import episode_json
from hdsl.runtime.executor import Executor, GraderCall, PreparedHarness
from hdsl.runtime.failures import lost
from hdsl.runtime.inputs import SharedStart

_SOURCE = "the grader"


class GraderError(HdslError):
    """The grader is at fault, so the episode is not scored."""


def find_grader(task: Task) -> tuple[SourceTools, str] | None:
    """Its source and its function's name. Raises `InputError` if there is no such function."""
    if task.expect.grader is None:
        return None
    file, _, name = task.expect.grader.rpartition(":")
    try:
        grader = task_source(_SOURCE, file, Path())
    except InputError as error:
        raise task.error(str(error)) from None
    if name not in grader.tools:
        help = did_you_mean(name, grader.tools) or "add it"
        raise task.error(f"{file} has no function `{name}`; {help}")
    if len(grader.tools[name].parameters["required"]) != 1:
        raise task.error(f"a grader has one parameter: write `def {name}(episode):`")
    return grader, name


async def run_grader(
    task: Task, trace: Trace, prepared: PreparedHarness, executor: Executor
) -> tuple[float | None, list[str]]:
    """The score, if it gave a number, and the shortfalls that it finds."""
    if not (found := find_grader(task)):
        return None, []
    grader, name = found
    if task.shared and trace.changes is None:
        return None, ["the final state could not be read"]
    reply = await executor.evaluate(prepared, _grader_call(task, trace, prepared, grader, name))
    least = task.expect.score or 1
    match reply:
        case Reply(bool(passed), None):
            return None, [] if passed else [f"{name} returned false"]
        case Reply(int(score) | float(score), None) if 0 <= score <= 1:
            return score, [] if score >= least else [f"{name} gave {score:g}, under {least:g}"]
        case Reply(_, str(error)) if error.startswith("AssertionError"):
            cause = error.removeprefix("AssertionError: ") or "an assertion failed"
            return None, [f"{name}: {cause}"]
        case Reply(result, error):
            wrong = f"it returned {result!r}, not True, False or a number from 0 to 1"
            raise GraderError(f"the grader {name}: {error or wrong}")
    # It may have run the candidate's files, which must not escape a grade by hanging it.
    return None, [str(lost(name, reply, prepared.plan).reason)]


def _grader_call(
    task: Task, trace: Trace, prepared: PreparedHarness, grader: SourceTools, name: str
) -> GraderCall:
    assert grader.source.code
    episode = episode_json(trace) | {"task": task.id, "request": trace.request}
    [parameter] = grader.tools[name].parameters["required"]
    start = StartWorld((grader.source.code,), trace.state or {})
    shared = SharedStart(task.shared.message, trace.changes or ()) if task.shared else None
    call, seconds = RunGrader(_SOURCE, name, parameter, episode), prepared.plan.sandbox.tool_time
    return GraderCall(final_tree(task, trace, prepared), call, seconds, start, shared)
