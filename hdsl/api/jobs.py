"""Probe and evolve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from hdsl.api.session import Receipt, open_session
from hdsl.api.settings import Settings
from hdsl.compiler.harness import Harness
from hdsl.diagnostics import InputError
from hdsl.evolve.engine import Engine
from hdsl.evolve.evolution import Evolution, run_evolution
from hdsl.evolve.methods.refine import refine
from hdsl.induce.proposer import propose
from hdsl.probe.results import Results
from hdsl.probe.statistics import FEWEST_GROUPS
from hdsl.probe.task_worlds import harness_for
from hdsl.probe.tasks import Task
from hdsl.syntax.tree import TreePath

METHODS = {"refine": refine}
PROPOSERS = {"induce": propose}


@dataclass(frozen=True)
class Search:
    method: str = "refine"
    proposer: str = "induce"
    seed: int = 0
    may_loosen: Sequence[TreePath] = ()


async def probe(
    harness: Harness, tasks: Sequence[Task], settings: Settings, *, learn: bool = False
) -> tuple[Results, Receipt]:
    _check_fit(harness, tasks, settings)
    async with open_session("probe", harness.plan, _confined(settings)) as session:
        results = await session.prober.probe(harness, tasks, "Probing")
        if learn:
            session.learn([(episode.trace, bool(episode.passed)) for episode in results.scored])
        return results, session.receipt


async def evolve(
    harness: Harness, tasks: Sequence[Task], settings: Settings, search: Search
) -> tuple[Evolution, Receipt]:
    _check_fit(harness, tasks, settings)
    _check_splits(tasks, settings)
    method = partial(METHODS[search.method], proposer=PROPOSERS[search.proposer])
    async with open_session("evolve", harness.plan, _confined(settings)) as session:
        engine = Engine(
            harness, tasks, session.prober, session.ledger, search.may_loosen, search.seed
        )
        return await run_evolution(engine, method), session.receipt


def _confined(settings: Settings) -> Settings:
    return replace(settings, sandbox=settings.sandbox or "auto")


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
