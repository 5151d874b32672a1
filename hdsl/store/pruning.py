"""Removes old runs from a store, while other processes go on using it."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hdsl.core.digests import digest
from hdsl.store.rows import UnreadableRowError
from hdsl.store.runs import RUN_ID, Run, Store

_BATCH = 100
"""Runs in one transaction, so that no writer waits for long."""
_PAGES_AT_ONCE = 2000
_INCREMENTAL = 2
_ACTIVITY = """SELECT id, started, CAST(coalesce(at, started, 0) AS REAL) AS active
  FROM runs LEFT JOIN activity ON run = id"""
_AMONG = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True)
class PruneCriteria:
    """A run is removed only if it meets each one that is given."""

    ids: Collection[str] = ()
    before: float | None = None
    """A time after its last activity."""
    keep: int | None = None
    """How many of the most recently active runs stay."""
    waiting: bool = False
    """Whether one that waits for an approval may go too."""


@dataclass
class PruneResult:
    """The ids of the runs that met the criteria, by what became of them."""

    removed: list[str] = field(default_factory=list)
    going: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    freed_bytes: int = 0


def prune(store: Store, criteria: PruneCriteria, *, dry_run: bool) -> PruneResult:
    result, chosen = PruneResult(), list[tuple[str, float]]()
    for id, started, active in store.query(f"{_ACTIVITY} ORDER BY active DESC")[criteria.keep :]:
        is_recent = criteria.before is not None and active >= criteria.before
        if is_recent or (criteria.ids and id not in criteria.ids):
            continue
        if not criteria.waiting and _is_waiting(Run(store, id, started)):
            result.waiting.append(id)
        else:
            chosen.append((id, active))
    if dry_run:
        result.going = [id for id, _ in chosen if _is_held(store, id)]
        result.removed = [id for id, _ in chosen if id not in result.going]
        return result
    size = _size(store)
    store.erase_what_is_replaced()
    for first in range(0, len(chosen), _BATCH):
        _remove(store, chosen[first : first + _BATCH], result)
    _remove_unused_harnesses(store)
    _shrink(store, is_quiet=_remove_stale_locks(store))
    result.freed_bytes = max(0, size - _size(store))
    return result


def _is_waiting(run: Run) -> bool:
    if run.store.query("SELECT 1 FROM resumed WHERE run = ?", run.id):
        return False
    with suppress(UnreadableRowError):  # Nobody could answer such a one.
        keys = [key for key, _ in run.episodes() if not key.task]
        return any(run.trace(key).ending.outcome == "waiting" for key in keys)
    return False


def _is_held(store: Store, id: str) -> bool:
    """A conversation's id may be any text, so its lock goes by a digest."""
    return store.is_locked(digest(id)) or bool(RUN_ID.fullmatch(id) and store.is_locked(id))


def _remove(store: Store, chosen: Sequence[tuple[str, float]], result: PruneResult) -> None:
    """Each comes with its last activity when it was chosen. One that has moved on since stays."""
    ids: list[str] = []
    with store.transaction():
        for id, active in chosen:
            is_unchanged = store.query(f"{_ACTIVITY} WHERE id = ? AND active = ?", id, active)
            if is_unchanged and not _is_held(store, id):
                ids.append(id)
            else:
                result.going.append(id)
        for table in _tables_with(store, "run"):
            store.query(f'DELETE FROM "{table}" WHERE run {_AMONG}', json.dumps(ids))
        store.query(f"DELETE FROM runs WHERE id {_AMONG}", json.dumps(ids))
    result.removed += ids
    with store.guarded():
        for id in filter(RUN_ID.fullmatch, ids):
            Run(store, id, 0).finalist_file.unlink(missing_ok=True)


def _tables_with(store: Store, column: str) -> list[str]:
    sql = """SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
      WHERE t.type = 'table' AND c.name = ?"""
    return [name for (name,) in store.query(sql, column)]


def _remove_unused_harnesses(store: Store) -> None:
    tables = _tables_with(store, "harness")
    used = " UNION ".join(f'SELECT harness FROM "{t}" WHERE harness NOTNULL' for t in tables)
    store.query(f"DELETE FROM harnesses WHERE digest NOT IN ({used})")


def _remove_stale_locks(store: Store) -> bool:
    """Whether none is left. The folder may be the user's, with other files that end in `.lock`."""
    with store.transaction():  # A run takes its lock in one too, so it never finds ours.
        locks = [path for path in store.path.parent.glob("*.lock") if _is_lock_name(path.stem)]
        is_quiet = True
        for path in locks:
            with store.locked(path.stem) as is_ours:
                is_quiet &= is_ours
    return is_quiet


def _is_lock_name(name: str) -> bool:
    is_digest = len(name) == len(digest("")) and set(name) <= set("0123456789abcdef")
    return is_digest or bool(RUN_ID.fullmatch(name))


def _shrink(store: Store, *, is_quiet: bool) -> None:
    [(mode,)] = store.query("PRAGMA auto_vacuum")
    [(free,)] = store.query("PRAGMA freelist_count")
    if mode == _INCREMENTAL:
        for _ in range(0, free, _PAGES_AT_ONCE):
            store.script(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
    elif is_quiet and free:
        # An earlier release's file is rewritten once. That may renumber a going run's rows.
        store.script("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    # Writers queue behind a checkpoint, so it must not wait long for a reader.
    store.script("PRAGMA busy_timeout = 1000; PRAGMA wal_checkpoint(TRUNCATE)")


def _size(store: Store) -> int:
    [(size,)] = store.query(
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    )
    return int(size)
