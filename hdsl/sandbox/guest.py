"""The host's side of a guest: boots it, and talks to it."""

import asyncio
import json
import marshal
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import MAGIC_NUMBER
from typing import Protocol, runtime_checkable

from hdsl.core.codec import decode, encode
from hdsl.core.errors import InfrastructureError
from hdsl.core.file_tree import FilePiece, from_wire, in_batches
from hdsl.core.frames import (
    CompileAhead,
    Configure,
    Ended,
    EndEpisode,
    Frame,
    GuestFailure,
    PutFiles,
    Ready,
    Reply,
    ShareState,
)
from hdsl.core.resources import PACKAGE, bundled
from hdsl.core.types import Code
from hdsl.lang.plan import SandboxSpec
from hdsl.sandbox.trees import FileEntry, FileTree, pieces_of
from hdsl.sandbox.workspace import Workspace

# The guest's program arrives as the first line of input, so any image with Python will do. It
# also keeps the guest silent until the host has spoken: docker-py can lose earlier output.
# Compiling would take a third of its start, so a Python like the host's uses the host's bytecode.
_BOOT = """\
import gc; gc.disable()
import importlib.util, json, marshal, sys
magic, modules = json.loads(sys.stdin.buffer.readline())

class Importer:
    def find_spec(self, name, *_):
        if name in modules:
            return importlib.util.spec_from_loader(name, self, is_package=not modules[name][0])

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        text, bytecode = modules[name := module.__name__]
        is_alike = magic == importlib.util.MAGIC_NUMBER.hex()
        code = marshal.loads(bytes.fromhex(bytecode)) if is_alike else compile(text, name, "exec")
        exec(code, vars(module))

sys.meta_path.insert(0, Importer())
import guest_main
gc.freeze(); gc.enable()
guest_main.main()
"""
PYTHON_ARGUMENTS = ("-I", "-B", "-X", "utf8", "-c", _BOOT)
WORKING_FOLDER = "/scratch/work"
ENVIRONMENT = {"HOME": "/scratch", "TMPDIR": "/scratch", "USER": "nobody", "LANG": "C.UTF-8"}

_GUEST_MODULES = {
    "core": "json text file_tree types json_changes frames codec",
    "core.python": "to_json from_json injection functions",
    "agents.builtin": "prompts dialogue code loop",
    "environments": "results stdio discovery loading shared_state toolbox",
}
"""By package. They use the standard library alone."""
_PATIENCE = 30.0
"""Seconds that a supervisor gets for its own work, beyond any deadline that it enforces."""
_IMPORT_SECONDS = 60
_UNLIMITED = 1e8


class SandboxLostError(InfrastructureError):
    """It is gone, or would not start. Another may do."""


class NoRoomError(InfrastructureError):
    """The working folder cannot hold what an episode starts with."""


@runtime_checkable
class Pipe(Protocol):
    """The standard streams of a confined Python."""

    reader: asyncio.StreamReader

    async def write(self, data: bytes) -> None: ...

    async def close(self) -> str:
        """Ends the sandbox with all that is in it, and returns what it wrote to standard error."""


class Sandbox(Protocol):
    """Starts confined Pythons. Its class is called with a `Progress`, to report to."""

    name: str
    description: str

    @abstractmethod
    def contents(self, limits: SandboxSpec) -> str:
        """Makes the files that its guests have, and gives a name that only that content has."""

    @abstractmethod
    async def start(self, limits: SandboxSpec) -> Pipe:
        """Runs Python with `PYTHON_ARGUMENTS`."""

    @abstractmethod
    def verify(self, limits: SandboxSpec, enforced: Mapping[str, float]) -> None:
        """Refuses or reports a limit that a guest does not find in force."""

    def close(self) -> None:
        """Called once its guests are gone."""
        return


@cache
def _program() -> bytes:
    paths = {
        f"hdsl.{package}.{name}": PACKAGE / package.replace(".", "/") / f"{name}.py"
        for package, names in _GUEST_MODULES.items()
        for name in names.split()
    }
    for name in ("guest_files", "guest_vitals", "guest_imports", "guest_commands"):
        paths[name] = bundled(f"sandbox/{name}.py")
    paths["guest_main"] = bundled("sandbox/guest.py")
    packages = dict.fromkeys(
        ["hdsl", "hdsl.agents", *(f"hdsl.{name}" for name in _GUEST_MODULES)], ""
    )
    texts = packages | {name: path.read_text("utf-8") for name, path in paths.items()}
    modules = {name: (text, _bytecode(name, text).hex()) for name, text in texts.items()}
    return json.dumps([MAGIC_NUMBER.hex(), modules]).encode() + b"\n"


