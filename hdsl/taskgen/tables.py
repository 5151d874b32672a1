"""Tables from JSON, from SQLite, and from CSV as spreadsheets export it."""

import csv
import io
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hdsl.core.errors import InputError
from hdsl.core.io import read_json, read_text
from hdsl.core.json import Json, JsonObject, parse_json
from hdsl.core.text import counted

MOST_ROWS = 50
"""Each task carries the whole state, so a table is cut to this."""
_TABLE_NAMES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"

Table = list[JsonObject]
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_FORMATTED_NUMBER = re.compile(
    r"-?[$€£¥₹]?\s?-?(0|[1-9]\d{0,14}|[1-9]\d{0,2}([\s,.']\d{3})+)([.,]\d+)?\s?[$€£¥₹%]?"
)
"""Such as `1.300,25` or `$20`. Its value depends on the locale, so it is never converted."""
_SEPARATOR_LINE = re.compile(r'^"?sep=(.)"?$', re.MULTILINE)
_HEADER = "the first row must give each column its own name; remove any title above it"


def read_tables(paths: Sequence[Path], warn: Callable[[str], None]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for path in paths:
        if not (found := [(name, rows) for name, rows in _tables_in(path, warn) if rows]):
            raise InputError(f"{path}: it holds no table with rows")
        for name, rows in found:
            if len(rows) > MOST_ROWS:
                warn(f"{path}: only the first {MOST_ROWS} rows of `{name}` are used")
                del rows[MOST_ROWS:]
            if any(v in (math.inf, -math.inf) for row in rows for v in row.values()):
                raise InputError(f"{path}: `{name}` holds an infinite number, which JSON cannot")
            if tables.setdefault(name, rows) is not rows:
                raise InputError(f"{path}: another file has a table called `{name}` too")
    return tables


def _tables_in(path: Path, warn: Callable[[str], None]) -> Iterator[tuple[str, Table]]:
    suffix = path.suffix.lower()
    if suffix in (".db", ".sqlite", ".sqlite3"):
        yield from _from_sqlite(path)
    elif suffix == ".json":
        yield from _from_json(path)
    elif suffix in (".csv", ".tsv"):
        yield path.stem, _from_csv(path, warn)
    else:
        raise InputError(f"{path}: a table is in a .json, .csv, .tsv, .db or .sqlite file")


def _from_json(path: Path) -> Iterator[tuple[str, Table]]:
    data = read_json(path, megabytes=64)
    for name, rows in data.items() if isinstance(data, dict) else [(path.stem, data)]:
        if isinstance(rows, dict) and all(isinstance(row, dict) for row in rows.values()):
            rows = [_with_id(key, row) for key, row in rows.items()]
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            raise InputError(f"{path}: `{name}` must be a list of objects, or objects by their ids")
        yield name, rows


def _with_id(key: str, row: JsonObject) -> JsonObject:
    rest = {name: value for name, value in row.items() if (name, value) != ("id", key)}
    return {"id": key} | {"own_id" if name == "id" else name: v for name, v in rest.items()}


def _from_sqlite(path: Path) -> Iterator[tuple[str, Table]]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            for (name,) in db.execute(_TABLE_NAMES).fetchall():
                quoted = name.replace('"', '""')
                rows = map(dict, db.execute(f'SELECT * FROM "{quoted}" LIMIT ?', [MOST_ROWS + 1]))
                yield name, [{k: v for k, v in r.items() if not isinstance(v, bytes)} for r in rows]
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot read it: {error}") from None


class _Line(NamedTuple):
    number: int
    cells: list[str]


def _from_csv(path: Path, warn: Callable[[str], None]) -> Table:
    if len(lines := _lines(path, MOST_ROWS + 2)) < 2:  # With the header, and one row too many.
        return []
    (first, names), *rows = lines
    if "" in names or len(set(names)) < len(names) or len(names) == 1 < len(rows[-1].cells):
        raise InputError(f"{path}:{first}: {_HEADER}")
    for number, cells in rows:
        if len(cells) != len(names):
            problem = f"it has {counted(len(cells), 'cell')}, and the first row has {len(names)}"
            raise InputError(f"{path}:{number}: {problem}")
    filled = [sum(map(bool, row.cells)) for row in rows]
    if len(rows) > 3 and 2 * filled[-1] <= min(filled[:-1]):
        warn(f"{path}:{rows[-1].number}: this row is mostly empty; if it is a total, remove it")
    columns = list(zip(*(row.cells for row in rows), strict=True))
    for name, column in zip(names, columns, strict=True):
        if (odd := _stray_text(column)) is not None:
            cause = f"{column[odd][:40]!r} is no plain number, so all of `{name}` stays text"
            warn(f"{path}:{rows[odd].number}: {cause}")
    return [dict(zip(names, row, strict=True)) for row in zip(*map(_typed, columns), strict=True)]


def _lines(path: Path, most: int) -> list[_Line]:
    text = read_text(path, megabytes=64)
    if stated := _SEPARATOR_LINE.match(text):
        text, separator = text[stated.end() :], stated[1]
    else:
        separator = max(",;\t", key=text.lstrip("\r\n").partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    every = (_Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        lines = list(islice((line for line in every if any(line.cells)), most))
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not CSV: {error}") from None
    while lines and all(len(cells) > 1 and not cells[-1] for _, cells in lines):
        lines = [_Line(number, cells[:-1]) for number, cells in lines]  # A trailing separator.
    return lines


def _stray_text(column: Sequence[str]) -> int | None:
    """The first cell that is no plain number, in a column that is mostly of numbers."""
    filled = {row: cell for row, cell in enumerate(column) if cell}
    texts = [row for row, cell in filled.items() if not _NUMBER.fullmatch(cell)]
    words = [row for row in texts if not _FORMATTED_NUMBER.fullmatch(filled[row])]
    return texts[0] if texts and 2 * len(words) < len(filled) else None


def _typed(column: Sequence[str]) -> list[Json]:
    """A column is of numbers or flags only if all its cells are. `007` is no number."""
    filled = [cell.lower() for cell in column if cell]
    if all(map(_NUMBER.fullmatch, filled)) or {*filled} <= {"true", "false"}:
        return [parse_json(cell.lower()) if cell else None for cell in column]
    return [cell or None for cell in column]
