"""Copies any Python value as JSON. What JSON cannot hold becomes text, and is never dropped."""

import dataclasses
import enum
import math
import numbers
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from hdsl.core.json import MAX_DEPTH, Json, JsonObject, encodable, to_text

_CONVERTERS = ("_asdict", "isoformat", "to_dicts", "to_pylist", "to_dict", "tolist")
"""Of named tuples, dates, polars, Arrow, many clients' records, and NumPy."""


def as_json(value: Any) -> Json:
    """It cannot fail, since a call that took effect must not look failed."""
    if type(value) is dict and _is_flat(value):
        return {**value}
    return _copied(value, [])


def _is_flat(record: dict[Any, Any]) -> bool:
    """As most arguments are: plain texts and whole numbers, under plain names."""
    for key, item in record.items():
        is_plain = type(item) is int or (type(item) is str and item.isascii())
        if not (is_plain and type(key) is str and key.isascii()):
            return False
    return True


def _copied(value: Any, ancestors: list[int]) -> Json:
    """Part by part, so that one odd key or item does not cost the structure around it."""
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is str:
        return encodable(value)
    if type(value) is float:
        return _number(value)
    if id(value) in ancestors or len(ancestors) >= MAX_DEPTH:
        return "…"
    within = [*ancestors, id(value)]
    try:
        if type(value) is dict and all(type(key) is str and key.isascii() for key in value):
            return {key: _copied(item, within) for key, item in value.items()}
        if isinstance(value, Mapping):
            return _object(value, within)
        if isinstance(value, list | tuple) and not hasattr(value, "_asdict"):
            return [_copied(item, within) for item in value]
        return _copied(_substitute(value), within)
    except Exception as error:
        return f"<{type(value).__name__} that cannot be read: {type(error).__name__}>"


def _number(value: float) -> Json:
    """Tables mark a missing cell with NaN."""
    if math.isnan(value):
        return None
    return value if math.isfinite(value) else str(value)


def _object(value: Mapping[Any, Any], ancestors: list[int]) -> JsonObject:
    copy: JsonObject = {}
    for key, item in value.items():
        name = to_text(_copied(key, ancestors))
        while name in copy:  # As for the keys 1 and "1".
            name += "'"
        copy[name] = _copied(item, ancestors)
    return copy


def _substitute(value: Any) -> Any:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if kind.__name__ == "Decimal":
        return float(value) if kind(str(float(value))) == value else str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True)
    if hasattr(value, "columns") and hasattr(value, "to_dict") and not hasattr(value, "to_dicts"):
        return _rows(value)
    if converter := next((name for name in _CONVERTERS if hasattr(value, name)), None):
        return getattr(value, converter)()
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # A database's row.
        return _row(value)
    if isinstance(value, Collection | Iterator) and not isinstance(value, str | bytes | bytearray):
        return list(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    has_no_text = f"{value}" == object.__repr__(value)
    fields = {n: item for n, item in getattr(value, "__dict__", {}).items() if n[:1] != "_"}
    return fields if has_no_text and fields else f"{value}"


def _row(row: Any) -> Any:
    """A join can give two columns one name, and then only pairs keep both."""
    names = list(row.keys())
    if len(set(names)) < len(names):
        return list(zip(names, row, strict=True))
    return {name: row[name] for name in names}


def _rows(table: Any) -> Any:
    """Of a pandas table. An index holds data unless it only numbers the rows."""
    index = getattr(table, "index", None)
    if index is not None and (any(index.names) or index.inferred_type not in ("integer", "empty")):
        table = table.reset_index()
    return table.to_dict(orient="records")
