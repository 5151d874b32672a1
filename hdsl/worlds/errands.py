"""Tasks for some tools and their state, and the check that an independent solver can do each."""

import json
import random
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product

from hdsl.expr.signals import fit
from hdsl.expr.values import equal, frozen
from hdsl.gate.arguments import Validator, read_arguments
from hdsl.induce.cases import writes_among
from hdsl.induce.lookups import required, sound_alike
from hdsl.plan import Plan, Tool
from hdsl.probe.tasks import Expectation, Task, Write
from hdsl.wire.data import Json, JsonObject
from hdsl.wire.terms import Step
from hdsl.worlds.mutations import RejectedError
from hdsl.worlds.workshop import Workshop

_PHRASINGS = (
    "{Job}: {details}.",
    "Please {job}, with {details}.",
    "I need you to {job} ({details}).",
)
_TRIES = 20
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[^\s,()]*[^\s,().:]')


@dataclass(frozen=True)
class Errand:
    request: str
    writes: Sequence[Step]
    """What its author means by it."""


Solver = Callable[[Workshop, Sequence[Task]], Awaitable[list[list[Step]]]]
"""Finds calls for each task. It is given their requests and worlds, but not what they expect."""


async def invent(
    workshop: Workshop, state: JsonObject, count: int, rng: random.Random
) -> list[Errand]:
    """Tries the write tools in turn on values from the state, and words the calls that work."""
    world, errands = Task(id="trial", request="", state=state), dict[object, Errand]()
    writes = [tool for tool in workshop.arm.harness.plan.tools.values() if tool.writes]
    for tool in islice(cycle(writes), count * _TRIES):
        args = {name: rng.choice(_values(tool, name, state)) for name in required(tool)}
        if (key := frozen([tool.name, args])) not in errands and len(errands) < count:
            trace = await workshop.perform(world, [step := Step(tool.name, args)])
            if writes_among(trace.calls, workshop.plan(world)) and (
                tool.external or trace.state != state
            ):
                errands[key] = Errand(_worded(tool, args, rng), [step])
    return list(errands.values())


def _values(tool: Tool, name: str, state: JsonObject) -> list[Json]:
    """Those that the state holds under such a name, or else any of the right type."""
    schema = tool.parameters.get("properties", {}).get(name, {})
    fits, is_key = Validator(schema).problem, name.endswith("id") or name == required(tool)[0]
    held = [(label, value) for label, value in _labelled(state, "") if not fits(value)]
    named = [value for label, value in held if label == name]
    stem = name.partition("_")[0]
    if named and is_key and stem != name:  # Another table may refer to only a few of the records.
        named += [v for label, v in held if label in (stem, f"{stem}s") and v not in named]
    alike = [
        v
        for label, v in held
        if sound_alike(label, name) or (is_key and label.startswith(stem[:4]))
    ]
    plain = [v for v in (*schema.get("enum", ()), True, False, 1, 2, 3, 5, 10, 20) if not fits(v)]
    return named or alike or plain or [value for _, value in held] or [None]


def _labelled(value: Json, label: str) -> Iterator[tuple[str, Json]]:
    """A table's keys go under the table's name, and a field's values under the field's."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [(label, key)] * (bool(label) and isinstance(item, dict))
            yield from _labelled(item, "" if label and isinstance(item, dict) else key)
    elif isinstance(value, list):
        for item in value:
            yield from _labelled(item, "" if isinstance(item, dict) else label)
    elif value is not None:
        yield label, value


def _worded(tool: Tool, args: JsonObject, rng: random.Random) -> str:
    job = re.split(r"\.\s|\n", tool.description)[0].strip(". ") or tool.name.replace("_", " ")
    spelt = {
        n: v if isinstance(v, str) and _TOKEN.fullmatch(v) else json.dumps(v, ensure_ascii=False)
        for n, v in args.items()
    }
    details = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in spelt.items())
    return (
        rng.choice(_PHRASINGS).format(Job=job, job=job[0].lower() + job[1:], details=details)
        if args
        else f"{job}."
    )


async def solve_by_reading(workshop: Workshop, tasks: Sequence[Task]) -> list[list[Step]]:
    """With no model: the tool that fits the request best, on the words after each parameter's."""
    return [await _first_that_works(workshop, task) for task in tasks]


async def _first_that_works(workshop: Workshop, task: Task) -> list[Step]:
    for step in islice(_readings(workshop.plan(task), task.request), _TRIES):
        if all(call.succeeded for call in (await workshop.perform(task, [step])).calls):
            return [step]
    return []


def _readings(plan: Plan, request: str) -> Iterator[Step]:
    writes = (tool for tool in plan.tools.values() if tool.writes)
    for tool in sorted(writes, key=lambda tool: -fit(tool.spec, request)):
        names = required(tool)
        tails = (request.rpartition(f"{name.replace('_', ' ')} ")[2] for name in names)
        options = (
            [
                value
                for token in _TOKEN.findall(tail)[:1]
                for value in (read_arguments(token, {}), token)
            ]
            for tail in tails
        )
        for values in product(*options):
            if not Validator(tool.parameters).problem(
                args := dict(zip(names, values, strict=True))
            ):
                yield Step(tool.name, args)


async def verify(
    workshop: Workshop, state: JsonObject, errands: Sequence[Errand], solver: Solver
) -> tuple[list[Task], list[JsonObject]]:
    """The tasks on which the solver did just what the author meant, and why the others fail."""
    blank = [
        Task(id=f"t{n}", request=errand.request, state=state) for n, errand in enumerate(errands, 1)
    ]
    tasks, rejected = [], []
    for task, errand, steps in zip(blank, errands, await solver(workshop, blank), strict=True):
        try:
            tasks.append(await _verified(workshop, task, errand, steps))
        except RejectedError as error:
            rejected.append({"task": errand.request, "reason": str(error)})
    return tasks, rejected


async def _verified(workshop: Workshop, task: Task, errand: Errand, steps: Sequence[Step]) -> Task:
    plan, meant = workshop.plan(task), await workshop.perform(task, errand.writes)
    if not errand.writes or len(writes_among(meant.calls, plan)) < len(errand.writes):
        errors = (call.error for call in meant.calls if call.error)
        raise RejectedError(f"its own writes do not work: {next(errors, 'it has none')}")
    done = await workshop.perform(task, steps)
    made, wanted = (
        Counter(frozen([c.tool, c.args]) for c in writes_among(t.calls, plan))
        for t in (done, meant)
    )
    if made != wanted or not equal(done.state, meant.state):
        raise RejectedError("the solver, given only the request, did something else")
    expect = Expectation(
        outcome="done", writes=tuple(Write(tool=s.tool, args=s.args) for s in errand.writes)
    )
    trajectory = tuple(
        Write(tool=call.tool, args=call.args) for call in done.calls if call.succeeded
    )
    return task.model_copy(update={"expect": expect, "trajectory": trajectory})
