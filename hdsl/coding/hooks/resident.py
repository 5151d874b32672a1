"""The process that keeps hdsl loaded between an agent's events. It takes one at a time."""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from hdsl.coding.hooks.client import ANSWERED, DEADLINE, END, FAILED, TAKEN
from hdsl.coding.hooks.launcher import pid_file
from hdsl.core.errors import HdslError
from hdsl.core.resources import PACKAGE

_IDLE_SECONDS = 15 * 60
_POLL_SECONDS = 2
_STUCK_SECONDS = 4 * DEADLINE


class FileWatch:
    """Tells whether any of some files has changed, come or gone since it was made."""

    def __init__(self, files: Iterable[str | Path]) -> None:
        self._versions = {str(file): _version(str(file)) for file in files}

    @property
    def has_changed(self) -> bool:
        return any(_version(file) != version for file, version in self._versions.items())


def serve(listener: socket.socket, answer: Callable[[bytes], str], hook_file: Path) -> None:
    """Until it is idle or replaced, the hooks are gone, or hdsl itself has changed."""
    path, busy_at = listener.getsockname(), time.monotonic()
    own_socket, code = FileWatch([path]), FileWatch(_loaded_code())
    listener.settimeout(_POLL_SECONDS)
    while Path(path).exists() and not own_socket.has_changed:
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            if time.monotonic() - busy_at > _IDLE_SECONDS or not hook_file.exists():
                break
            continue
        with connection:
            if code.has_changed:  # Its client gets no reply, and starts another.
                listener.close()
                return
            signal.alarm(_STUCK_SECONDS)
            with suppress(OSError):
                _reply(connection, answer)
            signal.alarm(0)
        busy_at = time.monotonic()
    if not own_socket.has_changed:
        pid_file(path).unlink(missing_ok=True)
        Path(path).unlink(missing_ok=True)


def _reply(connection: socket.socket, answer: Callable[[bytes], str]) -> None:
    connection.settimeout(DEADLINE)
    with connection.makefile("rb") as stream:
        payload = stream.read()
    connection.sendall(TAKEN)  # This fails if the client has given up, so nothing is judged.
    try:
        status, text = ANSWERED, answer(payload)
    except HdslError as error:
        status, text = FAILED, str(error)
    except Exception as error:
        status, text = FAILED, f"{type(error).__name__}: {error}"
    connection.sendall(status + text.encode(errors="replace") + END)


def _loaded_code() -> list[str]:
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    return [file for file in files if file and file.startswith(f"{PACKAGE}/")]


def _version(file: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (a hundred of these are made for each event)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
