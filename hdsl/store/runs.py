"""The run store: one SQLite file that several runs can write at once."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hdsl.diagnostics import InfrastructureError, InputError
from hdsl.events import Completion, Trace
from hdsl.plan import Tool, digest
from hdsl.wire.data import Json, JsonObject

VERSION = 1

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, command TEXT, started REAL, settings TEXT);
CREATE TABLE IF NOT EXISTS harnesses (digest TEXT PRIMARY KEY, text TEXT);
CREATE TABLE IF NOT EXISTS episodes (
  run TEXT, episode TEXT, task TEXT, harness TEXT, passed INTEGER, trace TEXT,
  PRIMARY KEY (run, episode)
);
CREATE TABLE IF NOT EXISTS effects (
  run TEXT, episode TEXT, tool TEXT, effect TEXT, simulated INTEGER, args TEXT
);
CREATE TABLE IF NOT EXISTS replies (run TEXT, key TEXT, completion TEXT, PRIMARY KEY (run, key));
CREATE TABLE IF NOT EXISTS journal (run TEXT, kind TEXT, entry TEXT);
PRAGMA user_version = {VERSION};
"""


class Store:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "store.db"
        with self._guarded():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
            self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            [version] = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise InputError(f"{self._path}: written by a newer hdsl (format {version})")
            if version == 0:
                self._create()
            self._db.execute("PRAGMA synchronous = NORMAL")

    def _create(self) -> None:
        # Switching to WAL does not wait for a lock, so two first runs can collide here.
        for _ in range(50):
            try:
                self._db.executescript(_SCHEMA)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(0.1)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def begin(self, command: str, settings: JsonObject) -> "Run":
        run = Run(self, f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
        self.insert("runs", run.id, command, time.time(), json.dumps(settings))
        return run

    def insert(self, table: str, *row: object) -> None:
        self.query(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    def query(self, sql: str, *parameters: object) -> list[tuple[Json, ...]]:
        with self._guarded():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise InfrastructureError(f"{self._path}: cannot use the run store: {error}") from None


@dataclass(frozen=True)
class Run:
    store: Store
    id: str

    def add_episode(
        self, episode: str, task: str | None, harness: str, passed: bool | None, trace: Trace
    ) -> None:
        self.store.insert("harnesses", digest(harness), harness)
        row = (episode, task, digest(harness), passed, trace.model_dump_json())
        self.store.insert("episodes", self.id, *row)

    def add_effect(self, episode: str, tool: Tool, args: JsonObject, simulated: bool) -> None:
        """The effect ledger. Called before dispatch, so that a crash cannot hide a write."""
        row = (episode, tool.name, tool.effect, simulated, json.dumps(args))
        self.store.insert("effects", self.id, *row)

    def add_reply(self, key: str, completion: Completion) -> None:
        self.store.insert("replies", self.id, key, completion.model_dump_json())

    def find_reply(self, key: str) -> Completion | None:
        sql = "SELECT completion FROM replies WHERE run = ? AND key = ?"
        rows = self.store.query(sql, self.id, key)
        return Completion.model_validate_json(rows[0][0]) if rows else None

    def note(self, kind: str, entry: JsonObject) -> None:
        self.store.insert("journal", self.id, kind, json.dumps(entry))
