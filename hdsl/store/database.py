"""A versioned SQLite file that several processes can write at once."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hdsl.diagnostics import InfrastructureError, InputError
from hdsl.wire.data import Json

_PATIENCE = 60


class Database:
    def __init__(self, path: Path, schema: str, version: int) -> None:
        self._path = path
        with self._guarded():
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
                (path.parent / ".gitignore").write_text("*\n")
            self._db = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None)
            [found] = self._db.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise InputError(f"{path}: written by a newer hdsl (format {found})")
            if found == 0:
                self._create(
                    f"PRAGMA journal_mode = WAL; {schema} PRAGMA user_version = {version};"
                )
            self._db.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self._db.close()

    def insert(self, table: str, *row: object) -> None:
        self.query(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    def query(self, sql: str, *parameters: object) -> list[tuple[Json, ...]]:
        with self._guarded():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else writes between its reads and its writes."""
        with self._guarded(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def _create(self, script: str) -> None:
        # Switching to WAL does not wait for a lock, so two first runs can collide here.
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                self._db.executescript(script)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise InfrastructureError(f"{self._path}: cannot use it: {error}") from None
