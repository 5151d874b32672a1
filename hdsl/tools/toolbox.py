"""Loads Python sources and calls their functions. Standard library only: it runs in the sandbox."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from hdsl.tools.results import within_limit
from hdsl.tools.stdio import StdioServer
from hdsl.wire.data import JsonObject
from hdsl.wire.functions import as_json, call_with, describe, load_module
from hdsl.wire.messages import Invoke, Lost, Message, Output, ReadState, Relay, StartWorld
from hdsl.wire.terms import Code

_folders: list[str] = []
"""Those that sources have put on the import path."""


class Toolbox:
    """The world of one episode."""

    def __init__(self, locate: Callable[[Code], Path]) -> None:
        self._locate = locate
        self._modules: dict[str, ModuleType] = {}
        self._servers: dict[str, StdioServer] = {}
        self._state: JsonObject = {}
        self._event_loop: Any = None

    def handle(self, message: Message) -> Message:
        try:
            return self._serve(message)
        except MemoryError:
            return Lost("memory")
        except BaseException as error:  # Even `sys.exit()` in a tool is only that tool's error.
            return Output(error=describe(error))

    def _serve(self, message: Message) -> Message:
        match message:
            case StartWorld(sources, state, _, commands):
                self._state = as_json(state)
                self._modules = {
                    code.name: load_source(code, self._locate(code)) for code in sources
                }
                self._servers = {name: StdioServer(command) for name, command in commands.items()}
                return Output()
            case Relay(source, sent):
                return self._servers[source].exchange(sent)
            case Invoke(source, tool, args):
                function = getattr(self._modules[source], tool)
                return within_limit(Output(as_json(self._call(function, args))))
            case ReadState():
                return Output(as_json(self._state))
        raise TypeError(f"a world cannot serve {type(message).__name__}")

    def _call(self, function: Callable[..., Any], args: JsonObject) -> Any:
        result = call_with(function, args, {"state": self._state})
        if type(result) in (dict, list, str):
            return result
        if inspect.isasyncgen(result):
            result = _drained(result)
        if not inspect.isawaitable(result):
            return list(result) if isinstance(result, Iterator) else result
        import asyncio

        # One loop for the episode, since a tool's clients may be bound to it.
        self._event_loop = self._event_loop or asyncio.new_event_loop()
        return self._event_loop.run_until_complete(result)


async def _drained(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def load_source(code: Code, entry: Path) -> ModuleType:
    _make_importable(code, entry.parent)
    # Under a name of its own, so that `calendar.py` shadows nothing.
    return load_module(f"hdsl_source_{code.name}", code.files[code.entry], str(entry))


def _make_importable(code: Code, folder: Path) -> None:
    """After all that is installed, but ahead of other sources, which may have a `db.py` too."""
    others = [other for other in _folders if other != str(folder)]
    if str(folder) not in sys.path:
        _folders.append(str(folder))
        sys.path.append(str(folder))
    sys.path[:] = [*(place for place in sys.path if place not in others), *others]
    siblings = {file.partition("/")[0].removesuffix(".py") for file in code.files}
    for name in (
        [name for name in sys.modules if name.partition(".")[0] in siblings] if others else ()
    ):
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        if (
            str(file.parents[name.count(".") + (file.name == "__init__.py")] if file.name else "")
            in others
        ):
            del sys.modules[name]
