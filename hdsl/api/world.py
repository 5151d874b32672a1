"""Making worlds, and pairs in them."""

import asyncio
import json
import random
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from hdsl.api.backends import NoModel
from hdsl.api.jobs import Job, open_probing
from hdsl.api.loading import load, read_object
from hdsl.api.search import identity, read_search
from hdsl.api.settings import Settings, read_settings
from hdsl.core.digests import digest
from hdsl.core.errors import InputError
from hdsl.core.io import check_empty, make_folder, write_text
from hdsl.core.json import JsonObject, encodable
from hdsl.evaluation.task_file import read_tasks, tasks_text
from hdsl.evaluation.tasks import Task
from hdsl.evolution.config import SearchConfig
from hdsl.evolution.methods.hera import pair_generator
from hdsl.lang.compiler.harness import Harness
from hdsl.taskgen.llm_worlds import LlmWorldGenerator
from hdsl.taskgen.mutations import RejectedError
from hdsl.taskgen.pairing import Pair, PairTarget, verified
from hdsl.taskgen.table_tools import world_of_tables
from hdsl.taskgen.tables import read_tables
from hdsl.taskgen.task_sandbox import Solved, TaskSandbox
from hdsl.taskgen.task_templates import draft_tasks, solve_by_reading, verify
from hdsl.taskgen.world_spec import WorldSpec


@dataclass(frozen=True)
class NewWorld:
    """Verified tasks, the world that they are set in if it is new, and what was rejected."""

    spec: WorldSpec | None
    tasks: list[Task]
    rejected: list[JsonObject]
    files: Sequence[str] = ()


def new(
    folder: Path,
    *,
    theme: str | None,
    tables: Sequence[Path],
    harness: Path | None,
    state: Path | None,
    count: int,
    seed: int,
    **options: Any,
) -> NewWorld:
    if sum(map(bool, (theme, tables, harness))) != 1 or bool(harness) != bool(state):
        raise InputError("give one of --theme, --table, or --harness with --state")
    check_empty(folder)
    settings = read_settings(options)
    if theme:
        world = asyncio.run(from_theme(encodable(theme), settings, count, seed))
    elif harness:
        own = load(harness, settings.progress)
        world = asyncio.run(from_tools(own, read_object(state), settings, count, seed))
    else:
        spec = world_of_tables(read_tables(tables, settings.progress.warn))
        world = asyncio.run(from_tools(spec.harness(), spec.state, settings, count, seed))
        world = replace(world, spec=spec)
    files = {"tasks.jsonl": tasks_text(world.tasks, folder)}
    if world.spec:
        data = json.dumps(world.spec.state, indent=2, ensure_ascii=False) + "\n"
        files = world.spec.files | {"state.json": data} | files
    make_folder(folder)
    for name, text in files.items():
        write_text(folder / name, text)
    return replace(world, files=[str(folder / name) for name in files])


def pair(
    file: Path, tasks: Path, target: Path, each: int, *, faults: bool = True, **options: Any
) -> tuple[list[Pair], list[JsonObject]]:
    """The pairs, and what was rejected on the way."""
    config, settings = read_search(options)
    harness, listed = load(file, settings.progress), read_tasks(tasks, settings.progress.warn)
    if target.exists() and target.samefile(tasks):
        raise InputError(f"{target}: the pairs would replace the tasks that they come from")
    making = make_pairs(harness, listed, settings, config, each, faults=faults)
    pairs, rejected = asyncio.run(making)
    if pairs:
        both = (task for made in pairs for task in (made.act, made.abstain))
        write_text(target, tasks_text(both, target.parent))
    return pairs, rejected


def check(file: Path, tasks: Path, **options: Any) -> dict[str, str | None]:
    """For each pair, what is wrong with it."""
    settings = read_settings(options)
    harness, listed = load(file, settings.progress), read_tasks(tasks, settings.progress.warn)
    if not (findings := asyncio.run(check_pairs(harness, listed, settings))):
        raise InputError(f"{tasks}: it has no pairs; `hdsl world pair` makes them")
    return findings


