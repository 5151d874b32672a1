"""Tables from JSON, CSV and SQLite files."""

import csv
import io
import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from hdsl.diagnostics import InputError, read_json, read_text
from hdsl.wire.data import Json, JsonObject, parse_json

MOST_ROWS = 50
"""Each task carries the whole state, so a table is cut to this."""

Table = list[JsonObject]


def read_tables(paths: Sequence[Path]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for path in paths:
        if not (found := [(name, rows[:MOST_ROWS]) for name, rows in _tables_in(path) if rows]):
            raise InputError(f"{path}: it holds no table with rows")
        for name, rows in found:
            if any(v in (math.inf, -math.inf) for row in rows for v in row.values()):
                raise InputError(f"{path}: `{name}` holds an infinite number, which JSON cannot")
            if tables.setdefault(name, rows) is not rows:
                raise InputError(f"{path}: another file has a table called `{name}` too")
    return tables


def _tables_in(path: Path) -> Iterator[tuple[str, Table]]:
    suffix = path.suffix.lower()
    if suffix in (".db", ".sqlite", ".sqlite3"):
        yield from _from_sqlite(path)
    elif suffix == ".json":
        yield from _from_json(path)
    elif suffix in (".csv", ".tsv"):
        yield path.stem, _from_csv(path)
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
    rest = {
        "own_id" if name == "id" else name: v for name, v in row.items() if (name, v) != ("id", key)
    }
    return {"id": key} | rest


def _from_csv(path: Path) -> Table:
    text = read_text(path, megabytes=64)
    first = text.lstrip("\r\n").partition("\n")[0]
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=max(",;\t", key=first.count), strict=True
    )
    try:
        lines = list(
            islice(
                ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells))),
                MOST_ROWS + 1,
            )
        )
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not CSV: {error}") from None
    while lines and all(len(cells) > 1 and not cells[-1].strip() for _, cells in lines):
        lines = [(number, cells[:-1]) for number, cells in lines]  # A trailing separator.
    names = [name.strip() for name in lines[0][1]] if lines else []
    if "" in names or len(set(names)) < len(names):
        raise InputError(f"{path}:{lines[0][0]}: the first row must give each column its own name")
    for number, cells in lines[1:]:
        if len(cells) != len(names):
            raise InputError(
                f"{path}:{number}: it has {len(cells)} cells, and the first row has {len(names)}"
            )
    columns = [
        _typed([cell.strip() for cell in column])
        for column in zip(*(c for _, c in lines[1:]), strict=True)
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _typed(cells: Sequence[str]) -> list[Json]:
    """A column is of numbers or flags only if all its cells are. `007` is no number."""
    filled = [cell for cell in cells if cell]
    is_data = all(
        re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?", cell)
        for cell in filled
    ) or all(cell.lower() in ("true", "false") for cell in filled)
    return [(parse_json(cell.lower()) if is_data else cell) if cell else None for cell in cells]


def _from_sqlite(path: Path) -> Iterator[tuple[str, Table]]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            listing = (
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            )
            for (name,) in db.execute(listing).fetchall():
                quoted = name.replace('"', '""')
                rows = db.execute(f'SELECT * FROM "{quoted}" LIMIT ?', [MOST_ROWS])
                yield (
                    name,
                    [
                        {k: v for k, v in dict(row).items() if not isinstance(v, bytes)}
                        for row in rows
                    ],
                )
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot read it: {error}") from None
