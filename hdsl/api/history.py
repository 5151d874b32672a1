"""What a store holds: runs, and each harness's experience."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hdsl.api.loading import load
from hdsl.core.errors import InputError, did_you_mean
from hdsl.core.io import check_empty, make_folder, write_text
from hdsl.core.json import JsonObject
from hdsl.core.notation import format_call
from hdsl.core.progress import Progress
from hdsl.logs.atif_writer import trajectory
from hdsl.logs.reader import groups_and_splits
from hdsl.logs.transcript import transcript
from hdsl.memory.experience import ExperienceEntry, ExperienceStore
from hdsl.memory.export import export, read_export
from hdsl.store import pruning
from hdsl.store.folder import STORE
from hdsl.store.pruning import PruneCriteria, PruneResult
from hdsl.store.rows import UnreadableRowError
from hdsl.store.runs import EpisodeKey, Grade, Run, RunRow, Store

_RUN_ID = re.compile(r"\d{8}-\d{6}")


@dataclass(frozen=True)
class StoredEpisodes:
    """Those of a run, or of one task in it. Their traces are read as they are asked for."""

    run: Run
    task: str | None
    episodes: list[tuple[EpisodeKey, Grade]]
    verdicts: list[str]

    def transcript(self, key: EpisodeKey) -> Iterator[tuple[str, str]]:
        return transcript(self.run.trace(key))

    def to_json(self) -> JsonObject:
        rows = (
            key._asdict() | grade._asdict() | {"trace": self.run.trace(key).model_dump(mode="json")}
            for key, grade in self.episodes
        )
        return {**self.run.summary(), "episodes": rows}


@dataclass(frozen=True)
class StoredEffects:
    """The writes that a run's candidates attempted."""

    run: Run
    counts: dict[tuple[str, str], Counter[tuple[str, str, str]]]
    """By harness and model, how often each status, effect and call came."""

    def to_json(self) -> JsonObject:
        rows = (key._asdict() | call._asdict() for key, call in self.run.effects())
        return {"run": self.run.id, "effects": rows}


def runs(
    most: int, folder: Path, progress: Progress, command: str | None = None, model: str = ""
) -> list[RunRow]:
    """Those of one command, and those with `model` in a model's name, if these are given."""
    with _open_store(folder) as store:
        rows = (_listed(run, progress) for run in store.runs())
        own = (row for row in rows if command in (None, row["command"]))
        return list(islice((row for row in own if model in " ".join(row["models"])), most))


def _listed(run: Run, progress: Progress) -> RunRow:
    """A damaged run is listed too, or nobody could find it."""
    try:
        return run.summary()
    except UnreadableRowError as error:
        progress.warn(str(error))
        return run.figures([])


def prune(
    folder: Path,
    ids: Collection[str],
    *,
    older_than: float | None,
    keep: int | None,
    waiting: bool,
    dry_run: bool,
) -> PruneResult:
    """`older_than` is in seconds."""
    if not ids and older_than is None and keep is None:
        raise InputError("say which runs to remove: --older-than AGE, --keep N, or their ids")
    before = None if older_than is None else time.time() - older_than
    with _open_store(folder, reading=dry_run) as store:
        criteria = PruneCriteria({store.find(id).id for id in ids}, before, keep, waiting)
        return pruning.prune(store, criteria, dry_run=dry_run)


def show(id: str | None, task: str | None, folder: Path) -> StoredEpisodes:
    """Without an id, of the latest run. One word that is no id is a task."""
    with _open_store(folder) as store:
        if id and not task and not (_RUN_ID.match(id) or store.has(id)):
            id, task = None, id
        run = store.find(id)
        episodes = [(key, grade) for key, grade in run.episodes() if task in (None, key.task)]
        if task and not episodes:
            help = did_you_mean(task, (key.task for key, _ in run.episodes()))
            raise InputError(f"the run {run.id} has no task `{task}`{f'; {help}' if help else ''}")
        return StoredEpisodes(run, task, episodes, [n["verdict"] for n in run.notes("evolution")])


def export_atif(found: StoredEpisodes, folder: Path) -> list[Path]:
    """A file for each episode."""
    check_empty(folder)
    make_folder(folder, private=True)
    groups = {id: group for id, (group, _) in groups_and_splits(found.run).items()}
    files = []
    for number, (key, grade) in enumerate(found.episodes, 1):
        name = re.sub(r"[^\w.-]", "_", key.task)[:80] or "episode"
        about = {"group": groups.get(key.task), "passed": grade.passed}
        id = f"{found.run.id}/{number}/{key.task}"
        made = trajectory(id, key.model, found.run.trace(key), about)
        files.append(folder / f"{number}-{name}.json")
        write_text(files[-1], json.dumps(made, ensure_ascii=False, indent=1) + "\n", private=True)
    return files


def effects(id: str | None, folder: Path) -> StoredEffects:
    with _open_store(folder) as store:
        found = StoredEffects(store.find(id), defaultdict(Counter))
        for key, call in found.run.effects():
            row = call.fate, call.effect, format_call(call.tool, call.args)
            found.counts[key.harness, key.model][row] += 1
        return found


def report(id: str | None, target: Path, folder: Path, against: str | None = None) -> str:
    """Gives the id of the run."""
    from hdsl.report.html_report import report

    with _open_store(folder) as store:
        write_text(target, report(run := store.find(id), store.find(against) if against else None))
    return run.id


def _open_store(folder: Path, *, reading: bool = True) -> "closing[Store]":
    with suppress(PermissionError):  # Opening it will say so.
        if folder == STORE and not folder.is_dir():
            raise InputError(f"no runs are stored here; they go to {STORE} in the working folder")
        if folder != STORE and not (folder / "store.db").exists():
            raise InputError(f"no runs are stored in {folder}")
    return closing(Store(folder, reading=reading))


def export_memory(
    file: Path, target: Path | None, folder: Path, progress: Progress
) -> tuple[list[ExperienceEntry], str]:
    """The entries, and their text."""
    with _open_experience(file, folder, progress, reading=True) as store:
        entries = store.entries()
    text = export(entries)
    if target:
        write_text(target, text)
    return entries, text


def import_memory(file: Path, text: Path, replacing: bool, folder: Path, progress: Progress) -> int:
    """Gives the number of entries."""
    entries = read_export(text)
    with _open_experience(file, folder, progress, reading=False) as store:
        store.add(entries, replacing=replacing)
    if replacing and not entries:
        progress.warn(f"{text} holds no entries, so the harness now has no experience")
    return len(entries)


def _open_experience(
    file: Path, folder: Path, progress: Progress, *, reading: bool
) -> "closing[ExperienceStore]":
    owner = load(file, progress).plan.memory.experience.name
    return closing(ExperienceStore(folder, owner, reading=reading))
