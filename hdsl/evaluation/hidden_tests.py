"""Grades by a task's own tests. They run in a fresh sandbox, on the files as they were left."""

from contextlib import suppress
from dataclasses import replace

from hdsl.core.frames import CommandExited, Reply, RunCommand
from hdsl.core.json import Json, parse_json
from hdsl.evaluation.graders import GraderError
from hdsl.evaluation.grading import final_tree
from hdsl.evaluation.repositories import Verifier
from hdsl.evaluation.tasks import Task
from hdsl.events import Trace
from hdsl.lang.expr.values import is_number
from hdsl.runtime.executor import Executor, GraderCall, PreparedHarness
from hdsl.runtime.failures import lost
from hdsl.sandbox.trees import overlaid, pieces_of

_SHOWN = 600
_HARBOR = ("/bin/sh", "-c", "chmod +x /tests/test.sh && /tests/test.sh")


async def run_tests(
    task: Task, trace: Trace, prepared: PreparedHarness, verifier: Verifier, executor: Executor
) -> tuple[float | None, list[str]]:
    """The reward, if they give one, and the shortfalls."""
    expect, limits = task.expect, prepared.plan.sandbox
    if not (expect.command or expect.reward):
        return None, []
    tree = verifier.working_folder(final_tree(task, trace, prepared))
    tests, seconds = verifier.tests, expect.time or limits.tool_time
    if expect.command:
        tree, run = overlaid(tree, tests), RunCommand(("/bin/sh", "-c", expect.command))
    else:
        run = RunCommand(_HARBOR, tests=tuple(pieces_of(tests)))
    match await executor.evaluate(prepared, GraderCall(tree, run, seconds)):
        case CommandExited() as exited if expect.reward:
            return _rewarded(exited, expect.score or 1)
        case CommandExited(status) as exited:
            return None, [f"the tests exited with {status}: {_printed(exited)}"] if status else []
        case Reply(error=str(error)):
            raise GraderError(f"the tests cannot be started: {error}")
        case reply:  # The candidate's files must not escape a grade by hanging them.
            timed = replace(prepared.plan, sandbox=replace(limits, tool_time=seconds))
            return None, [str(lost("the tests", reply, timed).reason)]


def _rewarded(exited: CommandExited, least: float) -> tuple[float | None, list[str]]:
    """Work that breaks the test script has failed, so a missing reward is a shortfall."""
    reward: Json = None
    with suppress(ValueError):
        reward = parse_json(exited.reward or "")
    if isinstance(reward, dict):
        reward = reward.get("reward", next(iter(reward.values())) if len(reward) == 1 else None)
    if not (is_number(reward) and 0 <= reward <= 1):
        help = "if they download something, pass --grader-network"
        return None, [f"the tests left no reward from 0 to 1; {help}: {_printed(exited)}"]
    return reward, [] if reward >= least else [f"the reward is {reward:g}: {_printed(exited)}"]


def _printed(exited: CommandExited) -> str:
    return f"{exited.output}\n{exited.errors}".strip()[-_SHOWN:]
