"""Holds an extension to its protocol, so that a mistake in it is reported where it is made."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ValidationError

from hdsl.core.errors import HdslError, InputError


class CheckedExtension:
    """Stands in for a user's object. It adds the protocol's defaults, and checks each result."""

    def __init__(self, own: object, protocol: Any, noun: str, name: str) -> None:
        self.own, self._protocol, self._label = own, protocol, f"the {noun} `{name}`"
        attributes, declared = get_type_hints(protocol), vars(protocol)
        required = {*protocol.__abstractmethods__, *(attributes.keys() - declared.keys())}
        if missing := sorted(member for member in required if not hasattr(own, member)):
            lack = f"`{name}` is no {noun}, since it lacks {', '.join(missing)}"
            raise InputError(f"{lack}; see hdsl.extensions.{protocol.__name__}")
        for member, hint in attributes.items():
            _expect(hint, f"{self}: `{member}` is", getattr(self, member))
        for member, function in declared.items():
            if inspect.isfunction(function) and not member.startswith("_"):
                setattr(self, member, self._checked(member, function))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own if hasattr(self.own, name) else self._protocol, name)

    def __str__(self) -> str:
        return self._label

    def _checked(self, name: str, declared: Callable[..., Any]) -> Callable[..., Any]:
        method, where = getattr(self.own, name, partial(declared, self)), f"{self}: `{name}`"
        hint = get_type_hints(declared)["return"]
        parameters = inspect.signature(declared).parameters
        if (is_async := _is_async(declared)) != _is_async(method):
            kind = "an `async def` that returns its result" if is_async else "a plain `def`"
            raise InputError(f"{where} must be {kind}")
        try:
            inspect.signature(method).bind(*list(parameters)[1:])
        except TypeError:
            raise InputError(f"{where} must take ({', '.join(parameters)})") from None
        expect = partial(_expect, hint, f"{where} gave")

        async def awaited(*arguments: object) -> object:
            with _reporting(where):
                result = await method(*arguments)
            return expect(result)

        def called(*arguments: object) -> object:
            with _reporting(where):
                result = method(*arguments)
            return expect(result)

        return awaited if is_async else called


def unwrapped(extension: object) -> object:
    return extension.own if isinstance(extension, CheckedExtension) else extension


@contextmanager
def _reporting(where: str) -> Iterator[None]:
    """Names the extension's own line in place of a traceback through hdsl."""
    try:
        yield
    except (HdslError, OSError):  # Their callers retry or explain these.
        raise
    except Exception as error:
        frames = [
            (frame, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename != __file__
        ]
        modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        if not frames or any(module.startswith("hdsl.") for module in modules):
            raise
        file = frames[0][0].f_code.co_filename
        line = [line for frame, line in frames if frame.f_code.co_filename == file][-1]
        message = f"{where} raised {type(error).__name__} at {file}:{line}: {error}"
        raise InputError(message) from error


def _is_async(function: Callable[..., Any]) -> bool:
    """Under a decorator too."""
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))


def _expect(hint: Any, what: str, value: Any) -> Any:
    """Gives the value. The items of an `Iterable` are checked as they are read."""
    kind = get_origin(hint) if get_origin(hint) in (Iterable, Sequence, dict) else hint
    if kind in (bool, type(None)):  # Any value is true or false, and any can be ignored.
        return value
    if not isinstance(value, kind):
        wanted = getattr(kind, "__name__", kind)
        raise InputError(f"{what} {type(value).__name__}, where it needs {wanted}")
    if kind in (Iterable, Sequence):
        items = map(partial(_expect, get_args(hint)[0], f"{what} an item of type"), value)
        return items if kind is Iterable else list(items)
    if isinstance(value, BaseModel):  # Pydantic has not looked into the dataclasses that it holds.
        try:
            value.model_validate(value.model_dump(warnings=False))
        except ValidationError as error:
            place, cause = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
            raise InputError(f"{what} a wrong `{place}`: {cause}") from None
    return value
