"""Reading and writing users' files, with errors that name the file and the cause."""

import codecs
import os
import shutil
from pathlib import Path

from hdsl.diagnostics.problems import InputError, Source

_MEGABYTE = 1 << 20


def read_source(path: Path, *, megabytes: int = 4) -> Source:
    try:
        with path.open("rb") as file:
            data = file.read(megabytes * _MEGABYTE + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path}: cannot read it: {cause}") from None
    if len(data) > megabytes * _MEGABYTE:
        raise InputError(f"{path}: larger than the limit of {megabytes} MB")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}: saved as UTF-16; save it as UTF-8")
    try:
        return Source(str(path), data.decode())
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not valid UTF-8; save it as UTF-8") from None


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step, so that a failed write loses nothing."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if target.exists() and not target.is_file():  # A device or a pipe must stay what it is.
            path.write_bytes(text.encode())
            return
        try:
            draft.write_bytes(text.encode())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None