def _bytecode(name: str, text: str) -> bytes:
    return marshal.dumps(compile(text, name, "exec", dont_inherit=True, optimize=0))


class Guest:
    """One confined Python, which serves an episode at a time."""

    def __init__(self, pipe: Pipe, *, forks: bool) -> None:
        self._pipe, self._forks = pipe, forks
        self._files: dict[str, FileEntry] = {}
        """Those in its working folder."""
        self._compiled: tuple[Code, ...] = ()
        self._awaiting_reply = self._ended = self._clean = False
        self._shared: str | None = None
        """The digest of the shared state that it holds."""

    @classmethod
    async def start(
        cls, sandbox: Sandbox, limits: SandboxSpec, workspace: Workspace, *, forks: bool
    ) -> "Guest":
        guest = cls(await sandbox.start(limits), forks=forks)
        imports = workspace.imports
        try:
            ready = _decoded(await guest._exchange(_program(), _PATIENCE))
            if not isinstance(ready, Ready):
                raise InfrastructureError("the sandbox's Python printed something as it started")
            sandbox.verify(limits, ready.enforced)
            setup = Configure(limits.memory, limits.disk, limits.folder, forks, imports)
            await guest.ask(setup, _IMPORT_SECONDS if imports else 0)
        except BaseException as error:
            await guest.close()
            if imports and isinstance(error, SandboxLostError):  # Each episode imports them then.
                return await cls.start(sandbox, limits, replace(workspace, imports=()), forks=forks)
            raise
        guest._clean = True
        return guest

    @property
    def is_there(self) -> bool:
        return not self._pipe.reader.at_eof()

    async def lay_out(self, tree: FileTree) -> None:
        """Sends only what its working folder lacks of the tree."""
        if self._files == tree:
            return
        changes = {name: tree.get(name) for name in self._files.keys() - tree.keys()}
        changes |= {name: entry for name, entry in tree.items() if self._files.get(name) != entry}
        for batch in in_batches(pieces_of(changes)):
            if (reply := await self.ask(PutFiles(batch), _PATIENCE)) != Reply():
                await self.close()
                raise NoRoomError(
                    f"the files do not fit in the sandbox: {getattr(reply, 'error', reply)}"
                )
        self._files = dict(tree)

    async def compile_ahead(self, sources: tuple[Code, ...]) -> None:
        if sources and sources != self._compiled:
            await self.ask(CompileAhead(sources), _PATIENCE)
            self._compiled = sources

    async def ask(self, message: Frame, seconds: float | None) -> Frame:
        reply, earlier = await self._ask_once(message, seconds), list[FilePiece]()
        if not isinstance(message, EndEpisode):
            return reply
        while isinstance(reply, Ended) and reply.has_more:
            earlier += reply.changes
            reply = await self._ask_once(message, seconds)
        if not isinstance(reply, Ended):
            return reply
        for name in reply.lost:
            self._files.pop(from_wire(name), None)
        return replace(reply, changes=(*earlier, *reply.changes)) if earlier else reply

    async def _ask_once(self, message: Frame, seconds: float | None) -> Frame:
        if isinstance(message, ShareState) and message.digest == self._shared:
            return Reply()
        allowed, self._clean = _UNLIMITED if seconds is None else min(seconds, _UNLIMITED), False
        line = await self._exchange(f"{allowed} ".encode() + encode(message), allowed + _PATIENCE)
        reply = _decoded(line)
        # An episode's own process could send this too, but never as the answer to that.
        self._clean = isinstance(message, EndEpisode) and isinstance(reply, Ended) and reply.clean
        self._ended = isinstance(message, EndEpisode)
        if isinstance(message, ShareState):
            self._shared = message.digest if reply == Reply() else None
        return reply

    async def reset(self) -> bool:
        """Whether it is clean for another episode."""
        if not self._forks:
            return not self._awaiting_reply
        if not (self._clean or self._ended or self._awaiting_reply):
            with suppress(InfrastructureError):
                await self.ask(EndEpisode(), 0)
        return self._clean

    async def close(self) -> None:
        await self._pipe.close()

    async def _exchange(self, line: bytes, seconds: float) -> bytes:
        try:
            async with asyncio.timeout(seconds):
                self._awaiting_reply = True
                await self._pipe.write(line)
                reply = await self._pipe.reader.readuntil(b"\n")
                self._awaiting_reply = False
                return reply
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError) as error:
            complaint = (await self._pipe.close()).strip().rpartition("\n")[2]
            silence = "it stopped answering" if isinstance(error, TimeoutError) else "it ended"
            raise SandboxLostError(f"lost the sandbox: {complaint or silence}") from None


def _decoded(line: bytes) -> Frame:
    try:
        return decode(line)
    except ValueError:
        return GuestFailure("crash", "it sent a malformed message")
