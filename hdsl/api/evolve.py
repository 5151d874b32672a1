"""Evolves a harness on tasks, or improves it on one request."""

import asyncio
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hdsl.api import search
from hdsl.api.concurrency import wait_for
from hdsl.api.context import RunSummary
from hdsl.api.invariants import prove_invariants
from hdsl.api.jobs import open_probing
from hdsl.api.loading import AnyPath, load, read_object
from hdsl.api.patch import keep_finalist, save
from hdsl.api.settings import Settings
from hdsl.api.time_left import telling_time_left
from hdsl.core.errors import InfrastructureError, InputError
from hdsl.core.io import write_text
from hdsl.core.json import JsonObject, encodable
from hdsl.edit.diff import Change
from hdsl.evaluation.task_file import read_tasks
from hdsl.evaluation.task_lint import weaknesses
from hdsl.evaluation.tasks import Task
from hdsl.events import Trace
from hdsl.evolution.certification import Certifier
from hdsl.evolution.config import SearchConfig
from hdsl.evolution.method import SearchInput
from hdsl.evolution.methods.harness2.method import Harness2
from hdsl.evolution.run import Evolution, explained_changes, run_evolution
from hdsl.evolution.version_1 import finalist_of
from hdsl.lang.compiler.harness import Harness
from hdsl.logs.transcript import episode_json
from hdsl.store.runs import Store


@dataclass(frozen=True)
class EvolveResult(Evolution):
    """An evolution, with what it cost and the files that it left."""

    summary: RunSummary
    finalist_patch: Path | None
    adapter: Path | None

    @property
    def text(self) -> str:
        return self.harness.text

    def to_json(self) -> JsonObject:
        data: JsonObject = super().to_json() | asdict(self.summary) | {"adapter": self.adapter}
        data["finalist"]["patch"] = self.finalist_patch
        return data


@dataclass(frozen=True)
class ImproveResult:
    """The best episode on one request, and the edits behind it."""

    trace: Trace
    edits: list[tuple[Change, str]]
    library: Path
    summary: RunSummary

    def to_json(self) -> JsonObject:
        edits = [change.to_json() | {"why": why} for change, why in self.edits]
        own = {"edits": edits, "library": self.library}
        return episode_json(self.trace) | own | asdict(self.summary)


def evolve(
    harness: AnyPath,
    tasks: AnyPath,
    *,
    output: AnyPath | None = None,
    patch: AnyPath | None = None,
    **options: Any,
) -> EvolveResult:
    """Searches for edits, and keeps them only if the validation tasks agree.

    The keywords are the flags of `hdsl evolve`, and `method_options` for the method's own."""
    config, settings = search.read_search(options)
    start = load(harness, settings.progress)
    listed = read_tasks(Path(tasks), settings.progress.warn)
    if not settings.ephemeral:
        return evolve_into(start, listed, settings, config, output, patch)
    with TemporaryDirectory() as folder:  # A search keeps adapters and lessons beside its store.
        settings = replace(settings, store=Path(folder), ephemeral=False)
        result = evolve_into(start, listed, settings, config, output, patch)
    return replace(result, finalist_patch=None)


def evolve_into(
    start: Harness,
    tasks: list[Task],
    settings: Settings,
    config: SearchConfig,
    output: AnyPath | None,
    patch: AnyPath | None,
    expected_calls: float = 0,
) -> EvolveResult:
    """Writes the result to `output`, and its edits to `patch`."""
    adapter = Path(output).with_suffix(".adapter") if output else None
    _check_outputs(start, settings, output, patch)
    evolution, summary = wait_for(
        run_search(start, tasks, settings, config, adapter, expected_calls)
    )
    if output:
        save(evolution.harness, Path(output))
    certified, kept = keep_finalist(start, evolution, Store(settings.store).find(summary.run))
    if patch:
        write_text(Path(patch), certified.to_text())
    adapter = adapter if evolution.chosen.policy else None
    return EvolveResult(**vars(evolution), summary=summary, finalist_patch=kept, adapter=adapter)


