"""Applying and reverting patches, and the record of them that blame reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from hdsl.api.diff import DiffResult
from hdsl.api.loading import load, parse_paths
from hdsl.core.digests import digest
from hdsl.core.errors import HdslError, InputError
from hdsl.core.io import make_folder, read_source, read_text, write_text
from hdsl.core.json import JsonObject
from hdsl.core.progress import Progress
from hdsl.edit.diff import diff
from hdsl.edit.files import FileEdit, added_by, moved_into_files, undone
from hdsl.edit.operators import EditError
from hdsl.edit.patch import Patch, PatchEdit, apply_edit, inverse, patch_of, read_patch
from hdsl.edit.permissions import objection
from hdsl.lang.compiler.file_edits import open_files
from hdsl.lang.compiler.harness import Harness, compile_harness
from hdsl.lang.syntax.parser import parse
from hdsl.lang.syntax.tree import TreePath, format_path, is_under
from hdsl.report.blame import Credit, blame_file
from hdsl.report.blame import blame as credit_edits
from hdsl.report.evidence import RunEvidence
from hdsl.store.runs import Run, Store

if TYPE_CHECKING:
    from hdsl.evolution.run import Evolution


def apply(
    file: Path,
    patch_file: Path,
    target: Path | None,
    only: Sequence[str],
    may_loosen: Sequence[str],
    confirm: Callable[[str], bool] | None,
    store: Path,
    progress: Progress,
) -> DiffResult:
    """`confirm` is shown each edit, and says whether it is wanted."""
    harness, patch = load(file, progress), read_patch(patch_file)
    edits = _chosen(patch.edits, parse_paths(only))
    wanted = [edit for edit in edits if not confirm or confirm(_described(edit))]
    new, applied = patched(harness, wanted, parse_paths(may_loosen))
    record("apply", patch, applied, store)
    save(new, target or file)
    return DiffResult(diff(harness, new))


def save(harness: Harness, target: Path) -> None:
    """In its own place, its `file_edit` blocks go into their files. A copy keeps them."""
    document, texts = harness.document, dict[Path, str]()
    if target.resolve() == Path(document.source.name).resolve():
        document, texts = moved_into_files(document, harness.folder)
    for file, text in texts.items():
        write_text(file, text)
    write_text(target, document.source.text)


def revert(
    file: Path,
    patch_file: Path,
    target: Path | None,
    only: Sequence[str],
    store: Path,
    progress: Progress,
) -> DiffResult:
    harness = load(file, progress)
    patch, paths = read_patch(patch_file), parse_paths(only)
    chosen = _chosen(patch.edits, paths)
    in_files = {
        e.path: each
        for e in reversed(chosen)
        if (each := added_by(e)) and not harness.document.find(e.place)
    }
    if in_files and target not in (None, file):
        raise InputError("this patch has changed other files too, so it is reverted only in place")
    _check_open(harness, in_files.values())
    texts = undone(in_files.values(), harness.folder)
    undoing = [edit for edit in _undoing(patch, paths, store) if edit.path not in in_files]
    new, _ = patched(harness, undoing, [()])
    for edited, text in texts.items():
        write_text(edited, text)
    write_text(target or file, new.text)
    if texts:  # It was compiled with the files as they were.
        new = compile_harness(new.document, harness.folder)
    return DiffResult(diff(harness, new))


def _check_open(harness: Harness, edits: Iterable[FileEdit]) -> None:
    """Reverting a stranger's patch must not write wherever it likes."""
    for edit in edits:
        if edit.file not in open_files(harness.document):
            raise EditError(f"{edit.file} is not open to edits")


def blame(file: Path, line: int | None, patches: Sequence[Path], store: Path) -> list[Credit]:
    given = [(e.evidence.get("run", str(p)), e) for p in patches for e in read_patch(p).edits]
    history = [*_recorded(store), *given]
    is_edited = any((each := added_by(e)) and Path(each.file).name == file.name for _, e in history)
    if is_edited or file.suffix == ".md":
        found = blame_file(file, read_text(file), history)
    else:
        found = credit_edits(parse(read_source(file)), history)
    return [each for each in found if not line or each.first_line <= line <= each.last_line]


