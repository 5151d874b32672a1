"""Calls users' Python functions with JSON, and gets JSON back."""

import dataclasses
import enum
import inspect
import math
import sys
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from types import FunctionType, ModuleType, NoneType, SimpleNamespace, UnionType
from typing import Any, get_args, get_origin

from hdsl.wire.data import MAX_DEPTH, Json, JsonObject, encodable, to_text

_MAX_ERROR = 4000
_JSON_TYPES = (str, int, float, bool, list, dict)
_BUILT_FROM_TEXT = ("UUID", "Decimal")


def load_module(name: str, code: str, file: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    return module


def describe(error: BaseException) -> str:
    return encodable(f"{type(error).__name__}: {error}"[:_MAX_ERROR])


def call_with(function: Callable[..., Any], args: JsonObject, hidden: Mapping[str, Any]) -> Any:
    """Builds the types that its hints name. Of `hidden`, it gets those that it asks for."""
    if (names := _plain_parameters(function)) is not None:
        return function(**as_json(args) | {name: hidden[name] for name in hidden if name in names})
    parameters, hints = _signature(function)
    given = {name: _build(value, hints.get(name)) for name, value in as_json(args).items()}
    given |= {name: value for name, value in hidden.items() if name in parameters}
    by_position = [p for p in parameters.values() if p.kind is p.POSITIONAL_ONLY]
    return function(*[given.pop(p.name, p.default) for p in by_position], **given)


def _plain_parameters(function: Callable[..., Any]) -> tuple[str, ...] | None:
    """None unless it takes JSON as it is. This spares `inspect`, which is slow in a fork."""
    if type(function) is not FunctionType or vars(function) or function.__code__.co_posonlyargcount:
        return None
    code, hints = function.__code__, function.__annotations__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names if all(hints.get(name, str) in _JSON_TYPES for name in names) else None


@lru_cache(maxsize=256)
def _signature(
    function: Callable[..., Any],
) -> tuple[Mapping[str, inspect.Parameter], dict[str, Any]]:
    return inspect.signature(function).parameters, _hints(function)


def _hints(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except (NameError, TypeError):  # A name that only a type checker imports.
        return {}


def _build(value: Json, hint: Any) -> Any:
    origin, members = get_origin(hint) or hint, get_args(hint)
    if value is None:
        return None
    if origin in (typing.Union, UnionType):
        return _build_any_of(value, [member for member in members if member is not NoneType])
    if not isinstance(origin, type):
        return value
    if hasattr(origin, "model_validate"):
        return origin.model_validate(value)
    if issubclass(origin, enum.Enum):
        return origin(value)
    if isinstance(value, list):
        each = (
            members
            if origin is tuple and len(members) == len(value) and ... not in members
            else members[:1] * len(value)
        )
        items = list(map(_build, value, each)) if each else value
        return origin(items) if origin in (set, frozenset, tuple) else items
    if isinstance(value, dict):
        if dataclasses.is_dataclass(origin) or typing.is_typeddict(origin):
            fields = _hints(origin)
            return origin(**{key: _build(item, fields.get(key)) for key, item in value.items()})
        keys, values = members if len(members) == 2 else (str, None)
        return {
            keys(k) if keys in (int, float) else _build(k, keys): _build(item, values)
            for k, item in value.items()
        }
    if hasattr(origin, "fromisoformat"):
        return origin.fromisoformat(value)
    from_text = issubclass(origin, PurePath) or origin.__name__ in _BUILT_FROM_TEXT
    return hint(str(value)) if from_text else value


def _build_any_of(value: Json, options: list[Any]) -> Any:
    if type(value) in options:
        return value
    for option in options[:-1]:
        with suppress(TypeError, ValueError):
            if (built := _build(value, option)) is not value:
                return built
    return _build(value, options[-1])


def as_json(value: Any) -> Json:
    """A copy as JSON. It cannot fail, since a call that took effect must not look failed."""
    return _copied(value, [])


def _copied(value: Any, holders: list[int]) -> Json:
    """Part by part, so that one odd key or item does not cost the structure around it."""
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is str:
        return encodable(value)
    if type(value) is float:
        return value if math.isfinite(value) else None
    if id(value) in holders or len(holders) >= MAX_DEPTH:
        return "…"
    within = [*holders, id(value)]
    try:
        if isinstance(value, Mapping):
            return {to_text(_copied(k, within)): _copied(item, within) for k, item in value.items()}
        if isinstance(value, list | tuple) and not hasattr(value, "_asdict"):
            return [_copied(item, within) for item in value]
        return _copied(_substitute(value), within)
    except Exception:
        return f"<{type(value).__name__}>"


def _substitute(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True)
    for method in ("_asdict", "isoformat", "tolist", "__float__"):
        if hasattr(value, method):
            return getattr(value, method)()
    has_items = isinstance(value, Collection) and not isinstance(value, str | bytes | bytearray)
    return list(value) if has_items else f"{value}"
