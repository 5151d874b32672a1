"""Applying and reverting patches, and the record of them that blame reads."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from hdsl.api.settings import STORE
from hdsl.compiler.harness import Harness, compile_harness
from hdsl.diagnostics import HdslError, InputError
from hdsl.edit.operators import EditError
from hdsl.edit.patch import Patch, PatchEdit, apply_edit, inverse, patch_of
from hdsl.edit.permissions import objection
from hdsl.evolve.evolution import Evolution
from hdsl.plan import digest
from hdsl.review.evidence import Evidence
from hdsl.store.runs import Store
from hdsl.syntax.tree import TreePath, is_under, spell_path


def chosen(edits: Sequence[PatchEdit], only: Sequence[TreePath]) -> list[PatchEdit]:
    if missed := [path for path in only if not any(is_under(edit.place, path) for edit in edits)]:
        raise InputError(f"the patch has no edit under `{spell_path(missed[0])}`")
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


def undoing(patch: Patch, only: Sequence[TreePath]) -> list[PatchEdit]:
    """A patch that lacks `was` can be undone where it was applied."""
    known = {edit.path: edit for _, edit in reversed(list(recorded(digest(patch.to_text()))))}
    edits = [
        known.get(edit.path, edit) if getattr(edit, "was", "") is None else edit
        for edit in chosen(patch.edits, only)
    ]
    return [inverse(edit) for edit in reversed(edits)]


def record(
    command: str, patch: Patch, applied: Sequence[PatchEdit], run: str | None = None
) -> None:
    with closing(Store(STORE)) as store:
        holder = store.find(run) if run else store.begin(command, {})
        holder.note(
            "patch",
            {"of": digest(patch.to_text()), **Patch(version=1, edits=list(applied)).model_dump()},
        )
        holder.finish()


def recorded(of: str | None = None) -> Iterator[tuple[str, PatchEdit]]:
    """Edits with their runs, the latest first."""
    if STORE.is_dir():
        with closing(Store(STORE)) as store:
            for run in store.runs():
                for note in run.notes("patch"):
                    if of in (None, note.pop("of")):
                        yield from (
                            (edit.evidence.get("run", run.id), edit)
                            for edit in Patch.model_validate(note).edits
                        )


def patch_of_evolution(start: Harness, evolution: Evolution, run: str) -> Patch:
    with closing(Store(STORE)) as store:
        evidence = Evidence(store.find(run))
        shown = [
            (
                change,
                why,
                evidence.of_edit(spell_path(change.path)) | {"verdict": evolution.verdict},
            )
            for change, why in evolution.edits
        ]
    patch = patch_of(shown, start.document, evolution.harness.document)
    record("evolve", patch, patch.edits, run)
    return patch