def _described(edit: PatchEdit) -> str:
    shown = edit.model_dump(exclude={"op", "path"}, exclude_defaults=True)
    return "\n".join([f"{edit.op} {edit.path}", *(f"{key}: {v}" for key, v in shown.items())])


def _chosen(edits: Sequence[PatchEdit], only: Sequence[TreePath]) -> list[PatchEdit]:
    if missed := [path for path in only if not any(is_under(edit.place, path) for edit in edits)]:
        raise InputError(f"the patch has no edit under `{format_path(missed[0])}`")
    return [edit for edit in edits if not only or any(is_under(edit.place, path) for path in only)]


def patched(
    harness: Harness, edits: Sequence[PatchEdit], may_loosen: Sequence[TreePath]
) -> tuple[Harness, list[PatchEdit]]:
    """All or nothing. A patch is held to what evolution may do."""
    document, applied = harness.document, []
    for edit in edits:
        try:
            document, complete = apply_edit(edit, document)
        except HdslError as error:
            raise EditError(f"cannot {edit.op} {edit.path}: {error}") from None
        applied.append(complete)
    result = compile_harness(document, harness.folder)
    if reason := objection(harness, result, may_loosen):
        raise EditError(f"the patch is refused: {reason}")
    return result, applied


def _undoing(patch: Patch, only: Sequence[TreePath], store: Path) -> list[PatchEdit]:
    """A patch that lacks `was` can be undone where it was applied."""
    recorded = list(_recorded(store, digest(patch.to_text())))
    known = {edit.path: edit for _, edit in reversed(recorded)}
    chosen = _chosen(patch.edits, only)
    edits = [known.get(e.path, e) if getattr(e, "was", "") is None else e for e in chosen]
    return [inverse(edit) for edit in reversed(edits)]


def record(command: str, patch: Patch, applied: list[PatchEdit], folder: Path) -> None:
    """As a run of its own."""
    with closing(Store(folder)) as store, store.transaction():
        _note(store.begin(command, {}), patch, applied)


def _note(run: Run, patch: Patch, applied: list[PatchEdit]) -> None:
    noted = Patch(version=1, edits=applied).model_dump()
    run.note("patch", {"of": digest(patch.to_text()), **noted})
    run.finish()


def _recorded(folder: Path, of: str | None = None) -> Iterator[tuple[str, PatchEdit]]:
    """Edits with their runs, the latest first."""
    with closing(Store(folder, reading=True)) as store:
        for run in store.runs():
            notes = (note for note in run.notes("patch") if of in (None, note.pop("of")))
            patches = (run.reader("the patch").value(Patch, note) for note in notes)
            edits = (edit for patch in patches for edit in patch.edits)
            yield from ((edit.evidence.get("run", run.id), edit) for edit in edits)


def keep_finalist(start: Harness, evolution: "Evolution", run: Run) -> tuple[Patch, Path | None]:
    """The patch of what was certified, and the file with the finalist's, certified or not."""
    finalist, test, evidence, shown = evolution.finalist, evolution.validation, RunEvidence(run), []
    about: JsonObject = {"verdict": evolution.verdict}
    if test:
        about |= {"estimate": test.estimate, "interval": test.interval}
    for change, why in finalist.edits:
        known = evidence.of_edit(format_path(change.path)) | about
        if change.path in finalist.forbids:
            known["forbids"] = finalist.forbids[change.path]
        shown.append((change, why, known))
    patch = patch_of(shown, start.document, finalist.harness.document)
    file = run.finalist_file if patch.edits else None
    if file:
        make_folder(file.parent, private=True)
        write_text(file, patch.to_text(), private=True)
    certified = patch if evolution.improved else Patch(version=1, edits=[])
    with closing(run.store):
        _note(run, certified, certified.edits)
    return certified, file
