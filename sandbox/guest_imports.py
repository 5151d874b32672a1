"""Imports packages and compiles sources in the supervisor, so that its forks have them already."""

import os
import resource
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

import guest_files
import guest_vitals

from hdsl.core.python.functions import compiled
from hdsl.core.types import Code


def preload(names: Sequence[str], memory: int) -> bool:
    """False if that failed, or left something that a fork would lack or episodes would share."""
    opened = _descriptors()
    try:
        with _quietly(memory):
            for name in names:
                _import(name)
    except BaseException:
        return False
    threads = sys.modules["threading"].active_count() if "threading" in sys.modules else 1
    is_alone = threads == 1 and not guest_vitals.others()
    return is_alone and _descriptors() == opened and not any(guest_files.SCRATCH.iterdir())


def compile_ahead(sources: Sequence[Code]) -> None:
    for code in sources:
        if not code.module:
            with suppress(Exception):  # The episode that loads it reports that.
                compiled(code.files[code.entry], str(guest_files.folder_of(code) / code.entry))


def reseed() -> None:
    """In a fork. Python's own generator does this by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _import(name: str) -> None:
    """The last part of a name may be a member, and no module."""
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name or "." not in name:
            raise


def _descriptors() -> int:
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208


@contextmanager
def _quietly(memory: int) -> Iterator[None]:
    """Within an episode's memory, and away from the streams that lead to the host."""
    limits, streams = resource.getrlimit(resource.RLIMIT_DATA), [os.dup(n) for n in range(3)]
    nothing = os.open(os.devnull, os.O_RDWR)
    resource.setrlimit(resource.RLIMIT_DATA, (memory, limits[1]))
    for number in range(3):
        os.dup2(nothing, number)
    try:
        yield
    finally:
        sys.stdout.flush()
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        for descriptor in (nothing, *streams):
            os.close(descriptor)
