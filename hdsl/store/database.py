"""A versioned SQLite file that several processes can write at once."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hdsl.core.errors import InfrastructureError
from hdsl.core.io import check_version
from hdsl.core.json import Json
from hdsl.store.folder import make_private, warn_if_networked
from hdsl.store.reading import Fingerprint, fingerprint, open_to_read

IN_MEMORY = Path(":memory:")
"""For a database that keeps nothing once it is closed."""
_BUSY_SECONDS = 60
_SETTINGS = "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 32000"
_NEW_FILE = "PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
"""A step writes a few short rows, and each page that it touches is written whole."""
_FAILURES = (OSError, sqlite3.Error)
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class StoreError(InfrastructureError):
    """Nothing more can be recorded, so nothing more may be done."""


def _text(data: bytes) -> str | bytes:
    """Bytes that are not UTF-8 are left for the row's reader, which can say where they are."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _connect(target: str) -> sqlite3.Connection:
    # A framework may make each call of one conversation on another thread.
    connection = sqlite3.connect(
        target, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.text_factory = _text
    return connection


class Database:
    """A SQLite file with a schema and a version, whose errors become `StoreError`."""

    def __init__(self, path: Path, schema: str, version: int, *, reading: bool = False) -> None:
        """With `reading` it creates nothing, and a missing file or table counts as empty."""
        self.path, self._schema, self._is_reading = path, schema, reading
        self._connection: sqlite3.Connection | None = None
        self._unlocked: dict[Path, Fingerprint] = {}
        self._lock = threading.RLock()
        """Otherwise one thread's write could become part of another's transaction."""
        with self.guarded():
            if path != IN_MEMORY:
                warn_if_networked(path.parent.resolve())
                if not reading:
                    make_private(path)
            [found] = self._db.execute("PRAGMA user_version").fetchone()
            check_version(path, found or None, version)
            if found == 0:
                schema = f"{_NEW_FILE}; {schema} PRAGMA user_version = {version};"
            if not reading:
                self._create(schema)  # Within a version, a later release may only add tables.

    @property
    def _db(self) -> sqlite3.Connection:
        """It opens again after `close`, for results that are read from it later."""
        if self._connection:
            return self._connection
        if self._is_reading:
            self._connection, self._unlocked = open_to_read(self.path, self._schema, _connect)
        else:
            is_file = self.path != IN_MEMORY
            self._connection = _connect(self.path.absolute().as_uri() if is_file else ":memory:")
            self._connection.executescript(_SETTINGS)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def rows(self, sql: str, *parameters: object) -> Iterator[tuple[Json, ...]]:
        with self.guarded():
            yield from self._db.execute(sql, parameters)
            self._check_unchanged()

    def insert(self, table: str, *row: object) -> None:
        self.query(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    def query(self, sql: str, *parameters: object) -> list[tuple[Json, ...]]:
        with self._lock:
            try:
                rows = self._db.execute(sql, parameters).fetchall()
                self._check_unchanged()
            except _FAILURES as error:
                raise self._explained(error) from None
        return rows

    def script(self, sql: str) -> None:
        with self._lock, self.guarded():
            self._db.executescript(sql)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else writes between its reads and its writes. An inner one joins the outer."""
        with self._lock, self.guarded():
            if self._db.in_transaction:
                yield
                return
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield

    @contextmanager
    def locked(self, name: str) -> Iterator[bool]:
        """Whether it got the lock of that name, which it holds until it leaves or is killed."""
        if self.path == IN_MEMORY:
            yield True
            return
        path = self.path.with_name(f"{name}.lock")
        with self.guarded():
            lock = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
        is_ours = False
        try:
            with suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = os.path.samestat(os.fstat(lock), path.stat())  # Or its owner just left.
            yield is_ours
        finally:
            if is_ours:
                path.unlink(missing_ok=True)
            os.close(lock)

    def is_locked(self, name: str) -> bool:
        """Unlike `locked`, it creates and removes nothing."""
        path = self.path.with_name(f"{name}.lock")
        with self.guarded(), suppress(FileNotFoundError), path.open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _check_unchanged(self) -> None:
        if self._unlocked and any(fingerprint(path) != was for path, was in self._unlocked.items()):
            raise StoreError(f"{self.path}: it was changed while it was being read; try again")

    def _create(self, script: str) -> None:
        # Switching to WAL does not wait for a lock, so two first runs can collide here.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.executescript(script)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> StoreError:
        if getattr(error, "sqlite_errorname", "").startswith(_DAMAGED):
            self._check_unchanged()
            help = "restore it from a copy, or remove it with its -wal and -shm files"
            return StoreError(f"{self.path}: it is damaged: {error}; {help}")
        return StoreError(f"{self.path}: cannot use it: {error}")
