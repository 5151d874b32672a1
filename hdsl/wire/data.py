"""JSON as hdsl accepts it: finite numbers, encodable text, bounded depth."""

import json
import math
import re
from typing import Any, TypeAlias

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Json]

MAX_DEPTH = 64

_SUSPECT = re.compile(r"\\u[dD]|NaN|Infinity|\d[eE]|\d{300}")


def parse_json(text: str | bytes, *, depth: int = MAX_DEPTH) -> Json:
    """Raises `ValueError` for what Python's parser takes but other programs would not."""
    try:
        text = text.decode() if isinstance(text, bytes) else text
        # Most text is too plain to hide anything, and then needs no second look.
        is_plain = text.isascii() and text.count("[") + text.count("{") <= depth
        value = json.loads(text)
        return value if is_plain and not _SUSPECT.search(text) else _checked(value, depth)
    except RecursionError:
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels") from None


def to_text(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def encodable(text: str) -> str:
    """Replaces lone surrogates, which no UTF-8 stream can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _checked(value: Json, depth: int) -> Json:
    if depth < 0:
        raise RecursionError
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, list):
        return [_checked(item, depth - 1) for item in value]
    if isinstance(value, dict):
        return {encodable(key): _checked(item, depth - 1) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{json.dumps(value)} is not a JSON number")
    return value
