"""Process 1 of a sandbox. It forks a fresh process for each episode, and clears up after it.

The host sends `SECONDS MESSAGE` lines and gets one line back for each. The episode's process never
touches that stream: the supervisor passes messages on, and answers `GuestFailure` if it must.
"""

import _thread
import ctypes
import gc
import math
import os
import resource
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import guest_files
import guest_imports
import guest_vitals

from hdsl.agents.builtin.loop import AgentCoroutine
from hdsl.core import frames
from hdsl.core.codec import MAX_LINE, decode, encode, name_of, warm_up
from hdsl.core.file_tree import FilePiece, in_batches
from hdsl.core.frames import Configure, EndEpisode, Frame, GuestFailure, Ready, Reply
from hdsl.core.json import Json
from hdsl.environments.shared_state import TrackedDict, tracked
from hdsl.environments.toolbox import Toolbox

if TYPE_CHECKING:
    from guest_commands import CommandRunner

PACKAGE_LAYER = "/opt/hdsl"

_FOR_THE_SUPERVISOR = ("EndEpisode", "PutFiles", "CompileAhead", "ShareState")
_TICK = 0.05
_ABANDONED_AFTER = 12 * 3600
"""Seconds without a word from the host, whose end of a remote connection may never close."""
_PR_SET_DUMPABLE = 4
_LIBC = ctypes.CDLL(None)


class LostError(Exception):
    """The episode's process crashed, or went past a limit."""

    def __init__(self, lost: GuestFailure) -> None:
        self.lost = lost


class LineReader:
    """A reader of lines from a file descriptor, which can run a check while it waits."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pending = bytearray()

    def read(self, watch: Callable[[], None] | None, limit: float = MAX_LINE) -> bytes:
        """The next line, or nothing at the end. `watch` is called at every tick of waiting."""
        searched = 0
        while (end := self._pending.find(b"\n", searched) + 1) == 0:
            if (searched := len(self._pending)) > limit:
                raise LostError(GuestFailure("output"))
            readable = not watch or select.select([self._descriptor], [], [], _TICK)[0]
            if watch and (searched or not readable):
                watch()
            if readable:
                if not (chunk := os.read(self._descriptor, 1 << 16)):
                    return b""
                self._pending += chunk
        line, self._pending = bytes(self._pending[:end]), self._pending[end:]
        return line


class EpisodeProcess:
    """The supervisor's side of the process that serves one episode. It is forked ahead of need."""

    def __init__(self, setup: Configure, shared: TrackedDict | None) -> None:
        self._setup, self._oom_kills = setup, guest_vitals.oom_kills()
        self._lost: GuestFailure | None = None
        self._begun = False
        self._socket, theirs = socket.socketpair()
        if (pid := os.fork()) == 0:
            self._socket.close()
            _serve(theirs, setup, shared)
        theirs.close()
        self._pid, self._lines = pid, LineReader(self._socket.fileno())

    def relay(self, line: bytes, seconds: float) -> bytes:
        self._begun, deadline = True, time.monotonic() + seconds

        def watch() -> None:
            if not _host_is_there():
                sys.exit()
            self._check_alive()
            if time.monotonic() > deadline:
                raise LostError(GuestFailure("time"))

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
            if self._begun and not self._lost:
                self._check_alive()
        except LostError as error:
            self._stop(error.lost)

    def stop(self, harvest: bool = False, seconds: float = 0) -> Json:
        """Gives its state, for a `harvest`."""
        state = None
        if harvest:
            with suppress(ValueError):
                reply = decode(self.relay(encode(frames.ReadState()), seconds))
                state = reply.result if isinstance(reply, Reply) else None
        _kill_all()
        self._socket.close()
        return state

    def _check_alive(self) -> None:
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        was_killed = guest_vitals.oom_kills() > self._oom_kills
        if was_killed or guest_vitals.uses_more_than(self._setup.memory):
            raise LostError(GuestFailure("memory"))
        if pid:
            code = os.waitstatus_to_exitcode(status)
            how = f"exited with status {code}" if code >= 0 else f"was ended by signal {-code}"
            raise LostError(GuestFailure("crash", f"its process {how}"))

    def _stop(self, lost: GuestFailure) -> None:
        self._lost = lost
        _kill_all()


def _serve(channel: socket.socket, setup: Configure, shared: TrackedDict | None) -> NoReturn:
    try:
        _confine(setup)
        handle = None
        lines = LineReader(channel.fileno())
        while line := lines.read(None, math.inf):
            message = decode(line)
            handle = handle or _handler(message, setup, shared)
            channel.sendall(encode(handle(message)))
    except MemoryError:
        channel.sendall(encode(GuestFailure("memory")))
    except Exception as error:
        channel.sendall(encode(GuestFailure("crash", f"{type(error).__name__}: {error}")))
    finally:
        os._exit(0)


def _handler(
    first: Frame, setup: Configure, shared: TrackedDict | None
) -> Callable[[Frame], Frame]:
    if isinstance(first, frames.RunCommand):
        _LIBC.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # Its memory may hold earlier episodes' files.
        return _command_runner()().handle
    # Not for a command, since many programs reserve far more than they use.
    resource.setrlimit(resource.RLIMIT_DATA, (setup.memory, setup.memory))
    if isinstance(first, frames.StartWorld):
        return Toolbox(guest_files.unpack, shared).handle
    return AgentCoroutine().handle


def _command_runner() -> "type[CommandRunner]":
    """Not imported until it is needed: once `threading` is, every fork takes twice as long."""
    from guest_commands import CommandRunner

    return CommandRunner


