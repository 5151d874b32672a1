"""The host's own Python, as the files that a sandbox needs to run it."""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

_NOT_STANDARD = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "ensurepip"}
_LOADED_LATE = ("libgcc_s.so.1",)
"""The C library loads this by itself when a thread ends, so `ldd` does not list it."""
_COMMON = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1", "libstdc++.so.6")


def executable() -> Path:
    """The real interpreter, outside any virtual environment."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve()


def not_standard() -> list[Path]:
    """What lies inside the standard library's folder without being needed."""
    library = standard_library()
    return [*(library / name for name in sorted(_NOT_STANDARD)), *library.glob("config-*")]


@cache
def own_files() -> list[Path]:
    """The loader lists what all its modules need in one run. `ldd` would take one for each."""
    folder = standard_library()
    modules = " ".join(f"lib-dynload/{path.name}" for path in folder.glob("lib-dynload/*.so"))
    variables = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": modules}
    listed = _listed([executable(), "-c", ""], cwd=folder, env=variables)
    return [executable(), folder, *listed]


def common_libraries() -> list[Path]:
    """Those beside the C library that native programs and packages expect."""
    folders = {path.parent for path in own_files() if path.name.startswith("libc.so")}
    return sorted(
        path for folder in folders for name in _COMMON if (path := folder / name).exists()
    )


def shared_libraries(binaries: Sequence[Path]) -> list[Path]:
    return _listed(["ldd", *binaries])


def _listed(command: Sequence[str | Path], **how: Any) -> list[Path]:
    listing = subprocess.run(command, capture_output=True, text=True, check=False, **how).stdout
    found = {Path(path) for path in re.findall(r"\s(/.*) \(0x", listing)}
    found |= {path.with_name(name) for path in found for name in _LOADED_LATE}
    return sorted(path for path in {*found, Path("/etc/ld.so.cache")} if path.exists())


def pack(tar: tarfile.TarFile, others: Sequence[Path]) -> None:
    """Adds the interpreter and those other files, where the host has them."""
    skipped = {str(path).lstrip("/") for path in not_standard()}

    def public(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if entry.name in skipped or ".opt-" in entry.name:
            return None
        entry.mode, entry.uid, entry.gid = 0o755, 0, 0
        return entry

    tar.dereference = True
    for path in dict.fromkeys(map(os.path.normpath, (*own_files(), *others))):
        tar.add(path, filter=public)
    link = tarfile.TarInfo("usr/local/bin/python3")  # Where official images have it.
    link.type, link.linkname = tarfile.SYMTYPE, str(executable())
    if link.linkname != f"/{link.name}":
        tar.addfile(link)