async def make_pairs(
    harness: Harness,
    tasks: Sequence[Task],
    settings: Settings,
    config: SearchConfig,
    each: int,
    *,
    faults: bool = True,
) -> tuple[list[Pair], list[JsonObject]]:
    """Up to `each` for a feasible task."""
    inputs = identity(config) | {"each": each} | ({} if faults else {"faults": False})
    async with _open(harness, tasks, settings, inputs) as job:
        pairs: list[Pair] = []
        generator = pair_generator(_sandbox(job), config, job.context.client(config.seed))
        await generator.study(tasks)
        with settings.progress.counting("Pairing", each * len(generator.solved)) as advance:
            for solved, _ in product(generator.solved, range(each)):
                if made := await generator.pair(solved, PairTarget(faults=faults)):
                    pairs.append(made)
                advance()
        return pairs, generator.rejected


async def check_pairs(
    harness: Harness, tasks: Sequence[Task], settings: Settings
) -> dict[str, str | None]:
    groups, findings = defaultdict(list), dict[str, str | None]()
    for task in sorted(tasks, key=lambda task: task.must_abstain):
        groups[task.pair].append(task)
    async with _open(harness, tasks, settings, {}) as job:
        sandbox, solved = _sandbox(job), dict[str, Solved]()
        for name, (act, *twins) in groups.items():
            if name and twins:
                try:
                    solved[name], findings[name] = await sandbox.solve(act), None
                except RejectedError as error:
                    findings[name] = str(error)
        for name, feasible in solved.items():
            try:
                await verified(sandbox, feasible, groups[name][1], [*solved.values()])
            except RejectedError as error:
                findings[name] = str(error)
    return findings


async def from_tools(
    harness: Harness, state: JsonObject, settings: Settings, count: int, seed: int
) -> NewWorld:
    inputs = {"state": digest(json.dumps(state)), "count": count, "seed": seed}
    async with _open(harness, [], settings, inputs) as job:
        drafts = await draft_tasks(sandbox := _sandbox(job), state, count, random.Random(seed))
        if not drafts:
            settings.progress.warn("no write tool changed the state, on any values from it")
        tasks, rejected = await verify(sandbox, state, drafts, solve_by_reading)
        used = Counter(write.tool for task in tasks for write in task.expect.writes or ())
        if tasks:
            settings.progress.info(", ".join(f"{tool}: {n}" for tool, n in used.items()))
        idle = [t.name for t in harness.plan.tools.values() if t.writes and t.name not in used]
        if tasks and idle:
            help = "raise --count, or add records that it works on"
            settings.progress.warn(f"no task uses {', '.join(idle)}; {help}")
        return NewWorld(None, tasks, rejected)


async def from_theme(theme: str, settings: Settings, count: int, seed: int) -> NewWorld:
    empty = WorldSpec("", "", {}, {}).harness()
    inputs = {"theme": theme, "count": count, "seed": seed}
    async with _open(empty, [], settings, inputs, needs_model=True) as job:
        generator = LlmWorldGenerator(job.context.client(seed), _sandbox(job))
        spec = await generator.design(theme)
        sandbox = generator.sandbox.with_harness(spec.harness())
        drafts = await generator.drafts(spec, count)
        tasks, rejected = await verify(sandbox, spec.state, drafts, generator.solve)
        dropped = [{"tool": name, "reason": why} for name, why in generator.dropped.items()]
        return NewWorld(spec, tasks, [*dropped, *rejected])


@asynccontextmanager
async def _open(
    harness: Harness,
    tasks: Sequence[Task],
    settings: Settings,
    inputs: JsonObject,
    *,
    needs_model: bool = False,
) -> AsyncIterator[Job]:
    if not (needs_model or settings.model):
        settings = replace(settings, model=NoModel())
    async with open_probing("world", [harness], tasks, settings, inputs) as job:
        yield job
        job.context.run.finish()


def _sandbox(job: Job) -> TaskSandbox:
    return TaskSandbox(job.prober, job.arms[0], job.arms[0].model.name != NoModel.name)
