"""The files that a harness lists for its world's sandbox."""

import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from hdsl.core.digests import digest
from hdsl.core.errors import InputError
from hdsl.core.file_tree import Files, as_content
from hdsl.core.types import Code
from hdsl.lang.plan import SandboxSpec
from hdsl.sandbox.trees import FILE, FileTree, with_files

NEVER_COPIED = (".hdsl", ".env", ".env.*", "__pycache__")
_BLOCK = 4096


@dataclass(frozen=True)
class Workspace:
    """The files that every episode starts with in its sandbox."""

    tree: FileTree = field(default_factory=dict)
    digest: str = ""
    imports: tuple[str, ...] = ()
    """Installed modules that a guest imports once, for all its episodes."""
    sources: tuple[Code, ...] = ()
    """Those that it compiles once."""


EMPTY = Workspace()


def read_workspace(folder: Path, limits: SandboxSpec, withheld: Collection[Path]) -> Workspace:
    """`withheld` are the labels, graders and stores, which never enter whatever is listed."""
    if not limits.files:
        return EMPTY
    root, hidden = folder.resolve(), {path.resolve() for path in withheld}
    if around := hidden.intersection([root, *root.parents]):
        cause = "it holds the harness, whose `sandbox.files` would be withheld with it"
        raise InputError(f"{min(around)} cannot be the store: {cause}; name another folder")
    # They are kept in memory, where the episode needs room too.
    most, size = min(limits.disk, limits.memory // 6), 0
    tree: Files = {}
    executables = []
    paths = (p for name in limits.files for p in _walk(root / name, root, limits.exclude, hidden))
    try:
        for path in paths:
            name = path.relative_to(root).as_posix()
            size += _BLOCK + (path.stat().st_size if path.is_file() else 0)
            if size > most:
                raise InputError(
                    f"`sandbox.files` hold more than {most >> 20}MB by {name}; "
                    "`exclude` some, or raise `disk` and `memory` (they may fill a sixth of it)"
                )
            tree |= {f"{name}/": ""} if path.is_dir() else {name: as_content(path.read_bytes())}
            if path.is_file() and os.access(path, os.X_OK):
                executables.append(name)
    except OSError as error:
        message = f"{error.filename}: cannot copy it into the sandbox: {error.strerror}"
        raise InputError(message) from None
    tree.pop("./", None)
    entries = dict(with_files({}, tree))
    entries |= {name: entries[name]._replace(mode=FILE | 0o111) for name in executables}
    return Workspace(entries, digest(json.dumps([tree, executables])))


def _walk(path: Path, root: Path, exclude: Collection[str], hidden: set[Path]) -> Iterator[Path]:
    """A link is followed only to a file that could have been listed itself."""
    path.lstat()
    real = path.resolve()
    if not real.is_relative_to(root) or not hidden.isdisjoint([real, *real.parents]):
        return
    relative = path.relative_to(root)
    names = [*relative.parts[-1:], *real.relative_to(root).parts[-1:], relative.as_posix()]
    patterns = [pattern.rstrip("/") for pattern in (*NEVER_COPIED, *exclude)]
    if any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
        return
    if path.is_file():
        yield path
    elif path.is_dir() and not path.is_symlink():
        yield path
        for child in sorted(path.iterdir()):
            yield from _walk(child, root, exclude, hidden)
