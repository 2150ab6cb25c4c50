"""The store's SQLite file: its format, its transactions, and its failures in plain words.

The journal is SQLite's rollback journal, not WAL. That lets a read-only store open, leaves
readers with nothing to write, keeps no erased text in a log, and avoids the corruption that
concurrent checkpoints can cause before SQLite 3.51.3. Readers wait only while a writer commits.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ilk.errors import StoreError
from ilk.index import derived

FILE_NAME = "ilk.sqlite"
APPLICATION_ID = 0x696C6B00  # "ilk"
PATIENCE = 120.0  # seconds that a writer waits its turn

# MIGRATIONS[n] takes format n to n + 1. A released one is never edited: append another.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE collections (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            encoder TEXT NOT NULL,
            encoder_revision TEXT,
            fingerprint TEXT NOT NULL,
            settings TEXT NOT NULL,
            revision INTEGER NOT NULL,
            next_id INTEGER NOT NULL,
            fit TEXT NOT NULL,
            fitted_revision INTEGER NOT NULL,
            fitted_at TEXT NOT NULL
        )""",
        # A row is one version of an example, live from revision `born` until `died`.
        """CREATE TABLE examples (
            row INTEGER PRIMARY KEY,
            collection INTEGER NOT NULL,
            id TEXT NOT NULL,
            key INTEGER NOT NULL,
            born INTEGER NOT NULL,
            died INTEGER,
            labels TEXT NOT NULL,
            metadata TEXT NOT NULL,
            text TEXT NOT NULL
        )""",
        "CREATE INDEX examples_by_id ON examples (collection, id)",
        "CREATE INDEX examples_by_key ON examples (key, collection, labels)",
        "CREATE INDEX examples_by_birth ON examples (collection, born)",
        "CREATE INDEX examples_by_death ON examples (collection, died) WHERE died IS NOT NULL",
        """CREATE TABLE revisions (
            collection INTEGER NOT NULL,
            revision INTEGER NOT NULL,
            time TEXT NOT NULL,
            action TEXT NOT NULL,
            added INTEGER NOT NULL,
            changed INTEGER NOT NULL,
            removed INTEGER NOT NULL,
            note TEXT NOT NULL,
            undoes INTEGER,
            PRIMARY KEY (collection, revision)
        )""",
        """CREATE TABLE samples (
            collection INTEGER NOT NULL,
            key INTEGER NOT NULL,
            in_scope INTEGER NOT NULL,
            labels TEXT NOT NULL,
            text TEXT NOT NULL
        )""",
        "CREATE INDEX samples_by_key ON samples (key)",
        """CREATE TABLE vectors (
            key INTEGER NOT NULL,
            fingerprint TEXT NOT NULL,
            vector BLOB NOT NULL,
            UNIQUE (key, fingerprint)
        )""",
    ),
    (
        """CREATE TABLE encoders (
            fingerprint TEXT NOT NULL,
            start INTEGER NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (fingerprint, start)
        )""",
        # `token` is new with each save; `revision` and `fingerprint` are what it was fitted on.
        """CREATE TABLE models (
            collection INTEGER NOT NULL,
            name TEXT NOT NULL,
            token TEXT NOT NULL,
            revision INTEGER NOT NULL,
            fingerprint TEXT NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (collection, name)
        )""",
    ),
)

_DAMAGED = "is damaged; restore it from a backup, or build again from an export"
_FAILURES = {
    sqlite3.SQLITE_FULL: "is on a full disk; nothing was changed, so free some space and try again",
    sqlite3.SQLITE_IOERR: "cannot be read or written; check the disk and its free space",
    sqlite3.SQLITE_READONLY: "is read-only; make it writable, or work on a copy",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check the path and its permissions",
    sqlite3.SQLITE_BUSY: "is held by another writer; try again when that has finished",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


class Database:
    """One connection per thread and process. The file is made by the first write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = folder / FILE_NAME
        self._local = threading.local()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A consistent view. Keep it short: a writer cannot commit until it ends."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on disk when the block ends. Writers take turns."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def peek(self, query: str, *values: str) -> list[Any] | None:
        """One query's rows at the least cost, or None if the long way must say what is wrong."""
        try:
            connection = self._open_connection()
            return connection.execute(query, values).fetchall() if connection else None
        except sqlite3.Error:
            return None

    def exists(self) -> bool:
        with self.explained():
            if self._open_connection() is None and self.folder.is_file():
                raise StoreError(f"{self.folder} is a file, and a store is a folder; name another")
            return self._open_connection() is not None or self.file.exists()

    def vacuum(self) -> None:
        """Rewrite the file, so that no slack in any page holds deleted bytes."""
        with self.explained():
            self._connection().execute("VACUUM")

    def copy_to(self, file: Path) -> None:
        """Call inside `reading`."""
        with closing(sqlite3.connect(file)) as copy:
            self._connection().backup(copy)
            if copy.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                raise StoreError(f"the store {self.folder} {_DAMAGED}")

    def close(self) -> None:
        """Let go of every thread's connection. The next use opens another."""
        if connection := self._open_connection():
            connection.close()
        self._local = threading.local()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise
        except (sqlite3.Error, json.JSONDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", None) or 0
            problem = _FAILURES.get(code & 0xFF, _DAMAGED)
            raise StoreError(f"the store {self.folder} {problem}") from error
        except OSError as error:
            path = error.filename2 or error.filename or self.folder
            raise StoreError(
                f"cannot use {path} ({error.strerror}); "
                "check the path, its permissions and the free space"
            ) from error

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self.explained():
            connection = self._connection()
            if connection.in_transaction:  # a read inside a write
                yield connection
                return
            with connection:
                connection.execute(begin)
                yield connection

    def _open_connection(self) -> sqlite3.Connection | None:
        # A connection must not cross a fork.
        return self._local.__dict__.get(f"connection_{os.getpid()}")

    def _connection(self) -> sqlite3.Connection:
        if connection := self._open_connection():
            return connection
        if not (existed := self.file.exists()):
            self.folder.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.file, PATIENCE, isolation_level=None)
        try:
            connection.execute("PRAGMA synchronous = EXTRA")  # the journal's removal is synced too
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA cache_spill = OFF")  # a spill would lock readers out early
            connection.execute("PRAGMA trusted_schema = OFF")
            self._migrate(connection, existed)
        except BaseException:
            connection.close()
            raise
        setattr(self._local, f"connection_{os.getpid()}", connection)
        return connection

    def _migrate(self, connection: sqlite3.Connection, existed: bool) -> None:
        fitted = existed and any((self.folder / derived.FOLDER).glob("*.npz"))
        if self._format(connection) == 0:
            if fitted:  # so there were collections once
                raise StoreError(f"the store {self.folder} {_DAMAGED}")
            connection.execute("PRAGMA page_size = 8192")  # five vectors a page, with little slack
            connection.execute("PRAGMA auto_vacuum = FULL")  # so that `drop` gives the space back
        while self._format(connection) < len(MIGRATIONS):
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if (version := self._format(connection)) < len(MIGRATIONS):
                    for statement in MIGRATIONS[version]:
                        connection.execute(statement)
                    connection.execute(f"PRAGMA user_version = {version + 1}")

    def _format(self, connection: sqlite3.Connection) -> int:
        version, application, tables = connection.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self.file} is not an ilk store; choose another folder")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"the store {self.folder} has format {version}, and this ilk reads up to "
                f"{len(MIGRATIONS)}; upgrade ilk"
            )
        return int(version)
