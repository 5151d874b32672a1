"""Fits a harness to a task, and builds the input of the task's episodes."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from hdsl.core.errors import InputError, did_you_mean
from hdsl.core.json import parse_json, to_text
from hdsl.core.types import ToolSpec
from hdsl.evaluation.task_file import task_source
from hdsl.evaluation.tasks import Task
from hdsl.evaluation.users import SimulatedUser
from hdsl.gate.redaction import Mask
from hdsl.lang.compiler.harness import Harness
from hdsl.lang.compiler.schemas import read_tool, usable
from hdsl.lang.compiler.signatures import ModuleTools
from hdsl.lang.compiler.sources import SourceTools
from hdsl.lang.expr.evaluator import Formula
from hdsl.lang.plan import EFFECTS, Effect, Plan, Tool, ToolSource
from hdsl.lang.syntax.expressions import Constant
from hdsl.models.metered import MeteredModel
from hdsl.runtime.inputs import EpisodeCallbacks, EpisodeInput, Question, SharedStart

TASK_SOURCE = "the task"
"""It holds a space, so that it cannot be taken for a name that a harness is likely to use."""

_OK = Formula(Constant("ok"))


def input_of(
    task: Task, plan: Plan, now: float, sample: str, user_model: MeteredModel | None
) -> EpisodeInput:
    async def approve(question: Question) -> bool:
        return all(task.approvals.get(guard, False) for guard in question.guards)

    user = None
    if task.user:
        mask = Mask(plan.redactions)
        mask.learn(task.context)
        user = SimulatedUser(task.user, user_model, sample, mask)
    return EpisodeInput(
        request=None if task.is_opened_by_persona else task.request,
        now=now if task.now is None else task.now,
        sample=sample,
        state={} if task.shared else task.state,
        shared=SharedStart(task.shared.message, task.initial_changes or ())
        if task.shared
        else None,
        context=task.context,
        faults=task.world.faults,
        files=task.world.files,
        callbacks=EpisodeCallbacks(approve, user),
    )


def harness_for(task: Task, harness: Harness) -> Harness:
    """Raises `InputError` if the task names a tool that its episode would not have."""
    fitted = _with_own_tools(task, harness) if task.world.brings_tools else harness
    tools, writes = fitted.plan.tools, [write.tool for write in task.expect.writes or ()]
    others = [f.tool for f in task.world.faults] + [c.tool for c in task.expect.observed or ()]
    for name in (*writes, *(task.expect.tools or ()), *others):
        if name not in tools:
            raise _unknown_tool(task, "the harness", name, list(tools))
    if reads := [name for name in writes if not tools[name].writes]:
        raise task.error(f"`expect.writes` lists `{reads[0]}`, which is a read")
    return _without_own_solution(task, fitted)


def _without_own_solution(task: Task, harness: Harness) -> Harness:
    """Examples and worked repairs quote training tasks, and a task that is shown its answer proves
    nothing."""
    plan, memory = harness.plan, harness.plan.memory
    others = tuple(example for example in plan.examples if example.request != task.request)
    repairs = tuple(r for r in memory.repairs if not r.example or r.trigger != task.request)
    if others == plan.examples and repairs == memory.repairs:
        return harness
    plan = replace(plan, examples=others, memory=replace(memory, repairs=repairs))
    return replace(harness, plan=plan)


def _with_own_tools(task: Task, harness: Harness) -> Harness:
    plan = harness.plan
    if not plan.task_tools:
        setting = "`action { task_tools: true }`"
        raise task.error(f"it brings its own tools, which the harness must allow with {setting}")
    file, tools = task.world.python, dict(plan.tools)
    brought = task_source(TASK_SOURCE, file, Path()) if file else _described(task)
    if file and task.world.tools:
        raise task.error("give `world.python` or `world.tools`, not both")
    unlisted: dict[str, Effect] = {} if file else dict.fromkeys(brought.tools, "write")
    for name, effect in (unlisted | task.world.effects).items():
        if name not in brought.tools or name in plan.aids:
            known = list(brought.tools.keys() - plan.aids.keys())
            raise _unknown_tool(task, file or "`world.tools`", name, known)
        spec, declared = brought.tools[name], plan.tools.get(name)
        tools[name] = Tool(
            name=name,
            source=TASK_SOURCE,
            description=spec.description,
            parameters=spec.parameters,
            # A task may stand in for a tool of the harness, but not weaken what is said of it.
            effect=max(effect, declared.effect if declared else effect, key=EFFECTS.index),
            external=bool(declared and declared.external),
            simulate=(declared and declared.simulate) or (None if file else _OK),
        )
    sources = plan.sources | {TASK_SOURCE: brought.source}
    return replace(harness, plan=replace(plan, tools=tools, sources=sources))


def _described(task: Task) -> SourceTools:
    specs = {spec.name: spec for spec in _read_tools(to_text(task.world.tools))}
    return SourceTools(ToolSource(name=TASK_SOURCE), ModuleTools(specs))


@lru_cache(maxsize=1024)
def _read_tools(text: str) -> list[ToolSpec]:
    return [usable(read_tool(tool)) for tool in parse_json(text)]


def _unknown_tool(task: Task, owner: str, name: str, known: list[str]) -> InputError:
    help = did_you_mean(name, known)
    return task.error(f"{owner} has no tool `{name}`" + (f"; {help}" if help else ""))
