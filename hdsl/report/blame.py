"""From a statement to the experiment behind it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hdsl.core.errors import HdslError
from hdsl.core.replacements import place_of
from hdsl.edit.files import added_by
from hdsl.edit.operators import Remove
from hdsl.edit.patch import AddEdit, PatchEdit, SetEdit, apply_edit
from hdsl.lang.syntax.tree import Document


@dataclass(frozen=True)
class Credit:
    """The edit that wrote a statement, and the lines where that statement now stands."""

    first_line: int
    last_line: int
    edit: PatchEdit
    origin: str
    """A run's id, or a patch's file."""
    is_intact: bool
    """The statement still says what the edit made it say."""


def blame(document: Document, history: Iterable[tuple[str, PatchEdit]]) -> Iterator[Credit]:
    """`history` is the latest first. Of several edits to a path, one that still stands wins."""
    found: dict[str, Credit] = {}
    for origin, edit in history:
        if isinstance(edit, AddEdit | SetEdit) and (node := document.find(edit.place)):
            first, last = (document.source.position(offset)[0] for offset in node.span)
            credit = Credit(first, last, edit, origin, _is_intact(document, edit))
            if edit.path not in found or (credit.is_intact and not found[edit.path].is_intact):
                found[edit.path] = credit
    return iter(sorted(found.values(), key=lambda credit: credit.first_line))


def blame_file(file: Path, text: str, history: Iterable[tuple[str, PatchEdit]]) -> Iterator[Credit]:
    """For a prompt's or a skill's file: each passage that a `file_edit` wrote, while it stands."""
    found: dict[tuple[int, int], Credit] = {}
    for origin, edit in history:
        if (written := added_by(edit)) and Path(written.file).name == file.name:
            with suppress(ValueError):
                span = place_of(text, written.new.strip())
                first, last = (text.count("\n", 0, offset) + 1 for offset in span)
                found.setdefault((first, last), Credit(first, last, edit, origin, is_intact=True))
    return (found[lines] for lines in sorted(found))


def _is_intact(document: Document, edit: AddEdit | SetEdit) -> bool:
    with suppress(HdslError):
        without = Remove(edit.place).apply(document)[0] if isinstance(edit, AddEdit) else document
        afresh = edit if isinstance(edit, AddEdit) else edit.model_copy(update={"was": None})
        return apply_edit(afresh, without)[0].find(edit.place) == document.find(edit.place)
    return False
