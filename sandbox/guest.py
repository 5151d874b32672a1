"""Process 1 of a sandbox. It forks a fresh process for each episode, and clears up after it.

The host sends `SECONDS MESSAGE` lines and gets one line back for each. The episode's process never
touches that stream: the supervisor passes messages on, and answers `Lost` if it must.
"""

import ctypes
import os
import resource
import select
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from hdsl.agent.loop import Agent
from hdsl.tools.toolbox import Toolbox
from hdsl.wire.codec import MAX_LINE, decode, encode, name_of
from hdsl.wire.messages import Configure, Lost, Message, Ready
from hdsl.wire.terms import Code

SCRATCH = Path("/scratch")

_TICK = 0.05
_PR_SET_DUMPABLE = 4
_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_LIBC = ctypes.CDLL(None)


class LostError(Exception):
    def __init__(self, lost: Lost) -> None:
        self.lost = lost


class Lines:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pending = bytearray()

    def read(self, watch: Callable[[], None], limit: float = MAX_LINE) -> bytes:
        """The next line, or nothing at the end. `watch` is called at every tick of waiting."""
        searched = 0
        while (end := self._pending.find(b"\n", searched) + 1) == 0:
            if (searched := len(self._pending)) > limit:
                raise LostError(Lost("output"))
            readable = select.select([self._descriptor], [], [], _TICK)[0]
            if searched or not readable:
                watch()
            if readable:
                if not (chunk := os.read(self._descriptor, 1 << 16)):
                    return b""
                self._pending += chunk
        line, self._pending = bytes(self._pending[:end]), self._pending[end:]
        return line


class Episode:
    """The supervisor's side of the process that serves one episode."""

    def __init__(self, handle: Callable[[Message], Message], limits: Configure) -> None:
        self._limits, self._oom_kills = limits, _oom_kills()
        self._lost: Lost | None = None
        self._socket, theirs = socket.socketpair()
        if (pid := os.fork()) == 0:
            self._socket.close()
            _serve(handle, theirs, limits)
        theirs.close()
        self._pid, self._lines = pid, Lines(self._socket.fileno())

    def relay(self, line: bytes, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds

        def watch() -> None:
            if not _host_is_there():
                sys.exit()
            self._check_alive()
            if time.monotonic() > deadline:
                raise LostError(Lost("time"))

        try:
            return encode(self._lost) if self._lost else self._exchange(line, seconds, watch)
        except LostError as error:
            self._stop(error.lost)
            return encode(error.lost)

    def _exchange(self, line: bytes, seconds: float, watch: Callable[[], None]) -> bytes:
        with suppress(OSError):
            self._socket.settimeout(max(seconds, _TICK))
            self._socket.sendall(line)
            if reply := self._lines.read(watch):
                return reply
        while True:  # It has hung up: wait to learn how it ends.
            watch()
            time.sleep(0.001)

    def watch(self) -> None:
        """Between messages, for what a tool left running."""
        try:
            if not self._lost:
                self._check_alive()
        except LostError as error:
            self._stop(error.lost)

    def end(self) -> None:
        _kill_all()
        self._socket.close()
        # If this fails the guest dies, and the host starts another.
        for entry in SCRATCH.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()

    def _check_alive(self) -> None:
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if _oom_kills() > self._oom_kills or _memory_in_use() > self._limits.memory:
            raise LostError(Lost("memory"))
        if pid:
            code = os.waitstatus_to_exitcode(status)
            how = f"exited with status {code}" if code >= 0 else f"was ended by signal {-code}"
            raise LostError(Lost("crash", f"its process {how}"))

    def _stop(self, lost: Lost) -> None:
        self._lost = lost
        _kill_all()


def _serve(
    handle: Callable[[Message], Message], channel: socket.socket, limits: Configure
) -> NoReturn:
    try:
        _confine(limits)
        for line in channel.makefile("rb"):
            channel.sendall(encode(handle(decode(line))))
    except MemoryError:
        channel.sendall(encode(Lost("memory")))
    except Exception as error:
        channel.sendall(encode(Lost("crash", f"{type(error).__name__}: {error}")))
    finally:
        os._exit(0)


def _confine(limits: Configure) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
    _LIBC.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    with suppress(OSError):  # Under memory pressure the kernel should spare the supervisor.
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_DATA, (limits.memory, limits.memory))
    resource.setrlimit(resource.RLIMIT_FSIZE, (limits.disk, limits.disk))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.stack_size(2 << 20)  # A stack counts against RLIMIT_DATA in full.
    (work := SCRATCH / "work").mkdir()
    os.chdir(work)


def _unpack(code: Code) -> Path:
    folder = SCRATCH / "sources" / code.name.encode().hex()
    for name, text in code.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / code.entry


def _kill_all() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _host_is_there() -> bool:
    """The host sends nothing while it waits, so input can only mean that it has gone."""
    return not select.select([0], [], [], 0)[0]


def _number_after(label: str, *files: str) -> int | None:
    for file in files:
        with suppress(OSError, ValueError):
            words = Path(file).read_bytes().split()
            return int(words[words.index(label.encode()) + 1])
    return None


def _oom_kills() -> int:
    return _number_after("oom_kill", *_OOM_COUNTERS) or 0


def _memory_in_use() -> int:
    """Over all the episode's processes, with each shared page counted once."""
    folders = [path for path in Path("/proc").iterdir() if path.name.isdigit() and path.name != "1"]
    return 1024 * sum(
        _number_after("Pss:", f"{folder}/smaps_rollup")
        or _number_after("VmRSS:", f"{folder}/status")
        or 0
        for folder in folders
    )


def _send(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def main() -> None:
    # `_kill_all` ends every process that this user can signal.
    if os.getpid() != 1 or os.getuid() == 0:
        sys.exit("the guest runs only as an unprivileged process 1 of a sandbox")
    _LIBC.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # No episode may trace it or open its streams.
    # Process 1 gets no signal that it does not handle.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    handlers: dict[str, Callable[[], Callable[[Message], Message]]] = {
        "StartAgent": lambda: Agent().handle,
        "StartWorld": lambda: Toolbox(_unpack).handle,
    }
    host, episode = Lines(0), None
    _send(encode(Ready()))
    limits = decode(host.read(lambda: None).partition(b" ")[2])
    assert isinstance(limits, Configure)
    _send(encode(Ready()))
    while line := host.read(episode.watch if episode else lambda: None, float("inf")):
        seconds, _, message = line.partition(b" ")
        if (name := name_of(message)) in handlers:
            episode = Episode(handlers[name](), limits)
        if episode and name == "EndEpisode":
            episode.end()
            episode = None
        _send(episode.relay(message, float(seconds)) if episode else encode(Ready()))


if __name__ == "__main__":
    main()
