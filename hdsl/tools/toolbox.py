"""Loads Python sources and calls their functions. Standard library only: it runs in the sandbox."""

import dataclasses
import enum
import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from hdsl.wire.data import Json, JsonObject, encodable, parse_json
from hdsl.wire.messages import Code, Invoke, Lost, Message, Output, ReadState, StartWorld

MAX_RESULT = 1 << 20
_MAX_ERROR = 4000


class Toolbox:
    """The world of one episode."""

    def __init__(self, locate: Callable[[Code], Path]) -> None:
        self._locate = locate
        self._modules: dict[str, ModuleType] = {}
        self._state: JsonObject = {}
        self._event_loop: Any = None

    def handle(self, message: Message) -> Message:
        try:
            return self._serve(message)
        except MemoryError:
            return Lost("memory")
        except BaseException as error:  # Even `sys.exit()` in a tool is only that tool's error.
            return Output(error=encodable(f"{type(error).__name__}: {error}"[:_MAX_ERROR]))

    def _serve(self, message: Message) -> Message:
        match message:
            case StartWorld(sources, state):
                self._state = _plain(state)
                self._modules = {code.name: _load(code, self._locate(code)) for code in sources}
                return Output()
            case Invoke(source, tool, args):
                result = _plain(self._call(getattr(self._modules[source], tool), _plain(args)))
                return (
                    Lost("output")
                    if len(json.dumps(result, ensure_ascii=False)) > MAX_RESULT
                    else Output(result)
                )
            case ReadState():
                return Output(_plain(self._state))
        raise TypeError(f"a world cannot serve {type(message).__name__}")

    def _call(self, function: Callable[..., Any], args: JsonObject) -> Any:
        parameters = inspect.signature(function).parameters
        if "state" in parameters:
            args["state"] = self._state
        by_position = [p for p in parameters.values() if p.kind is p.POSITIONAL_ONLY]
        result = function(*[args.pop(p.name, p.default) for p in by_position], **args)
        if not inspect.isawaitable(result):
            return result
        import asyncio

        # One loop for the episode, since a tool's clients may be bound to it.
        self._event_loop = self._event_loop or asyncio.new_event_loop()
        return self._event_loop.run_until_complete(result)


def _load(code: Code, entry: Path) -> ModuleType:
    # Last on the path and under a name of its own, so that `calendar.py` shadows nothing.
    if str(entry.parent) not in sys.path:
        sys.path.append(str(entry.parent))
    name = f"hdsl_source_{code.name}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(entry)
    exec(compile(code.files[code.entry], entry, "exec", dont_inherit=True), vars(module))
    return module


def _plain(value: Any) -> Json:
    """A copy as JSON. It cannot fail, since a call that took effect must not look failed."""
    try:
        text = json.dumps(value, default=_substitute)
        return parse_json(json.dumps(json.loads(text, parse_constant=lambda _: None)))
    except (TypeError, ValueError, RecursionError):
        return encodable(repr(value))


def _substitute(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    for method in ("model_dump", "isoformat", "tolist", "__float__"):
        if hasattr(value, method):
            return getattr(value, method)()
    return str(value)
