"""The run store: one SQLite file that several runs can write at once."""

import json
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from hdsl.diagnostics import InputError
from hdsl.events import Completion, Trace
from hdsl.plan import Tool, digest
from hdsl.store.database import Database
from hdsl.wire.data import JsonObject

VERSION = 1

_SCHEMA = """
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
CREATE TABLE IF NOT EXISTS resumed (run TEXT PRIMARY KEY, by TEXT);
"""


class Store(Database):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "store.db", _SCHEMA, VERSION)

    def begin(self, command: str, settings: JsonObject) -> "Run":
        run = Run(self, f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
        self.insert("runs", run.id, command, time.time(), json.dumps(settings))
        return run

    def waiting(self, run: str) -> tuple[Trace, JsonObject]:
        """The episode of a run that was left waiting, and that run's settings."""
        sql = "SELECT trace, settings FROM episodes JOIN runs ON run = id WHERE id = ?"
        for text, settings in self.query(f"{sql} AND task IS NULL", run):
            if (trace := Trace.model_validate_json(text)).ending.outcome == "waiting":
                return trace, json.loads(settings)
        raise InputError(f"there is no waiting episode `{run}` in {self._path}")

    def claim(self, run: str, by: str) -> None:
        """An episode goes on once, or an approved write could be made twice."""
        with self.transaction():
            if earlier := self.query("SELECT by FROM resumed WHERE run = ?", run):
                raise InputError(f"the episode `{run}` was resumed already, as `{earlier[0][0]}`")
            self.insert("resumed", run, by)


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

    def add_reply(self, key: str | None, completion: Completion) -> None:
        self.store.insert("replies", self.id, key, completion.model_dump_json())

    def find_reply(self, key: str) -> Completion | None:
        sql = "SELECT completion FROM replies WHERE run = ? AND key = ?"
        rows = self.store.query(sql, self.id, key)
        return Completion.model_validate_json(rows[0][0]) if rows else None

    def note(self, kind: str, entry: JsonObject) -> None:
        self.store.insert("journal", self.id, kind, json.dumps(entry))
