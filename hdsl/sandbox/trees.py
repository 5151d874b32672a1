"""Files exactly as they are: with their modes, links and empty folders."""

import base64
import json
import posixpath
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hdsl.core.file_tree import (
    OMITTED,
    PIECE_BYTES,
    FilePiece,
    Files,
    as_bytes,
    as_content,
    from_wire,
    to_wire,
)

FILE, FOLDER = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755
_USUAL_TIME = 1_600_000_000 * 10**9
_MOST_STORED_BYTES, _MOST_STORED_FILES = 8 << 20, 10_000


class FileEntry(NamedTuple):
    """A file with its content, a link with its target, or a folder. `mode` says which."""

    mode: int
    data: bytes = b""
    modified: int = _USUAL_TIME
    """In nanoseconds."""


FileTree = Mapping[str, FileEntry]
"""By relative path. It has every folder on the way to each of its files."""
TreeChanges = Mapping[str, FileEntry | None]
"""None stands for what is gone."""


def overlaid(tree: FileTree, changes: TreeChanges) -> FileTree:
    """Nothing is put behind a link: a folder takes the link's place."""
    if not changes:
        return tree
    result = dict(tree)
    for name, entry in changes.items():
        was = result.pop(name, None)
        if entry and _is_folder(was) and not _is_folder(entry):
            result = {n: e for n, e in result.items() if not n.startswith(f"{name}/")}
        if entry:
            result[name] = entry
            while (name := posixpath.dirname(name)) and not _is_folder(result.get(name)):
                result[name] = FileEntry(FOLDER)
    return result


def with_files(tree: FileTree, files: Files) -> FileTree:
    """A file that is there already keeps its mode."""
    changes: dict[str, FileEntry | None] = {}
    for name, content in files.items():
        if name.endswith("/"):
            changes[name.rstrip("/")] = FileEntry(FOLDER)
        elif content is None and not _is_folder(tree.get(name)):
            changes[name] = None
        elif content not in (None, OMITTED):
            mode = tree[name].mode if _is_file(tree.get(name)) else FILE
            changes[name] = FileEntry(mode, as_bytes(str(content)))
    return overlaid(tree, changes)


def as_stored(start: FileTree, changes: TreeChanges) -> Files:
    """The regular files whose content differs, as far as a trace has room for them."""
    files: Files = {}
    room = _MOST_STORED_BYTES
    for name, entry in sorted(changes.items(), key=lambda change: change[0]):
        was = start[name].data if _is_file(start.get(name)) else None
        now = entry.data if entry and _is_file(entry) else None
        if now == was or len(files) >= _MOST_STORED_FILES or not name.isprintable():
            continue
        if now is None:
            files[name] = None
        elif len(now) > room or (size := len(json.dumps(content := as_content(now)))) > room:
            files[name] = OMITTED
        else:
            files[name], room = content, room - size
    return files


def pieces_of(changes: TreeChanges) -> Iterator[FilePiece]:
    """What is gone comes first, and then each folder before its files."""
    ordered = sorted(changes.items(), key=lambda change: change[0])
    yield from (FilePiece(to_wire(name), 0) for name, entry in reversed(ordered) if not entry)
    for name, entry in ordered:
        if not entry:
            continue
        for start in range(0, len(entry.data) or 1, PIECE_BYTES):
            data = base64.b64encode(entry.data[start : start + PIECE_BYTES]).decode()
            yield FilePiece(to_wire(name), entry.mode, entry.modified, data, continues=start > 0)


def changes_of(pieces: Iterable[FilePiece]) -> TreeChanges:
    found: dict[str, tuple[FilePiece, list[bytes]]] = {}
    for piece in pieces:
        found.setdefault(from_wire(piece.name), (piece, []))[1].append(base64.b64decode(piece.data))
    return {
        name: FileEntry(first.mode, b"".join(parts), first.modified) if first.mode else None
        for name, (first, parts) in found.items()
    }


def _is_folder(entry: FileEntry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode)


def _is_file(entry: FileEntry | None) -> bool:
    return entry is not None and stat.S_ISREG(entry.mode)
