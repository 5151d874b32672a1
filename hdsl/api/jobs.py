"""Probe and evolve."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hdsl.api.compiling import first_request
from hdsl.api.session import Receipt, Session, experience_of, learn, open_session, price_of
from hdsl.api.settings import Settings
from hdsl.compiler.harness import Harness
from hdsl.diagnostics import InputError
from hdsl.evolve.engine import Engine
from hdsl.evolve.evolution import Evolution, run_evolution
from hdsl.evolve.methods.refine import ROUNDS, refine
from hdsl.induce.proposer import propose
from hdsl.isolation.workspace import read_workspace
from hdsl.plan import digest
from hdsl.probe.estimate import Spend, estimate
from hdsl.probe.graders import find_grader
from hdsl.probe.prober import Arm, Prober
from hdsl.probe.results import Results
from hdsl.probe.statistics import FEWEST_GROUPS
from hdsl.probe.task_worlds import TASK_SOURCE, harness_for
from hdsl.probe.tasks import Task
from hdsl.syntax.tree import TreePath
from hdsl.wire.data import JsonObject, to_text

METHODS = {"refine": refine}
PROPOSERS = {"induce": propose}

_USUAL_JOBS = 4


@dataclass(frozen=True)
class Search:
    method: str = "refine"
    proposer: str = "induce"
    seed: int = 0
    may_loosen: Sequence[TreePath] = ()


@dataclass(frozen=True)
class Probed:
    arms: list[tuple[Arm, Results]]
    """For each model, each harness."""
    cut_short: str | None
    receipt: Receipt


async def probe(
    harnesses: Sequence[Harness],
    tasks: Sequence[Task],
    settings: Settings,
    *,
    trials: int = 1,
    learning: bool = False,
) -> Probed:
    async with _open("probe", harnesses, tasks, settings, {"trials": trials}) as (
        session,
        prober,
        arms,
    ):
        played = await prober.probe(arms, tasks, "Probing", trials)
        first, cut_short = played.arms[0], str(played.cut_short) if played.cut_short else None
        if not cut_short and session.run.finish() and learning:
            learn(harnesses[0].plan, settings, ((e.trace, bool(e.passed)) for e in first.scored))
        return Probed(list(zip(arms, played.arms, strict=True)), cut_short, session.receipt)


async def evolve(
    harness: Harness, tasks: Sequence[Task], settings: Settings, search: Search
) -> tuple[Evolution, Receipt]:
    _check_splits(tasks, settings)
    method = partial(METHODS[search.method], proposer=PROPOSERS[search.proposer])
    async with _open("evolve", [harness], tasks, settings, vars(search)) as (
        session,
        prober,
        [arm],
    ):
        prober.keeps_traces = True
        evolution = await run_evolution(
            Engine(arm, tasks, prober, search.may_loosen, search.seed), method
        )
        session.run.finish()
        return evolution, session.receipt


def foresee(harnesses: Sequence[Harness], tasks: Sequence[Task], settings: Settings) -> JsonObject:
    """The cost of playing each harness under each model on these tasks, repeats included."""
    likely = most = Spend()
    for harness in harnesses:
        _check_fit(harness, tasks, settings)
        longest, plan = max(tasks, key=lambda task: len(task.request)), harness.plan
        sent = first_request(
            harness_for(longest, harness), longest.request, longest.context, settings
        )
        for model in (settings.model or plan.model.name, *settings.other_models):
            price = price_of(str(getattr(model, "name", model)), plan, settings)
            spends = estimate(plan, tasks, len(to_text(sent)) // 4, price)
            likely, most = likely + spends[0], most + spends[1]
    episodes = len(harnesses) * (1 + len(settings.other_models)) * len(tasks)
    return {"planned": episodes, "likely": vars(likely), "at_all_turns": vars(most)}


def searched(tasks: Sequence[Task]) -> list[Task]:
    """The tasks that a whole evolution plays, if no reply can be reused."""
    return [task for task in tasks for _ in range(1 + ROUNDS if task.split == "train" else 2)]


@asynccontextmanager
async def _open(
    command: str,
    harnesses: Sequence[Harness],
    tasks: Sequence[Task],
    settings: Settings,
    options: JsonObject,
) -> AsyncIterator[tuple[Session, Prober, list[Arm]]]:
    settings = replace(settings, sandbox=settings.sandbox or "auto")
    for harness in harnesses:
        _check_fit(harness, tasks, settings)
    graders = [found[0].source for task in tasks if (found := find_grader(task))]
    labels = {Path(task.place.rpartition(":")[0]) for task in tasks if task.place}
    withheld = {*labels, *(Path(str(grader.file)) for grader in graders), settings.store}
    workspaces = [read_workspace(h.folder, h.plan.sandbox, withheld) for h in harnesses]
    memories = [experience_of(harness.plan, settings) for harness in harnesses]
    own_tools = {
        harness_for(task, harnesses[0]).plan.sources[TASK_SOURCE].digest
        for task in tasks
        if task.world.python
    }
    inputs = options | {
        "harness": [digest(harness.text + harness.plan.to_json()) for harness in harnesses],
        "tasks": digest(
            "".join([*(digest(task.model_dump_json()) for task in tasks), *sorted(own_tools)])
        ),
        "graders": sorted({grader.digest for grader in graders}),
        "files": [workspace.digest for workspace in workspaces],
        "experience": digest(repr(memories)),
    }
    async with open_session(command, [h.plan for h in harnesses], settings, inputs) as session:
        jobs = settings.jobs or min(session.models[0].slots, _USUAL_JOBS)
        prober = Prober(
            session.executor,
            session.run,
            session.ledger,
            jobs,
            settings.progress,
            session.user_model,
        )
        arms = [
            Arm(harness, model, workspace, memory)
            for model in session.models
            for harness, workspace, memory in zip(harnesses, workspaces, memories, strict=True)
        ]
        yield session, prober, arms


def _check_fit(harness: Harness, tasks: Sequence[Task], settings: Settings) -> None:
    """Before anything is started or spent."""
    for task in tasks:
        harness_for(task, harness)
        if task.user and task.user.persona and not settings.user_model:
            raise task.error("its user is a persona; name a model to play it with --user-model")


def _check_splits(tasks: Sequence[Task], settings: Settings) -> None:
    for split in ("train", "validation"):
        if not any(task.split == split for task in tasks):
            raise InputError(
                f"evolution needs tasks in the `{split}` split, and there are none; "
                'add tasks, or give some a "split"'
            )
    groups = len({task.group for task in tasks if task.split == "validation"})
    if groups < FEWEST_GROUPS:
        settings.progress.warn(
            f"validation has {groups} pairs or single tasks, "
            f"and no gain can be shown on fewer than {FEWEST_GROUPS}"
        )
