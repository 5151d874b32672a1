"""A task's own Python grader. It runs in a fresh sandbox, once the candidate's are stopped."""

from functools import lru_cache
from pathlib import Path

from hdsl.compiler.sources import Offer, python_source
from hdsl.diagnostics import HdslError, InputError, did_you_mean
from hdsl.events import Trace
from hdsl.probe.results import episode_json
from hdsl.probe.tasks import Task
from hdsl.runtime.endings import lost
from hdsl.runtime.stage import Executor, Production
from hdsl.wire.messages import Invoke, Output, StartWorld

_SOURCE = "the grader"


class GraderError(HdslError):
    """The grader is at fault, so the episode is not scored."""


@lru_cache(maxsize=64)
def _read(file: str) -> Offer:
    return python_source(_SOURCE, file, Path())


def find_grader(task: Task) -> tuple[Offer, str] | None:
    """Its source and its function's name. Raises `InputError` if there is no such function."""
    if task.expect.grader is None:
        return None
    file, _, name = task.expect.grader.rpartition(":")
    try:
        offer = _read(file)
    except InputError as error:
        raise task.error(str(error)) from None
    if name not in offer.tools:
        raise task.error(
            f"{file} has no function `{name}`; {did_you_mean(name, offer.tools) or 'add it'}"
        )
    if len(offer.tools[name].parameters["required"]) != 1:
        raise task.error(f"a grader has one parameter: write `def {name}(episode):`")
    return offer, name


async def run_grader(
    task: Task, trace: Trace, production: Production, executor: Executor
) -> list[str]:
    """The shortfalls that it finds."""
    if not (found := find_grader(task)):
        return []
    offer, name = found
    assert offer.source.code
    episode = episode_json(trace) | {"task": task.id, "request": task.request, "state": trace.state}
    start = StartWorld((offer.source.code,), trace.state or {}, task.world.files | trace.files)
    [parameter] = offer.tools[name].parameters["required"]
    reply = await executor.evaluate(production, start, Invoke(_SOURCE, name, {parameter: episode}))
    match reply:
        case Output(True, None):
            return []
        case Output(False, None):
            return [f"{name} returned false"]
        case Output(_, str(error)) if error.startswith("AssertionError"):
            return [f"{name}: {error.removeprefix('AssertionError: ') or 'an assertion failed'}"]
        case Output(result, error):
            raise GraderError(
                f"the grader {name}: {error or f'it returned {result!r}, not True or False'}"
            )
    # It may have run the candidate's files, which must not escape a grade by hanging it.
    return [str(lost(name, reply, production.plan).reason)]
