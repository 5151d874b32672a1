"""What every job that runs tasks opens."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path

from hdsl.api.context import RunContext, experience_of, open_run
from hdsl.api.settings import Settings
from hdsl.core.digests import digest, digest_of
from hdsl.core.errors import InputError
from hdsl.core.json import JsonObject
from hdsl.evaluation.graders import find_grader
from hdsl.evaluation.prober import Arm, Prober
from hdsl.evaluation.repositories import Repositories
from hdsl.evaluation.task_worlds import TASK_SOURCE, harness_for
from hdsl.evaluation.tasks import Task
from hdsl.gate.unknowns import UnknownRuleWarner
from hdsl.lang.compiler.harness import Harness
from hdsl.outside.files import agent_files
from hdsl.sandbox.workspace import read_workspace

_USUAL_JOBS = 4


@dataclass(frozen=True)
class Job:
    """A stored run, ready to probe each harness under each model."""

    context: RunContext
    prober: Prober
    arms: list[Arm]


@asynccontextmanager
async def open_probing(
    command: str,
    harnesses: Sequence[Harness],
    tasks: Sequence[Task],
    settings: Settings,
    options: JsonObject,
) -> AsyncIterator[Job]:
    settings = replace(settings, sandbox=_sandbox_for(tasks, settings))
    for harness in harnesses:
        check_fit(harness, tasks, settings)
    graders = [found[0].source for task in tasks if (found := find_grader(task))]
    labels = {Path(task.place.rpartition(":")[0]) for task in tasks if task.place}
    tests = {Path(folder) for task in tasks if (folder := task.expect.hidden or task.expect.reward)}
    harbor = {file.parent for file in labels if file.name == "task.toml"}  # With their solutions.
    withheld = {*labels, *tests, *harbor, *(Path(str(g.file)) for g in graders), settings.store}
    workspaces = [read_workspace(h.folder, h.plan.sandbox, withheld) for h in harnesses]
    memories = [experience_of(harness.plan, settings) for harness in harnesses]
    with_tools = (harness_for(task, harnesses[0]) for task in tasks if task.world.python)
    own_tools = {harness.plan.sources[TASK_SOURCE].digest for harness in with_tools}
    inputs = options | {
        "harness": [digest(harness.text + harness.plan.identity()) for harness in harnesses],
        "texts": [digest(harness.text) for harness in harnesses],
        "tasks": digest("".join([*map(_identity, tasks), *sorted(own_tools)])),
        "graders": sorted({grader.digest for grader in graders}),
        "files": [workspace.digest for workspace in workspaces],
        "experience": digest_of(memories),
    }
    async with AsyncExitStack() as stack:
        repositories = stack.enter_context(closing(Repositories(withheld, settings.progress.info)))
        if with_repository := [task for task in tasks if task.has_repository]:
            ready = (
                repositories.identity(t, h.plan.sandbox) for h in harnesses for t in with_repository
            )
            inputs["repositories"] = digest(" ".join(ready))
        if settings.grader_network:
            inputs["grader network"] = True
        plans = [harness.plan for harness in harnesses]
        context = await stack.enter_async_context(open_run(command, plans, settings, inputs))
        context.run.note("tasks", {task.id: [task.group, task.split] for task in tasks})
        jobs = settings.jobs or min(context.models[0].slots, _USUAL_JOBS)
        # Only of the user's own rules: most of those that evolution tries are thrown away.
        warner = UnknownRuleWarner((h.plan for h in harnesses), settings.progress.warn)
        prober = Prober(
            context.executor,
            context.run,
            context.budget,
            jobs,
            settings.progress,
            context.user_model,
            warner=warner,
            repositories=repositories,
            grader_network=settings.grader_network,
            agent_files=agent_files,
        )
        parts = list(zip(harnesses, workspaces, memories, strict=True))
        arms = [
            Arm(h, model, files, known) for model in context.models for h, files, known in parts
        ]
        yield Job(context, prober, arms)


def _sandbox_for(tasks: Sequence[Task], settings: Settings) -> object:
    task = next((task for task in tasks if task.world.needs_docker), None)
    if not (task or settings.grader_network):
        return settings.sandbox or "auto"
    if settings.sandbox not in (None, "auto", "docker"):
        needing = (
            f"the image or set-up step of the task `{task.id}`" if task else "--grader-network"
        )
        raise InputError(f"{needing} needs --sandbox docker")
    return "docker"


def _identity(task: Task) -> str:
    return digest(task.model_dump_json()) + (task.shared.message.digest if task.shared else "")


def check_fit(harness: Harness, tasks: Sequence[Task], settings: Settings) -> None:
    """Before anything is started or spent."""
    for task in tasks:
        harness_for(task, harness)
        if harness.plan.agent and (task.user or task.world.faults or task.world.python):
            cause = "an outside agent gets one request and runs its own tools"
            raise task.error(f"{cause}, so it can have no `user`, `faults` or `world.python`")
        if task.user and task.user.persona and not settings.user_model:
            raise task.error("its user is a persona; name a model to play it with --user-model")