async def run_search(
    harness: Harness,
    tasks: list[Task],
    settings: Settings,
    config: SearchConfig,
    adapter: Path | None = None,
    expected_calls: float = 0,
) -> tuple[Evolution, RunSummary]:
    method, proposer = search.load_method(config), search.load_proposer(config)
    held_out = [task.brief for task in tasks if task.split != "train"]
    model = settings.model or harness.plan.model.name
    given = SearchInput(model, held_out, adapter, settings.progress)
    inputs = search.identity(config, method) | method.prepare(given)
    for split in ("train", "validation"):
        if not any(task.split == split for task in tasks):
            help = 'add tasks, or give some a "split"'
            need = f"evolution needs tasks in the `{split}` split, and there are none"
            raise InputError(f"{need}; {help}")
    async with open_probing("evolve", [harness], tasks, settings, inputs) as job:
        for weakness in weaknesses(job.arms[0], tasks):
            settings.progress.warn(weakness)
        job.prober.keeps_traces = True
        engine, run = search.open_engine(job, tasks, config), job.context.run
        certifier = Certifier(engine, tasks, settings.max_trials)
        known = finalist_of(run, job.context.earlier_journal, harness) if run.is_version_1 else None
        others = job.context.models[1:]
        with telling_time_left(job.context.budget, expected_calls, settings.progress):
            evolution = await run_evolution(engine, certifier, method, proposer, others, known)
        run.note(
            "invariants", {"results": list(map(vars, prove_invariants(evolution.finalist.harness)))}
        )
        run.finish()
        # The store may be a temporary one, which is gone before the caller reads a trace.
        for pair in ((evolution.before, evolution.after), *evolution.transfers.values()):
            for results in pair:
                results.load_traces()
        return evolution, job.context.summary


def improve(
    file: Path,
    request: str,
    state: Path | None,
    context: Path | None,
    new: Path | None,
    **options: Any,
) -> ImproveResult:
    config, settings = search.read_search(options)
    harness = load(file, settings.progress)
    _check_outputs(harness, settings, new)
    given: JsonObject = {"state": read_object(state), "context": read_object(context)}
    task = Task(id="request", request=encodable(request), **given)
    result, improved = asyncio.run(run_improvement(harness, task, settings, config))
    if new:
        save(improved, new)
    return result


async def run_improvement(
    harness: Harness, task: Task, settings: Settings, config: SearchConfig
) -> tuple[ImproveResult, Harness]:
    method = search.load_method(replace(config, method="harness2"))
    proposer, given = search.load_proposer(config), SearchInput(None, (), None, settings.progress)
    assert isinstance(method, Harness2)
    name = "".join(c if c.isalnum() else "_" for c in harness.plan.name)
    method.library = method.library or settings.store / "library" / name
    inputs = search.identity(config, method) | method.prepare(given)
    tasks = [task.model_copy(update={"split": "train"})]
    async with open_probing("improve", [harness], tasks, settings, inputs) as job:
        engine = search.open_engine(job, tasks, config)
        if not (best := await method.improve(engine, proposer, tasks[0])):
            raise InfrastructureError((await engine.probe(engine.start)).errors[0])
        method.finish(engine, best.candidate)
        job.context.run.finish()
        edits = explained_changes(harness, best.candidate)
        result = ImproveResult(best.trace, edits, method.library, job.context.summary)
        return result, best.candidate.harness


def _check_outputs(
    harness: Harness, settings: Settings, new: AnyPath | None, *more: AnyPath | None
) -> None:
    """Before the work, which may be long and paid for."""
    for path in map(Path, filter(None, (new, *more))):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path}: cannot write it: it is a folder, or has none to go in")
    files = (source.file for source in harness.plan.sources.values() if source.file)
    if new and (lost := next((f for f in files if not (Path(new).parent / f).exists()), None)):
        settings.progress.warn(f"{new} will look for {lost} in its own folder, and it is not there")
