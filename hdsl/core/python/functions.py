"""Calls users' Python functions with JSON."""

import inspect
import sys
import typing
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType, FunctionType, ModuleType, NoneType, SimpleNamespace
from typing import Any

from hdsl.core.json import JsonObject, encodable
from hdsl.core.python.from_json import build
from hdsl.core.python.injection import NOT_INJECTED
from hdsl.core.python.to_json import as_json

_MAX_ERROR = 4000
_JSON_TYPES = (str, int, float, bool, list, dict, NoneType)

Inject = Callable[[str, Any], Any]
"""From a parameter's name and hint to its value, or to `NOT_INJECTED`."""


def load_module(name: str, code: str, file: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    exec(compiled(code, file), vars(module))
    return module


@lru_cache(maxsize=64)
def compiled(code: str, file: str) -> CodeType:
    return compile(code, file, "exec", dont_inherit=True)


def describe(error: BaseException) -> str:
    return encodable(f"{type(error).__name__}: {error}"[:_MAX_ERROR])


def call_with(function: Callable[..., Any], args: JsonObject, inject: Inject) -> Any:
    """Builds the types that its hints name."""
    is_plain = type(function) is FunctionType and not vars(function)
    if is_plain and (hints := _plain_hints(function)) is not None:
        return function(**as_json(args), **_injected(hints, args, inject))
    parameters = parameters_of(function)
    hints = {name: parameter.annotation for name, parameter in parameters.items()}
    given = _injected(hints, args, inject)
    if bound := sorted(args.keys() & _bound_keywords(function)):
        raise TypeError(f"`{bound[0]}` is not an argument that a call can give")
    for name, value in as_json(args).items():
        if name not in parameters or not _is_own_default(value, parameters[name].default):
            given[name] = build(value, hints.get(name))
    for name, parameter in parameters.items():
        if name not in given and _is_field(parameter.default):
            given[name] = _default_of_field(name, parameter.default)
    by_position = [p for p in parameters.values() if p.kind is p.POSITIONAL_ONLY]
    return function(*[given.pop(p.name, p.default) for p in by_position], **given)


def _injected(hints: dict[str, Any], args: JsonObject, inject: Inject) -> dict[str, Any]:
    filled = {}
    for name, hint in hints.items():
        if (value := inject(name, hint)) is not NOT_INJECTED:
            if name in args:
                raise TypeError(f"`{name}` is not an argument that a call can give")
            filled[name] = value
    return filled


@lru_cache(maxsize=256)
def _plain_hints(function: Callable[..., Any]) -> dict[str, Any] | None:
    """None unless it takes JSON as it is. This spares `inspect`, which is slow in a fork."""
    if function.__code__.co_posonlyargcount:
        return None
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    hints = {name: function.__annotations__.get(name, Any) for name in names}
    kinds = [*hints.values(), *map(type, (*defaults, *(function.__kwdefaults__ or {}).values()))]
    return hints if all(kind is Any or kind in _JSON_TYPES for kind in kinds) else None


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """With their hints resolved, and without those that `functools.partial` has bound."""
    read = _read_parameters if type(function) is not FunctionType else _cached_parameters
    return read(function)


def _read_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    inner = inspect.unwrap(innermost(function))
    names = getattr(inner, "__globals__", None) or vars(sys.modules[type(inner).__module__])
    return {
        name: parameter.replace(annotation=_resolved(parameter.annotation, names))
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in _bound_keywords(function)
    }


_cached_parameters = lru_cache(maxsize=256)(_read_parameters)


def innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    return innermost(function.func) if isinstance(function, partial) else function


def _bound_keywords(function: Callable[..., Any]) -> set[str]:
    return set(function.keywords) if isinstance(function, partial) else set()


def _resolved(hint: Any, names: dict[str, Any]) -> Any:
    if hint is inspect.Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"hint": hint})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except (NameError, TypeError, AttributeError, SyntaxError):  # Only a type checker can read it.
        return hint


def _is_own_default(value: Any, default: Any) -> bool:
    """Then the function keeps its own, which may be a tuple or a marker that JSON cannot be."""
    if default is inspect.Parameter.empty or _is_field(default) or type(default) in _JSON_TYPES:
        return False
    return bool(as_json(default) == value)


def _is_field(default: Any) -> bool:
    """Whether it is pydantic's `Field(…)`, which holds the real default."""
    return type(default).__name__ == "FieldInfo"


def _default_of_field(name: str, field: Any) -> Any:
    if field.is_required():
        raise TypeError(f"`{name}` is missing")
    return field.get_default(call_default_factory=True)
