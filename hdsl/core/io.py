"""Reading and writing users' files, with errors that name the file and the cause."""

import gzip
import json
import os
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hdsl.core.errors import InputError, SourceFile
from hdsl.core.json import Json, JsonObject, parse_json

_MEGABYTE = 1 << 20
_LONGEST_LINE = 64


def decode(data: bytes, name: object, first_line: int = 1) -> str:
    """The one place where a user's bytes become text."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + error.object.count(b"\n", 0, error.start)
        raise InputError(f"{name}:{line}: not valid UTF-8; save it as UTF-8") from None


def read_source(path: Path, *, megabytes: int = 4) -> SourceFile:
    try:
        with path.open("rb") as file:
            data = file.read(megabytes * _MEGABYTE + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path}: cannot read it: {cause}") from None
    if len(data) > megabytes * _MEGABYTE:
        raise InputError(f"{path}: larger than the limit of {megabytes} MB")
    return SourceFile(str(path), decode(data, path))


def read_text(path: Path, *, megabytes: int = 4) -> str:
    """With plain line ends."""
    return read_source(path, megabytes=megabytes).text.replace("\r\n", "\n")


def read_json(path: Path, *, megabytes: int = 4) -> Json:
    if not (text := read_text(path, megabytes=megabytes)).strip():
        raise InputError(f"{path}: it is empty")
    try:
        return parse_json(text)
    except ValueError as error:
        raise InputError(f"{path}: not JSON: {error}") from None


def read_json_object(path: Path, *, megabytes: int = 4) -> JsonObject:
    if not isinstance(data := read_json(path, megabytes=megabytes), dict):
        raise InputError(f"{path}: it must hold one JSON object")
    return data


def read_json_lines(
    path: Path, noun: str, *, megabytes: int | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object, after its place as `file:line`. It holds one line in memory at a time."""
    for number, raw in read_lines(path, megabytes=megabytes):
        if line := raw.strip():
            place, help = f"{path}:{number}", f"{noun} is a JSON object, one on each line"
            if line.startswith("["):
                raise InputError(f"{place}: this is a JSON list; {help}, as `jq -c '.[]'` writes")
            try:
                data = parse_json(line)
            except json.JSONDecodeError as error:
                raise InputError(f"{place}:{error.colno}: not JSON ({error.msg}); {help}") from None
            except ValueError as error:
                raise InputError(f"{place}: {error}") from None
            if not isinstance(data, dict):
                raise InputError(f"{place}: {help}")
            yield place, data


def read_lines(path: Path, *, megabytes: int | None) -> Iterator[tuple[int, str]]:
    """Each with its number. With no limit on its size, a `.gz` file is unpacked."""
    for number, raw in enumerate(_lines(path, megabytes), 1):
        yield number, decode(raw, path, number)


def _lines(path: Path, megabytes: int | None) -> Iterator[bytes]:
    longest = _LONGEST_LINE * _MEGABYTE
    try:
        with gzip.open(path) if path.suffix == ".gz" and not megabytes else path.open("rb") as file:
            if megabytes and os.fstat(file.fileno()).st_size > megabytes * _MEGABYTE:
                raise InputError(f"{path}: larger than the limit of {megabytes} MB")
            for number, line in enumerate(iter(lambda: file.readline(longest), b""), 1):
                if len(line) == longest:
                    limit = f"the limit of {_LONGEST_LINE} MB"
                    raise InputError(f"{path}:{number}: longer than {limit}")
                yield from line.splitlines()
    except (OSError, ValueError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read it: {cause}") from None


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    """Replaces the file in one step, so that a failed write loses nothing."""
    try:
        if path.exists() and not path.is_file():  # A device or a pipe must stay what it is.
            path.write_bytes(text.encode())
            return
        with replacing(path.resolve()) as draft:
            if private:
                keep_private(path)  # The draft takes its mode.
                make_private_file(draft)
            draft.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A draft to write, which then takes the target's place in one step."""
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def append_text(path: Path, text: str) -> None:
    """To a log, which is private. In one write, so that several processes' lines do not mix."""
    try:
        make_private_file(path)
        with path.open("a+b", buffering=0) as file:
            if text and file.seekable() and (size := file.tell()):
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    text = "\n" + text
            file.write(text.encode())
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def make_private_file(path: Path) -> None:
    """Creates it for its owner alone, or takes others' rights to it away. Raises `OSError`."""
    if not path.exists():  # Opening and closing a database would drop SQLite's locks on it.
        path.touch(0o600)
    keep_private(path)


def keep_private(path: Path) -> None:
    """It leaves a device, and what belongs to someone else, as it is."""
    with suppress(OSError):
        mode = path.stat().st_mode
        if mode & 0o077 and (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            path.chmod(stat.S_IMODE(mode) & ~0o077)


def make_folder(folder: Path, *, private: bool = False) -> None:
    """With `private`, each folder that it creates is for its owner alone."""
    try:
        for each in (*reversed(folder.parents), folder) if private else ():
            if not each.is_dir():
                each.mkdir(0o700, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot create it: {error.strerror}") from None


def check_empty(folder: Path, help: str = "") -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: it must be a new or empty folder{help}")


def check_version(place: object, found: Json, readable: int) -> None:
    """None stands for a file that does not say."""
    if found not in (None, readable):
        is_newer = isinstance(found, int) and found > readable
        cause = "written by a newer hdsl" if is_newer else "unknown `version`"
        versions = f"format {json.dumps(found)}; this one reads {readable}"
        raise InputError(f"{place}: {cause} ({versions})")
