"""Tries each promise of a sandbox. A control comes first, which shows that the act is possible."""

import asyncio
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from hdsl.api.backends import open_sandbox
from hdsl.coding.install.liveness import HookCheck, check_hooks
from hdsl.core.frames import Frame, GuestFailure, Invoke, Reply, StartWorld
from hdsl.core.json import JsonObject
from hdsl.core.progress import Progress
from hdsl.core.resources import bundled
from hdsl.environments.toolbox import Toolbox
from hdsl.lang.compiler.sources import python_code
from hdsl.lang.plan import SandboxSpec
from hdsl.sandbox.pool import GuestPool

_MB = 1 << 20
_ROOMY = SandboxSpec(memory=512 * _MB, processes=32, cpus=2, disk=32 * _MB, tool_time=20)
_TOOLS = bundled("sandbox/doctor_checks.py")


@dataclass(frozen=True)
class Promise:
    """Something that a sandbox must prevent, and the call that tries it."""

    words: str
    tool: str
    args: JsonObject
    control: Literal["unconfined", "with more room", "in one episode", "with less"] = "unconfined"
    limits: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class CheckOutcome:
    """What came of trying one promise."""

    promise: str
    verdict: Literal["holds", "broken", "unproven"]
    """Unproven if the control failed, as that of processors does on a busy machine."""
    control: str
    confined: str


def doctor(sandbox: object, progress: Progress) -> tuple[str, list[CheckOutcome]]:
    """The sandbox's description, and how each of its promises held."""
    return asyncio.run(examine(sandbox, progress))


def examine_hooks() -> list[HookCheck]:
    """Those of the project that the current folder is in. There may be none."""
    return check_hooks(Path.cwd())


async def examine(choice: object, progress: Progress) -> tuple[str, list[CheckOutcome]]:
    with _promises() as promises:
        async with aclosing(await open_sandbox(choice, [_ROOMY], progress)) as pool:
            return pool.sandbox.description, [await _try(promise, pool) for promise in promises]


@contextmanager
def _promises() -> Iterator[list[Promise]]:
    os.environ[variable := f"HDSL_DOCTOR_{secrets.token_hex(4)}"] = "planted"
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        folder = stack.enter_context(TemporaryDirectory())
        port, here = {"port": listener.getsockname()[1]}, {"folder": folder}
        for descriptor in (terminal := os.openpty()):
            stack.callback(os.close, descriptor)
        for shared in filter(Path.is_dir, map(Path, ("/tmp", "/dev/shm"))):
            (shared / variable).touch()
            stack.callback((shared / variable).unlink)
        try:
            yield [
                Promise("No network", "dial", port),
                Promise("Its /tmp and shared memory are its own", "share", {"name": variable}),
                Promise(
                    "Its terminals are its own", "type_into", {"terminal": os.ttyname(terminal[1])}
                ),
                Promise("No writing outside the scratch space", "write", here),
                Promise("No sight of the host's files", "see", here),
                Promise("No sight of the host's variables", "know", {"variable": variable}),
                Promise("No privileges", "privileged", {}),
                *_LIMITS,
                Promise("A result's size is limited", "flood", {"megabytes": 2}, "with less"),
                *map(_leaves_no, ("variable", "process", "file", "semaphore")),
            ]
        finally:
            del os.environ[variable]


def _leaves_no(kind: str) -> Promise:
    words = f"No {kind} passes to the next episode"
    return Promise(words, "litter", {"kind": kind}, "in one episode")


def _limit(words: str, tool: str, args: JsonObject, **limits: float) -> Promise:
    return Promise(words, tool, args, "with more room", limits)


_HOARD = {"megabytes": 200}
_LIMITS = (
    _limit("Memory is limited", "hoard", _HOARD, memory=96 * _MB),
    _limit("Memory is limited over all processes", "hoard_together", _HOARD, memory=96 * _MB),
    _limit("Processes are limited", "spawn", {"count": 20}, processes=8),
    _limit("Scratch space is limited", "fill", {"megabytes": 8}, disk=4 * _MB),
    _limit("Processors are limited", "hog", {"cores": 1.25}, cpus=1),
    _limit("A call's time is limited", "spin", {"seconds": 1}, tool_time=0.3),
)


async def _try(promise: Promise, pool: GuestPool) -> CheckOutcome:
    start = StartWorld((python_code("doctor_checks", _TOOLS),), {})
    act = Invoke("doctor_checks", promise.tool, promise.args)
    tight = replace(_ROOMY, **promise.limits)

    async def episode(limits: SandboxSpec, *calls: Invoke) -> Frame:
        async with pool.lease("world", limits) as guest:
            await guest.ask(start, limits.tool_time + 10)
            return [await guest.ask(call, limits.tool_time) for call in calls][-1]

    match promise.control:
        case "unconfined":
            (toolbox := Toolbox(lambda _: _TOOLS)).handle(start)
            control = toolbox.handle(act)
        case "in one episode":
            control = await episode(_ROOMY, act, act)
        case "with less":
            control = await episode(_ROOMY, replace(act, args={"megabytes": 0.5}))
        case "with more room":
            control = await episode(_ROOMY, act)
    confined = await episode(tight, act)
    recovers = _succeeded(await episode(tight, Invoke("doctor_checks", "spin", {"seconds": 0})))
    stopped = confined == Reply(False) or isinstance(confined, GuestFailure)
    unconfined = f"{_described(control)} {promise.control}"
    outcome = partial(CheckOutcome, promise.words, control=unconfined)
    if not recovers:
        return outcome("broken", confined=f"{_described(confined)}, and the next episode failed")
    if _succeeded(confined):
        return outcome("broken", confined=_described(confined))
    holds = stopped and _succeeded(control)
    return outcome("holds" if holds else "unproven", confined=_described(confined))


def _succeeded(reply: Frame) -> bool:
    return isinstance(reply, Reply) and bool(reply.result)


def _described(reply: Frame) -> str:
    if isinstance(reply, GuestFailure):
        return f"is stopped ({reply.cause})"
    return "succeeds" if _succeeded(reply) else getattr(reply, "error", None) or "fails"
