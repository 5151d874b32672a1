"""Messages as lines of JSON. Decoding checks every type, since a guest may send anything."""

import json
from dataclasses import is_dataclass
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from hdsl.wire.data import MAX_DEPTH, Json, parse_json
from hdsl.wire.messages import Message

MAX_LINE = 16 << 20

_ENVELOPE_DEPTH = 8
_BY_NAME = {kind.__name__: kind for kind in get_args(Message)}
_hints = cache(get_type_hints)


def encode(message: Message) -> bytes:
    return json.dumps([type(message).__name__, message], default=vars).encode() + b"\n"


def name_of(line: bytes) -> str:
    """Which message an encoded line holds, for passing it on unread."""
    return line.split(b'"', 2)[1].decode()


def decode(line: bytes) -> Message:
    """Raises `ValueError` for anything but a well-formed message."""
    try:
        name, fields = parse_json(line, depth=MAX_DEPTH + _ENVELOPE_DEPTH)
        message: Message = _as(_BY_NAME[name], fields)
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a message: {error}") from None
    return message


def _as(kind: Any, data: Json) -> Any:
    origin, members = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{key: _as(_hints(kind)[key], item) for key, item in _as(dict, data).items()})
    if origin is tuple:
        return tuple(_as(members[0], item) for item in _as(list, data))
    if origin is dict:
        return {key: _as(members[1], item) for key, item in _as(dict, data).items()}
    if kind is Any or (data in members if origin is Literal else isinstance(data, kind)):
        return data
    raise TypeError(f"expected {kind}")
