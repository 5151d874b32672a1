"""What a proxy has sent to agents, by which it knows their conversations when they come back."""

import json
from typing import NamedTuple

from hdsl.core.json import JsonObject
from hdsl.store.runs import Store

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS deliveries (
      run TEXT, mark TEXT, opening TEXT, heard INT, hidden TEXT,
      scope TEXT, question TEXT, next TEXT, PRIMARY KEY (run, mark, opening)
    )""",
    "CREATE INDEX IF NOT EXISTS deliveries_by_mark ON deliveries (mark, opening, next)",
)
_MOST_CANDIDATES = 50


class Delivery(NamedTuple):
    """One reply that went to an agent."""

    mark: str
    """What the agent will show of it: a tag in its calls' ids, its own id, or its text's digest."""
    opening: str
    """For a text, which need not be unique, the digest of the transcript that it answered."""
    heard: int
    """How many messages the conversation had by then."""
    hidden: JsonObject | None
    """What the model saw and wrote on the way to it, where that is more than the agent got."""


class Deliveries:
    """A text is open until a request goes on from it, and then belongs to that request."""

    def __init__(self, store: Store) -> None:
        self._store = store
        for statement in _SCHEMA:
            store.query(statement)

    def add(self, run: str, sent: Delivery, scope: str | None = None, question: str = "") -> None:
        """A text is found only within its `scope`. With none, it is never found."""
        hidden = None if sent.hidden is None else json.dumps(sent.hidden)
        row = run, sent.mark, sent.opening, sent.heard, hidden, scope, question, None
        self._store.insert("deliveries", *row)

    def of(self, run: str) -> list[Delivery]:
        """The earliest first."""
        sql = "SELECT mark, opening, heard, hidden FROM deliveries WHERE run = ? ORDER BY rowid"
        rows = self._store.query(sql, run)
        return [
            Delivery(mark, opening, heard, hidden and json.loads(hidden))
            for mark, opening, heard, hidden in rows
        ]

    def run_with(self, mark: str) -> str | None:
        """For a tag or an id."""
        sql = "SELECT run FROM deliveries WHERE mark = ? AND opening = '' ORDER BY rowid DESC"
        return self._first(sql, mark)

    def take_open(self, mark: str, opening: str, scope: str, request: str) -> str | None:
        """The latest run in which that text is open, or else one that this request had before."""
        same = "FROM deliveries WHERE mark = ?1 AND opening = ?2 AND scope = ?3"
        latest = f"SELECT rowid {same} AND next IS NULL ORDER BY rowid DESC LIMIT 1"
        take = f"UPDATE deliveries SET next = ?4 WHERE rowid = ({latest}) RETURNING run"
        again = f"SELECT run {same} AND next = ?4 ORDER BY rowid DESC"
        given = mark, opening, scope, request
        return self._first(take, *given) or self._first(again, *given)

    def runs_after(self, mark: str, opening: str, scope: str) -> list[str]:
        """Up to two that gave this text after this transcript, whatever came next."""
        sql = "SELECT run FROM deliveries WHERE mark = ? AND opening = ? AND scope = ? LIMIT 2"
        return [run for (run,) in self._store.query(sql, mark, opening, scope)]

    def open_runs(self, mark: str, scope: str, question: str | None, request: str) -> list[str]:
        """Those in which this request may go on from that text, whatever came before it."""
        sql = f"""SELECT DISTINCT run FROM deliveries WHERE mark = ?1 AND scope = ?2
          AND (?3 IS NULL OR question = ?3) AND (next IS NULL OR next = ?4)
          ORDER BY rowid DESC LIMIT {_MOST_CANDIDATES}"""
        return [run for (run,) in self._store.query(sql, mark, scope, question, request)]

    def take(self, run: str, mark: str, request: str) -> None:
        sql = "UPDATE deliveries SET next = ? WHERE run = ? AND mark = ? AND next IS NULL"
        self._store.query(sql, request, run, mark)

    def _first(self, sql: str, *parameters: object) -> str | None:
        return next((run for (run,) in self._store.query(sql, *parameters)), None)
