"""The host's side of a guest: boots it, talks to it, and keeps it warm between episodes."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Protocol

from hdsl.diagnostics import InfrastructureError
from hdsl.plan import Limits
from hdsl.resources import PACKAGE, bundled
from hdsl.wire.codec import decode, encode
from hdsl.wire.messages import Configure, EndEpisode, Lost, Message, Ready

# The guest's program arrives as the first line of input, so any image with Python will do. It
# also keeps the guest silent until the host has spoken: docker-py can lose earlier output.
_BOOT = """\
import json, sys, types
for name, text in json.loads(sys.stdin.buffer.readline()).items():
    sys.modules[name] = module = types.ModuleType(name)
    if package := sys.modules.get(name.rpartition(".")[0]):
        setattr(package, name.rpartition(".")[2], module)
    exec(compile(text, name, "exec"), vars(module))
module.main()
"""
PYTHON_ARGUMENTS = ("-I", "-B", "-X", "utf8", "-c", _BOOT)
ENVIRONMENT = {"HOME": "/scratch", "TMPDIR": "/scratch"}

_GUEST_MODULES = (
    *("wire.data", "wire.terms", "wire.messages", "wire.codec", "wire.functions"),
    *("agent.prompts", "agent.dialogue", "agent.repeats", "agent.code", "agent.loop"),
    *("tools.results", "tools.toolbox"),
)
_PATIENCE = 30.0
"""Seconds that a supervisor gets for its own work, beyond any deadline that it enforces."""
_UNLIMITED = 1e8


class Pipe(Protocol):
    """The standard streams of a confined Python."""

    reader: asyncio.StreamReader

    async def write(self, data: bytes) -> None: ...

    async def close(self) -> str:
        """Ends the sandbox with all that is in it, and returns what it wrote to standard error."""


class Sandbox(Protocol):
    name: str

    async def start(self, limits: Limits) -> Pipe:
        """Runs Python with `PYTHON_ARGUMENTS`, or raises `InfrastructureError`."""


@cache
def _program() -> bytes:
    paths = {f"hdsl.{name}": PACKAGE / f"{name.replace('.', '/')}.py" for name in _GUEST_MODULES}
    paths["guest"] = bundled("sandbox/guest.py")
    packages = dict.fromkeys(
        ["hdsl", *(name.rpartition(".")[0] for name in paths if "." in name)], ""
    )
    texts = packages | {name: path.read_text("utf-8") for name, path in paths.items()}
    return json.dumps(texts).encode() + b"\n"


class Guest:
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._awaiting_reply = False

    @classmethod
    async def start(cls, sandbox: Sandbox, limits: Limits) -> "Guest":
        guest = cls(await sandbox.start(limits))
        try:
            await guest._exchange(_program(), _PATIENCE)
            await guest.ask(Configure(limits.memory, limits.disk), 0)
        except BaseException:
            await guest.close()
            raise
        return guest

    async def ask(self, message: Message, seconds: float | None) -> Message:
        allowed = _UNLIMITED if seconds is None else min(seconds, _UNLIMITED)
        line = await self._exchange(f"{allowed} ".encode() + encode(message), allowed + _PATIENCE)
        try:
            return decode(line)
        except ValueError:
            return Lost("crash", "it sent a malformed message")

    async def reset(self) -> bool:
        """Whether it is clean for another episode."""
        with suppress(InfrastructureError):
            return not self._awaiting_reply and await self.ask(EndEpisode(), 0) == Ready()
        return False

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
            raise InfrastructureError(f"lost the sandbox: {complaint or silence}") from None


class GuestPool:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._idle: defaultdict[tuple[str, Limits], list[Guest]] = defaultdict(list)

    @asynccontextmanager
    async def lease(self, role: str, limits: Limits) -> AsyncIterator[Guest]:
        """A guest for one episode. It serves again only if it reports itself clean."""
        idle = self._idle[role, limits]
        guest = idle.pop() if idle else await Guest.start(self.sandbox, limits)
        try:
            yield guest
        finally:
            if await guest.reset():
                idle.append(guest)
            else:
                await guest.close()

    async def close(self) -> None:
        guests = [guest for idle in self._idle.values() for guest in idle]
        self._idle.clear()
        await asyncio.gather(*(guest.close() for guest in guests))
