"""One run in the store: its episodes, model calls, effects and journal."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from hdsl.core.digests import digest
from hdsl.core.errors import InputError
from hdsl.core.json import Json, JsonObject
from hdsl.core.types import EffectRecord
from hdsl.events import Completion, Trace
from hdsl.store.entries import Entry, trace_of
from hdsl.store.notes import read_note
from hdsl.store.rows import RowReader
from hdsl.store.run_handle import RunHandle
from hdsl.store.summaries import EpisodeKey, Grade, RunRow

_ONE_EPISODE = "run = ? AND harness = ? AND model = ? AND task = ? AND trial = ?"
_GRADES = "episodes NATURAL LEFT JOIN scores"

JournalEntry = tuple[str, JsonObject]


class Run(RunHandle):
    """One stored job, with its episodes, model calls, effects and journal."""

    @property
    def is_version_1(self) -> bool:
        """Whether it was begun before runs named the texts of their harnesses."""
        return "texts" not in self.settings()

    @contextmanager
    def held(self) -> Iterator[list[JournalEntry]]:
        """By one process at a time, until it ends or is killed. Gives the journal that it had."""
        with ExitStack() as stack:
            with self.store.transaction():
                if not stack.enter_context(self.store.locked(self.id)):
                    raise InputError(f"the run {self.id} is still going, in another process")
                self.touch()
                # A resumed run retraces its steps, and so writes its journal afresh.
                sql = "DELETE FROM journal WHERE run = ? RETURNING rowid, kind, entry"
                rows = sorted(self.store.query(sql, self.id))
                journal = [(kind, self._note(row, kind, text)) for row, kind, text in rows]
            yield journal

    def add_harness(self, text: str) -> str:
        self.add("harness_uses", digest(text))  # First, or pruning could take it for unused.
        self.store.query("INSERT OR IGNORE INTO harnesses VALUES (?, ?)", digest(text), text)
        return digest(text)

    def add_episode(self, key: EpisodeKey, grade: Grade, trace: Trace) -> None:
        graded = grade.passed, json.dumps(grade.shortfalls), grade.attempts
        with self.store.transaction():
            if grade.score is not None:
                self.add("scores", *key, grade.score)
            self.add("episodes", *key, *graded, trace.model_dump_json())
            self.touch()

    def add_exchanges(self, key: EpisodeKey, packed: bytes) -> None:
        self.add("exchanges", *key, packed)

    def exchanges(self, key: EpisodeKey, kind: Any) -> list[Any]:
        """`kind` is the type of one, which the store does not know."""
        sql = f"SELECT packed FROM exchanges WHERE {_ONE_EPISODE}"
        rows, reader = self.store.query(sql, self.id, *key), self._about("the row of requests", key)
        return reader.packed(list[kind], rows[0][0]) if rows else []

    def grade(self, key: EpisodeKey) -> Grade | None:
        sql = f"SELECT passed, shortfalls, attempts, score FROM {_GRADES} WHERE {_ONE_EPISODE}"
        return next((self._grade(key, *row) for row in self.store.query(sql, self.id, *key)), None)

    def episodes(self) -> Iterator[tuple[EpisodeKey, Grade]]:
        sql = f"""SELECT harness, model, task, trial, passed, shortfalls, attempts, score
          FROM {_GRADES} WHERE run = ? ORDER BY episodes.rowid"""
        for row in self.store.rows(sql, self.id):
            key = self.reader("an episode").value(EpisodeKey, row[:4])
            yield key, self._grade(key, *row[4:])

    def harness(self, digest: str) -> str:
        rows = self.store.query("SELECT text FROM harnesses WHERE digest = ?", digest)
        if not rows or not isinstance(rows[0][0], str):
            raise self.reader(f"the harness {digest}").damaged("its text is missing")
        return rows[0][0]

    def notes(self, kind: str) -> list[JsonObject]:
        sql = "SELECT rowid, entry FROM journal WHERE run = ? AND kind = ? ORDER BY rowid"
        return [self._note(row, kind, text) for row, text in self.store.query(sql, self.id, kind)]

    def held_out(self) -> set[str]:
        """The ids of its tasks that are not for training."""
        tasks = (item for note in self.notes("tasks") for item in note.items())
        return {task for task, (_, split) in tasks if split != "train"}

    def summary(self) -> RunRow:
        return self.figures(self.settings().get("models", []))

    def figures(self, models: list[str]) -> RunRow:
        """They can be had even where its rows are damaged."""
        command, finished = self._own("command, finished")
        sql = "SELECT count(*), count(passed), total(passed) FROM episodes WHERE run = ?"
        [(episodes, scored, passed)] = self.store.query(sql, self.id)
        about = {"id": self.id, "command": str(command), "finished": bool(finished)}
        spent = dict(zip(("model_calls", "tokens", "cost"), self._totals(), strict=True))
        counts = {"episodes": episodes, "scored": scored, "passed": int(passed)}
        return cast(RunRow, about | {"models": models} | counts | spent)

    def trace(self, key: EpisodeKey) -> Trace:
        start, (entries, seconds) = self.start(key), self.entries(0)
        return trace_of(start, entries, seconds) if entries else start

    def entries(self, first: int) -> tuple[list[Entry], float]:
        """Those of a conversation from this place on, and the time that it has taken by then."""
        sql = "SELECT place, entry, seconds FROM events WHERE run = ? AND place >= ? ORDER BY place"
        rows = self.store.query(sql, self.id, first)
        self._own("id")  # Or a conversation that was pruned would seem to have nothing new.
        entries, seconds = [], 0.0
        for expected, (place, text, taken) in enumerate(rows, first):
            reader = self.reader(f"event {expected}")
            if place != expected:
                raise reader.damaged("it is missing")
            entries.append(reader.json(Entry, text))
            seconds = reader.value(float, taken)
        return entries, seconds

    def start(self, key: EpisodeKey) -> Trace:
        """The whole trace, except for a conversation, whose events are rows of their own."""
        sql = f"SELECT trace FROM episodes WHERE {_ONE_EPISODE}"
        rows, reader = self.store.query(sql, self.id, *key), self._about("the trace", key)
        if not rows:
            self._own("id")
            raise reader.damaged("it is missing")
        return cast(Trace, reader.json(Trace, rows[0][0]))

    def add_effect(self, key: EpisodeKey, attempt: int, call: EffectRecord) -> None:
        """The effect ledger. Called before dispatch, so that a crash cannot hide a write."""
        self.add("effects", *key, attempt, call.tool, call.effect, call.fate, json.dumps(call.args))

    def rewrite_effects(self, masked: Callable[[JsonObject], JsonObject]) -> None:
        for row, args in self.store.query("SELECT rowid, args FROM effects WHERE run = ?", self.id):
            if (text := json.dumps(masked(self.reader(f"effect {row}").json_object(args)))) != args:
                sql = "UPDATE effects SET args = ? WHERE rowid = ? AND run = ?"
                self.store.query(sql, text, row, self.id)

    def effects(self) -> Iterator[tuple[EpisodeKey, EffectRecord]]:
        """Of each episode's last attempt: an earlier one's world was thrown away."""
        sql = """SELECT harness, model, task, trial, tool, effect, fate, args, rowid FROM (
          SELECT *, rowid, max(attempt) OVER (PARTITION BY harness, model, task, trial) AS last
          FROM effects WHERE run = ?) WHERE attempt = last ORDER BY rowid"""
        for row in self.store.rows(sql, self.id):
            reader = self.reader(f"effect {row[8]}")
            call = reader.value(EffectRecord, (*row[4:7], reader.json_object(row[7])))
            yield reader.value(EpisodeKey, row[:4]), call

    def open_call(self, tokens: int, cost: float) -> int:
        """Before a model call, at the most that it can cost: a crash leaves that on the books."""
        return self.add("calls", None, tokens, cost, None)

    def close_call(
        self, row: int, tokens: int, cost: float, key: str | None, reply: Completion | None
    ) -> None:
        """A reply with no key is never reused, so only its episode's trace keeps it."""
        sql = "UPDATE calls SET tokens = ?, cost = ?, key = ?, completion = ? WHERE rowid = ?"
        completion = reply.model_dump_json() if key and reply else None
        self.store.query(sql, tokens, cost, key, completion, row)

    def spent(self) -> tuple[int, int, float]:
        """Model calls, tokens and money. A sum would take a damaged row for a free call."""
        sql = """SELECT rowid FROM calls WHERE run = ?
          AND (typeof(tokens) != 'integer' OR typeof(cost) != 'real') LIMIT 1"""
        for (row,) in self.store.query(sql, self.id):
            raise self.reader(f"model call {row}").damaged("its usage is not a number")
        return self._totals()

    def _totals(self) -> tuple[int, int, float]:
        sql = "SELECT count(*), total(tokens), total(cost) FROM calls WHERE run = ?"
        [(calls, tokens, cost)] = self.store.query(sql, self.id)
        return calls, int(tokens), cost

    def find_reply(self, key: str) -> Completion | None:
        sql = "SELECT rowid, completion FROM calls WHERE run = ? AND key = ?"
        for row, text in self.store.query(sql, self.id, key):
            return cast(Completion, self.reader(f"model call {row}").json(Completion, text))
        return None

    def looks(self, finalist: str) -> list[tuple[int, float]]:
        """The trials and the error rate of each look at the validation tasks that was planned."""
        sql = "SELECT trials, alpha FROM looks WHERE run = ? AND finalist = ? ORDER BY trials"
        rows, reader = self.store.query(sql, self.id, finalist), self.reader("a planned look")
        return [reader.value(tuple[int, float], row) for row in rows]

    def add_looks(self, finalist: str, looks: Sequence[tuple[int, float]]) -> None:
        with self.store.transaction():
            for look in looks:
                self.add("looks", finalist, *look)

    def note(self, kind: str, entry: JsonObject) -> None:
        self.add("journal", kind, json.dumps(entry))

    def _about(self, row: str, key: EpisodeKey) -> RowReader:
        return self.reader(f"{row} of `{key.task}` (trial {key.trial})" if key.task else row)

    def _grade(
        self, key: EpisodeKey, passed: Json, shortfalls: Json, attempts: Json, score: Json
    ) -> Grade:
        reader = self._about("the grade", key)
        cells = passed, reader.json(tuple[str, ...], shortfalls), attempts, score
        return cast(Grade, reader.value(Grade, cells))

    def _note(self, row: int, kind: str, text: Json) -> JsonObject:
        return read_note(self.reader(f"journal entry {row}"), kind, text)
