"""The host's Python with its own libraries and loader, so that it runs in any Linux image."""

import platform
import shutil
import sys
from functools import cache
from pathlib import Path

from hdsl.core.digests import digest
from hdsl.core.errors import InfrastructureError
from hdsl.sandbox import interpreter
from hdsl.sandbox.packages import cached_folder

MOUNT = "/opt/hdsl-python"
PROGRAM = f"{MOUNT}/bin/python3"
VERSIONED = f"python{sys.version_info.major}.{sys.version_info.minor}"


@cache
def portable_python() -> Path:
    """The folder that a sandbox has at `MOUNT`."""
    if platform.system() != "Linux":
        raise InfrastructureError("the image needs Python 3.11 or later, since this is not Linux")
    libraries = [path for path in interpreter.own_files()[2:] if path.suffix != ".cache"]
    libraries += interpreter.common_libraries()
    name = f"python-{digest(repr([sys.version, libraries]))}"
    return cached_folder(name, lambda draft: _fill(draft, libraries))


def _fill(folder: Path, libraries: list[Path]) -> None:
    left_out = shutil.ignore_patterns(*(path.name for path in interpreter.not_standard()))
    shutil.copytree(interpreter.standard_library(), folder / "lib" / VERSIONED, ignore=left_out)
    for library in libraries:
        shutil.copy(library, folder / "lib")
    (folder / "bin").mkdir()
    shutil.copy(interpreter.executable(), folder / "bin" / VERSIONED)
    loader = next(path.name for path in libraries if path.name.startswith("ld-"))
    start = f"{MOUNT}/lib/{loader} --library-path {MOUNT}/lib --argv0 {PROGRAM}"
    (folder / "bin/python3").write_text(f'#!/bin/sh\nexec {start} {MOUNT}/bin/{VERSIONED} "$@"\n')
