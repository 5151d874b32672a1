"""A project's folder, with changes that are held back until all of them are known."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from hdsl.coding.files.rules import wildcards
from hdsl.core.errors import InputError
from hdsl.core.io import decode, make_folder, replacing

_BOM = "\ufeff"
_MOST_DEPTH = 16
_SKIPPED = {".git", "node_modules", "__pycache__", ".venv", ".DS_Store"}


@dataclass
class ProjectFolder:
    """Reads and writes files by relative name. It follows no link that leads outside."""

    root: Path
    changes: dict[str, bytes | None] = field(default_factory=dict)
    """By each file's real name. None stands for a file to delete."""
    executable: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.root = Path(os.path.realpath(self.root))

    def trial(self) -> "ProjectFolder":
        """A copy, to try changes on."""
        return replace(self, changes=dict(self.changes))

    def real_name(self, name: str | Path) -> str | None:
        """After following links. None if it lies outside."""
        if "\0" in str(name):
            return None
        path = Path(os.path.realpath(self.root / name))
        return self.name_of(path) if path.is_relative_to(self.root) else None

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def has(self, name: str) -> bool:
        if (real := self.real_name(name)) in self.changes:
            return self.changes[real] is not None
        return real is not None and os.path.isfile(self.root / real)  # noqa: PTH113 (never raises)

    def data(self, name: str) -> bytes | None:
        if not self.has(name):
            return None
        return (
            self.changes[real]
            if (real := self._inside(name)) in self.changes
            else self.stored(real)
        )

    def stored(self, name: str) -> bytes | None:
        """What the disk holds now."""
        try:
            return (self.root / self._inside(name)).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"{name}: cannot read it: {error.strerror}") from None

    def text(self, name: str) -> str:
        """With plain line ends. A file that is absent is empty."""
        text = decode(self.data(name) or b"", name)
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise InputError(f"{name}:{line}: it has a NUL character; save it as UTF-8 text")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def find(self, *patterns: str) -> list[str]:
        """The files that fit, and the links on the way to them that lead outside."""
        found: list[str] = []
        for pattern in patterns:
            for name in sorted({*self._walk(pattern), *self.changes}):
                is_wanted = self.has(name) and wildcards.fits(name, pattern, "path")
                if is_wanted or not self.real_name(name):
                    found.append(name)
        return list(dict.fromkeys(found))

    def _walk(self, pattern: str) -> Iterator[str]:
        parts = pattern.split("/")
        fixed = next((n for n, p in enumerate(parts) if not wildcards.is_literal(p)), len(parts))
        depth = _MOST_DEPTH if "**" in pattern else len(parts) - fixed
        return self._below(self.root.joinpath(*parts[:fixed]), depth, ())

    def _below(self, path: Path, depth: int, above: tuple[str | None, ...]) -> Iterator[str]:
        """`above` holds the real names of the folders on the way, since a link may lead back."""
        real = self.real_name(path)
        if not os.path.lexists(path) or real in above:
            return
        if real is None or not path.is_dir():
            yield self.name_of(path)
        elif depth and os.access(path, os.R_OK | os.X_OK):
            for child in path.iterdir():
                if child.name not in _SKIPPED:
                    yield from self._below(child, depth - 1, (*above, real))

    def put(self, name: str, data: bytes | None) -> None:
        self.changes[self._inside(name)] = data

    def write(self, name: str, text: str) -> None:
        """Keeps the file's line ends and its byte order mark."""
        if self.has(name) and text == self.text(name):
            return
        old = self.stored(name) or b""
        mark = _BOM if old.startswith(_BOM.encode()) else ""
        newline = "\r\n" if old.partition(b"\n")[0].endswith(b"\r") else "\n"
        self.put(name, (mark + text.replace("\n", newline)).encode(errors="backslashreplace"))

    def copy(self, name: str, original: Path) -> None:
        self.put(name, ProjectFolder(original.resolve().parent).data(original.resolve().name))
        if os.access(original, os.X_OK):
            self.executable.add(self._inside(name))

    def changed(self) -> list[str]:
        return sorted(name for name, data in self.changes.items() if data != self.stored(name))

    def save(self) -> None:
        for name in self.changed():
            path, data = self.root / name, self.changes[name]
            try:
                if data is None:
                    self._delete(path)
                else:
                    self._store(path, data, name in self.executable)
            except OSError as error:
                raise InputError(f"{name}: cannot write it: {error.strerror}") from None

    def _store(self, path: Path, data: bytes, is_executable: bool) -> None:
        make_folder(path.parent)
        with replacing(path) as draft:
            draft.write_bytes(data)
            if is_executable:
                draft.chmod(0o755)

    def _delete(self, path: Path) -> None:
        path.unlink()
        for folder in path.parents:
            if folder == self.root or any(folder.iterdir()):
                break
            folder.rmdir()

    def _inside(self, name: str) -> str:
        if (real := self.real_name(name)) is None:
            raise InputError(f"{name}: a link leads out of the folder; hdsl does not follow it")
        return real
