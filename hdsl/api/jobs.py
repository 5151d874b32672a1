"""Run, probe and evolve."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from hdsl.api.session import Receipt, Settings, open_session
from hdsl.compiler.harness import Harness
from hdsl.diagnostics import InputError
from hdsl.events import Trace
from hdsl.evolve.engine import Engine
from hdsl.evolve.evolution import Evolution, run_evolution
from hdsl.evolve.methods.refine import refine
from hdsl.induce.proposer import propose
from hdsl.probe.results import Results
from hdsl.probe.statistics import FEWEST_GROUPS
from hdsl.probe.task_worlds import harness_for
from hdsl.probe.tasks import Task
from hdsl.runtime.scene import Approver, Scene
from hdsl.syntax.tree import TreePath
from hdsl.wire.data import JsonObject

METHODS = {"refine": refine}
PROPOSERS = {"induce": propose}


@dataclass(frozen=True)
class Search:
    method: str = "refine"
    proposer: str = "induce"
    seed: int = 0
    may_loosen: Sequence[TreePath] = ()


async def run(
    harness: Harness,
    request: str,
    settings: Settings,
    state: JsonObject,
    context: JsonObject,
    approver: Approver | None = None,
) -> Trace:
    async with open_session("run", harness, settings) as session:
        scene = Scene(request, time.time(), "run", state, context, approver=approver)
        number, trace = await session.stage.play(harness, scene)
        session.stage.run.add_episode(number, None, harness.text, None, trace)
        return trace


async def probe(
    harness: Harness, tasks: Sequence[Task], settings: Settings
) -> tuple[Results, Receipt]:
    _check_fit(harness, tasks)
    async with open_session("probe", harness, _confined(settings)) as session:
        return await session.prober.probe(harness, tasks, "Probing"), session.receipt


async def evolve(
    harness: Harness, tasks: Sequence[Task], settings: Settings, search: Search
) -> tuple[Evolution, Receipt]:
    _check_fit(harness, tasks)
    _check_splits(tasks, settings)
    method = partial(METHODS[search.method], proposer=PROPOSERS[search.proposer])
    async with open_session("evolve", harness, _confined(settings)) as session:
        engine = Engine(
            harness, tasks, session.prober, session.ledger, search.may_loosen, search.seed
        )
        return await run_evolution(engine, method), session.receipt


def _confined(settings: Settings) -> Settings:
    return replace(settings, sandbox=settings.sandbox or "auto")


def _check_fit(harness: Harness, tasks: Sequence[Task]) -> None:
    """Before anything is started or spent."""
    for task in tasks:
        harness_for(task, harness)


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
