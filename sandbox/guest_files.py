"""An episode's files: what it is given, what it changed, and clearing that away.

The working folder outlives an episode, since a repository takes long to lay out. Whatever an
episode touched is removed, and the host sends it again. No process can set a file's `ctime`, so
none can hide a change.
"""

import base64
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hdsl.core.file_tree import PIECE_BYTES, FilePiece, from_wire, to_wire
from hdsl.core.types import Code

SCRATCH = Path("/scratch")
WORK = SCRATCH / "work"
_SHARED = ("/tmp", "/dev/shm", "/tests", "/logs")

_Mark = tuple[int, int, int]
"""An inode, a mode, and for all but a folder the time of its last change."""


class WorkingFolder:
    """Use it only while no episode's process is at work."""

    def __init__(self, root: Path) -> None:
        self.root, self._marks = root, dict[str, _Mark]()
        others = (Path(name) for name in _SHARED if _is_own_and_empty(name))
        self.scratch = [SCRATCH, *others]
        root.mkdir(exist_ok=True)
        self._root_mark = _mark(root.lstat())

    def put(self, pieces: Iterable[FilePiece]) -> None:
        with self._unlocked():
            latest = 0
            for piece in pieces:
                if mark := write_piece(self.root, piece):
                    self._marks[from_wire(piece.name)] = mark
                    latest = max(latest, mark[2])
                else:
                    self._marks.pop(from_wire(piece.name), None)
        # Timestamps are coarse, and a change within the same tick would look like none.
        while SCRATCH.stat().st_ctime_ns <= latest:
            os.utime(SCRATCH)

    def scan(self) -> tuple[dict[str, os.stat_result], list[str]]:
        """What is new or changed, parents first, and what is gone."""
        changed, seen, pending = dict[str, os.stat_result](), set[str](), [""]
        if self.root.is_symlink() or not self.root.is_dir():
            return {}, list(self._marks)
        _unlock(self.root, self.root.lstat().st_mode)
        while pending:
            with os.scandir(f"{self.root}/{(folder := pending.pop())}") as entries:
                for entry in entries:
                    name, status = folder + entry.name, entry.stat(follow_symlinks=False)
                    seen.add(name)
                    is_folder = stat.S_ISDIR(status.st_mode)
                    if is_folder:
                        _unlock(entry, status.st_mode)
                        pending.append(f"{name}/")
                    if self._marks.get(name) != _mark(status) or (
                        is_folder and os.listxattr(entry)
                    ):
                        changed[name] = status
        return changed, [name for name in self._marks if name not in seen]

    def pieces(self, changed: dict[str, os.stat_result], gone: list[str]) -> Iterator[FilePiece]:
        yield from (FilePiece(to_wire(name), 0) for name in gone)
        for name, status in changed.items():
            path, about = self.root / name, (to_wire(name), status.st_mode, status.st_mtime_ns)
            if stat.S_ISLNK(status.st_mode):
                yield FilePiece(*about, _text(os.fsencode(os.readlink(path))))  # noqa: PTH115
            elif stat.S_ISREG(status.st_mode):
                path.chmod(0o600)
                with path.open("rb") as file:
                    yield FilePiece(*about, _text(file.read(PIECE_BYTES)))
                    while data := file.read(PIECE_BYTES):
                        yield FilePiece(*about, _text(data), continues=True)
            else:
                yield FilePiece(*about)

    def clear(self, changed: dict[str, os.stat_result], gone: list[str]) -> list[str]:
        """Removes all that `scan` found, and the scratch files. Gives the names that it lost."""
        if _mark(self.root.lstat()) != self._root_mark or os.listxattr(self.root):
            raise OSError("the working folder itself was changed")
        folders = tuple(
            f"{name}/" for name in changed if stat.S_ISDIR(self._marks.get(name, [0, 0])[1])
        )
        inside = [name for name in self._marks if name.startswith(folders)] if folders else []
        lost = [n for n in dict.fromkeys([*gone, *changed, *inside]) if self._marks.pop(n, None)]
        for name in reversed(changed):
            _remove(f"{self.root}/{name}")
        self._lock_again()
        for folder in self.scratch:
            for name in os.listdir(folder):  # noqa: PTH208
                if (path := f"{folder}/{name}") != str(self.root):
                    _remove(path)
        return list(map(to_wire, lost))

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        for name, mode in self._locked():
            _unlock(self.root / name, mode)
        yield
        self._lock_again()

    def _lock_again(self) -> None:
        for name, mode in reversed(self._locked()):
            (self.root / name).chmod(stat.S_IMODE(mode))

    def _locked(self) -> list[tuple[str, int]]:
        """The folders that their owner cannot read or write, parents first."""
        modes = ((name, mode) for name, (_, mode, changed) in self._marks.items() if not changed)
        return sorted((name, mode) for name, mode in modes if mode & 0o700 != 0o700)


def write_piece(root: Path, piece: FilePiece) -> _Mark | None:
    """A folder is left open to its owner, whatever its mode says."""
    path, mode = f"{root}/{from_wire(piece.name)}", piece.mode
    data, permissions = base64.b64decode(piece.data), stat.S_IMODE(mode)
    if not (piece.continues or (stat.S_ISDIR(mode) and _is_folder(path))):
        _remove(path)
    if not mode:
        return None
    if stat.S_ISDIR(mode):
        Path(path).mkdir(exist_ok=True)
        Path(path).chmod(permissions | 0o700)
        return os.lstat(path).st_ino, mode, 0
    if stat.S_ISLNK(mode):
        os.symlink(data, path)  # noqa: PTH211
    elif stat.S_ISREG(mode):
        if piece.continues:
            Path(path).chmod(0o600)
        with open(path, "ab") as file:  # noqa: PTH123 (pathlib would double the cost)
            file.write(data)
            os.fchmod(file.fileno(), permissions)
    else:
        os.mknod(path, mode)
    os.utime(path, ns=(piece.modified, piece.modified), follow_symlinks=False)
    return _mark(os.lstat(path))


def folder_of(code: Code) -> Path:
    return SCRATCH / f"source-{code.name.encode().hex()}"


def unpack(code: Code) -> Path:
    """Away from the working tree, but with links to what lies beside it there."""
    folder, work = folder_of(code), Path.cwd()
    for name, text in code.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    if code.folder is not None and (work / code.folder).is_dir():
        for neighbour in (work / code.folder).iterdir():
            if not (folder / neighbour.name).exists():
                (folder / neighbour.name).symlink_to(neighbour)
    return folder


def _is_own_and_empty(folder: str) -> bool:
    """Whatever else a sandbox may have there is not this guest's to delete."""
    return (
        os.path.ismount(folder) and os.access(folder, os.W_OK) and not any(Path(folder).iterdir())
    )


def _mark(status: os.stat_result) -> _Mark:
    return status.st_ino, status.st_mode, 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _is_folder(path: str) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        return stat.S_ISDIR(os.lstat(path).st_mode)
    return False


def _unlock(folder: "str | os.PathLike[str]", mode: int) -> None:
    if mode & 0o700 != 0o700:
        os.chmod(folder, stat.S_IMODE(mode) | 0o700)  # noqa: PTH101


def _remove(path: str) -> None:
    """With no process left to swap a folder for a link, this needs none of `rmtree`'s care."""
    try:
        os.unlink(path)  # noqa: PTH108
    except IsADirectoryError:
        _unlock(path, 0)
        for name in os.listdir(path):  # noqa: PTH208
            _remove(f"{path}/{name}")
        os.rmdir(path)  # noqa: PTH106
    except FileNotFoundError:
        pass
