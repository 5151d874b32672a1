"""Runs harnesses on tasks in a sandbox, and grades them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from hdsl.api import artifacts
from hdsl.api.concurrency import wait_for
from hdsl.api.context import RunSummary, learn_from
from hdsl.api.jobs import open_probing
from hdsl.api.loading import AnyPath, load
from hdsl.api.patch import patched
from hdsl.api.settings import Settings, read_settings
from hdsl.core.errors import InputError
from hdsl.core.io import write_text
from hdsl.core.json import JsonObject
from hdsl.edit.patch import read_patch
from hdsl.evaluation.comparison import PairedComparison
from hdsl.evaluation.junit import junit as as_junit
from hdsl.evaluation.results import METRICS, GradedEpisode
from hdsl.evaluation.results import Results as Results
from hdsl.evaluation.task_file import read_tasks
from hdsl.evaluation.tasks import Task
from hdsl.lang.compiler.harness import Harness
from hdsl.models.model import short_name


class ArmResult(NamedTuple):
    """How one harness did under one model."""

    label: str
    results: Results
    harness: str
    model: str


@dataclass(frozen=True)
class ProbeResult:
    """The grades of a probe."""

    arms: list[ArmResult]
    """For each model, the harness and then any that it is compared against."""
    comparisons: list[PairedComparison | None]
    """For each model, if there is another harness. None where too few episodes were scored."""
    trials: int
    cut_short: str | None
    summary: RunSummary

    @property
    def metrics(self) -> dict[str, float | None]:
        return self.arms[0].results.metrics

    @property
    def episodes(self) -> tuple[GradedEpisode, ...]:
        return self.arms[0].results.episodes

    def to_json(self) -> JsonObject:
        first, *others = map(self._arm_json, self.arms)
        comparisons = [each and each.to_json() for each in self.comparisons]
        rest = {"cut_short": self.cut_short, "comparisons": comparisons, "others": others}
        return asdict(self.summary) | first | rest

    def _arm_json(self, arm: ArmResult) -> JsonObject:
        results, sizes = arm.results, range(1, min(self.trials, 32) + 1)
        return {
            "harness": arm.harness,
            "model": arm.model,
            "planned": results.planned,
            "scored": len(results.scored),
            "retried": sum(episode.grade.attempts > 1 for episode in results.episodes),
            "metrics": results.metrics,
            "intervals": results.intervals,
            "pass_k": {name: [results.pass_power(name, k) for k in sizes] for name in METRICS},
            "episodes": (episode.to_json() for episode in results.episodes),
        }


def probe(
    harness: AnyPath,
    tasks: AnyPath,
    *,
    split: str | None = None,
    trials: int = 1,
    against: AnyPath | None = None,
    patch: AnyPath | None = None,
    learn: bool = False,
    junit: AnyPath | None = None,
    keep_files: AnyPath | None = None,
    **options: Any,
) -> ProbeResult:
    """Runs a harness on a file of tasks. The keywords are the flags of `hdsl probe`."""
    if not isinstance(trials, int) or trials < 1:
        raise InputError(f"`trials` is a whole number from 1, not {trials!r}")
    settings = read_settings(options)
    harnesses, chosen = read_probe(harness, tasks, split, against, patch, settings)
    result = wait_for(run_probe(harnesses, chosen, settings, trials=trials, learning=learn))
    by_label = {arm.label: arm.results for arm in result.arms}
    if junit:
        write_text(Path(junit), as_junit(by_label))
    if keep_files:
        artifacts.keep_probed_files(by_label, Path(keep_files))
    return result


def read_probe(
    file: AnyPath,
    tasks: AnyPath,
    split: str | None,
    against: AnyPath | None,
    patch: AnyPath | None,
    settings: Settings,
) -> tuple[list[Harness], list[Task]]:
    harnesses = [load(each, settings.progress) for each in (file, against) if each]
    if patch:  # It may be looser: that is what a sandbox is for, and `apply` will ask for leave.
        new = patched(harnesses[0], read_patch(Path(patch)).edits, [()])[0]
        source = replace(new.document.source, name=f"{new.document.source.name} + {patch}")
        harnesses = [replace(new, document=replace(new.document, source=source)), harnesses[-1]]
    listed = read_tasks(Path(tasks), settings.progress.warn)
    if not (chosen := [task for task in listed if split in (None, task.split)]):
        raise InputError(f"{tasks}: no task is in the `{split}` split")
    return harnesses, chosen


async def run_probe(
    harnesses: Sequence[Harness],
    tasks: Sequence[Task],
    settings: Settings,
    *,
    trials: int = 1,
    learning: bool = False,
) -> ProbeResult:
    async with open_probing("probe", harnesses, tasks, settings, {"trials": trials}) as job:
        job.prober.keeps_traces = settings.ephemeral
        played = await job.prober.probe(job.arms, tasks, "Probing", trials)
        if settings.ephemeral:
            for results in played.arms:
                results.load_traces()
        cut_short = str(played.cut_short) if played.cut_short else None
        if not cut_short and job.context.run.finish() and learning:
            if any(task.split in ("validation", "test") for task in tasks):
                help = "--split train avoids that"
                settings.progress.warn(f"lessons came from held-out tasks too; {help}")
            batch = ((episode.trace, bool(episode.passed)) for episode in played.arms[0].scored)
            learn_from(batch, harnesses[0].plan, settings)
        summary = job.context.summary
    arms: list[ArmResult] = []
    for arm, results in zip(job.arms, played.arms, strict=True):
        file, model = arm.harness.document.source.name, short_name(arm.model.name)
        label = f"{file}, {model}" if settings.other_models else file
        is_taken = any(label == earlier.label for earlier in arms)
        arms.append(ArmResult(f"{label}'" if is_taken else label, results, file, model))
    pairs = zip(played.arms[::2], played.arms[1::2], strict=True) if len(harnesses) == 2 else ()
    comparisons = [a.against(b) if a.is_covered and b.is_covered else None for a, b in pairs]
    return ProbeResult(arms, comparisons, trials, cut_short, summary)
