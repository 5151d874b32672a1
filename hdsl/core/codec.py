"""Messages as lines of JSON. Decoding checks every type, since a guest may send anything."""

import json
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache, partial
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from hdsl.core.frames import Frame
from hdsl.core.json import MAX_DEPTH, Json, parse_json

MAX_LINE = 16 << 20

Reader = Callable[[Json], Any]

_ENVELOPE_DEPTH = 8
_ENCODER = json.JSONEncoder(default=vars, check_circular=False)
_BY_NAME = {kind.__name__: kind for kind in get_args(Frame)}


def encode(message: Frame) -> bytes:
    return _ENCODER.encode([type(message).__name__, message]).encode() + b"\n"


def name_of(line: bytes) -> str:
    """Which message an encoded line holds, for passing it on unread."""
    return line.split(b'"', 2)[1].decode()


def decode(line: bytes) -> Frame:
    """Raises `ValueError` for anything but a well-formed message."""
    try:
        name, fields = parse_json(line, depth=MAX_DEPTH + _ENVELOPE_DEPTH)
        message: Frame = _reader(_BY_NAME[name])(fields)
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a message: {error}") from None
    return message


def warm_up() -> None:
    """Does once what each forked process would otherwise do for itself."""
    for kind in _BY_NAME.values():
        _reader(kind)


@cache
def _reader(kind: Any) -> Reader:
    """A function that builds a value of that type from JSON, or raises."""
    origin, members = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind):
        return _record_reader(kind)
    if origin is tuple:
        item = _reader(members[0])
        return lambda data: tuple(map(item, _is(list, data)))
    if origin is dict:
        value = _reader(members[1])
        return lambda data: {key: value(item) for key, item in _is(dict, data).items()}
    if origin is UnionType and (is_dataclass(members[0]) or get_origin(members[0])):
        given = _reader(members[0])
        return lambda data: None if data is None else given(data)
    if origin is Literal:
        return lambda data: members[members.index(data)]
    return partial(_is, object if kind is Any else kind)


def _record_reader(kind: type) -> Reader:
    hints = get_type_hints(kind)
    readers = {name: _reader(hint) for name, hint in hints.items()}

    def read(data: Json) -> Any:
        for name, item in _is(dict, data).items():
            if type(item) is not hints[name]:  # Most are plain texts and flags.
                data[name] = readers[name](item)
        return kind(**data)

    return read


def _is(kind: Any, data: Json) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"expected {kind}")
    return data