def _confine(setup: Configure) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
    _LIBC.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    with suppress(OSError):  # Under memory pressure the kernel should spare the supervisor.
        os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
    resource.setrlimit(resource.RLIMIT_FSIZE, (setup.disk, setup.disk))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_MSGQUEUE, (0, 0))  # A queue would outlast the episode.
    _thread.stack_size(2 << 20)  # A stack counts against RLIMIT_DATA in full.
    guest_imports.reseed()
    os.chdir(setup.folder or guest_files.WORK)


def _kill_all() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _host_is_there() -> bool:
    """The host sends nothing while it waits, so input can only mean that it has gone."""
    return not select.select([0], [], [], 0)[0]


def _send(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _prepare() -> None:
    # `_kill_all` ends every process that this user can signal.
    if os.getpid() != 1 or (os.getuid() == 0 and not os.environ.pop("HDSL_AS_ROOT", "")):
        sys.exit("the guest runs only as an unprivileged process 1 of a sandbox")
    _LIBC.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # No episode may trace it or open its streams.
    # Process 1 gets no signal that it does not handle.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if Path(PACKAGE_LAYER).is_dir():
        sys.path.append(f"{PACKAGE_LAYER}/site")
        os.environ["PYTHONPATH"] = f"{PACKAGE_LAYER}/site"
    beside_python, usual = Path(sys.executable).parent, os.environ.get("PATH", "/usr/bin:/bin")
    os.environ["PATH"] = f"{PACKAGE_LAYER}/bin:{usual}:{beside_python}"
    warm_up()


def _next_line(host: LineReader, episode: EpisodeProcess | None) -> bytes:
    deadline = time.monotonic() + _ABANDONED_AFTER

    def watch() -> None:
        if episode:
            episode.watch()
        if time.monotonic() > deadline:
            sys.exit("the host has gone silent")

    return host.read(watch, math.inf)


def _run_agent(host: LineReader) -> None:
    """With no script or plugin, all that runs is hdsl's own loop, which keeps nothing."""
    agent = AgentCoroutine()
    _send(encode(Ready()))
    while line := _next_line(host, None):
        _send(encode(agent.handle(decode(line.partition(b" ")[2]))))


def _endings(
    work: guest_files.WorkingFolder, harvest: bool, state: Json, disk: int, pristine: object
) -> Iterator[frames.Ended]:
    """The replies to `EndEpisode`. Only the last is clean."""
    last: tuple[FilePiece, ...] = ()
    try:
        changed, gone = work.scan()
        # Holes and hard links take no space here, but would in a copy.
        if harvest and sum(status.st_size for status in changed.values()) > 2 * disk:
            raise OSError("they are far larger than the disk")
        for batch in in_batches(work.pieces(changed, gone)) if harvest else ():
            if last:
                yield frames.Ended(False, changes=last, has_more=True)
            last = batch
    except OSError as error:
        yield frames.Ended(False, state, problem=error.strerror or str(error))
        return
    try:
        lost = tuple(work.clear(changed, gone))
    except (OSError, RecursionError):
        yield frames.Ended(False, state, last)
    else:
        yield frames.Ended(guest_vitals.traces(work.scratch) == pristine, state, last, lost=lost)


def _put(work: guest_files.WorkingFolder, asked: frames.PutFiles) -> Reply:
    try:
        work.put(asked.pieces)
    except OSError as error:
        return Reply(error=error.strerror)
    return Reply()


def _fork_each_episode(host: LineReader, setup: Configure) -> None:
    if setup.imports and not guest_imports.preload(setup.imports, setup.memory):
        os._exit(1)  # The host starts another guest, without them.
    work = guest_files.WorkingFolder(Path(setup.folder or guest_files.WORK))
    pristine, shared = guest_vitals.traces(work.scratch), None
    gc.freeze()  # Or each fork would copy the pages that a collection walks.
    episode = EpisodeProcess(setup, shared)
    _send(encode(Ready()))
    while line := _next_line(host, episode):
        seconds, _, message = line.partition(b" ")
        asked = decode(message) if name_of(message) in _FOR_THE_SUPERVISOR else None
        if isinstance(asked, EndEpisode):
            state = episode.stop(asked.harvest, float(seconds))
            for ended in _endings(work, asked.harvest, state, setup.disk, pristine):
                _send(encode(ended))
                if ended.has_more and not _next_line(host, None):
                    return
            if not ended.clean:
                return
            episode = EpisodeProcess(setup, shared)
        elif isinstance(asked, frames.PutFiles):
            _send(encode(_put(work, asked)))
        elif isinstance(asked, frames.CompileAhead):
            guest_imports.compile_ahead(asked.sources)
            _send(encode(Reply()))
        elif isinstance(asked, frames.ShareState):
            episode.stop()  # It was forked without that state.
            shared = tracked(asked.text)
            del asked, line, message
            gc.freeze()
            episode = EpisodeProcess(setup, shared)
            _send(encode(Reply()))
        else:
            _send(episode.relay(message, float(seconds)))
            if name_of(message) == "RunCommand":
                _command_runner()  # For the episodes that follow.


def main() -> None:
    _prepare()
    host = LineReader(0)
    _send(encode(Ready(guest_vitals.cgroup_limits())))
    setup = decode(host.read(None, math.inf).partition(b" ")[2])
    assert isinstance(setup, Configure)
    if setup.forks:
        _fork_each_episode(host, setup)
    else:
        _run_agent(host)


if __name__ == "__main__":
    main()
