"""The store's SQLite file: its transactions, and its failures in plain words.

It runs with a write-ahead log, so a reader waits for nobody. Writers take turns at a lock file,
and each one empties the log into the database before it lets go. So no checkpoint overlaps another
write, which can corrupt a database before SQLite 3.51.3.
"""

import functools
import json
import os
import sqlite3
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ilk.errors import NotFoundError, StoreError, parameter
from ilk.storage.sqlite import artifacts, schema
from ilk.storage.sqlite.connections import Connection, Pool, all_pools, inode

FILE_NAME = "ilk.sqlite"
LOCK_NAME = "write.lock"
MIN_SQLITE = (3, 32)
PATIENCE = 120.0  # seconds that a writer waits its turn
POLL_SECONDS = 0.002

Result = TypeVar("Result")

_BEGIN_WRITING = "BEGIN IMMEDIATE"
DAMAGED = "is damaged; restore it from a backup, or build again from an export"
_READ_ONLY = "is read-only; make it writable, or work on a copy"
_BUSY = "is held by another writer; try again when that has finished"
_FAILURES = {
    sqlite3.SQLITE_FULL: "is on a full disk; nothing was changed, so free some space and try again",
    sqlite3.SQLITE_IOERR: "cannot be read or written; check the disk and its free space",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check the path and its permissions",
    sqlite3.SQLITE_BUSY: _BUSY,
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_NOTADB: DAMAGED,
}


class Database:
    """Safe to share between threads, and to use after a fork."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = folder / FILE_NAME
        self._pool = Pool(self.file, self._connect)
        self._thread = threading.local()
        self._upgraded: tuple[object, tempfile.TemporaryDirectory[str]] | None = None

    def exists(self) -> bool:
        with self.explained():
            if self.file.exists():
                return True
            if self.folder.is_file():
                raise StoreError(f"{self.folder} is a file, and a store is a folder; name another")
            return False

    def create(self) -> None:
        with self.explained(), all_pools:
            if not self.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                sqlite3.connect(self.file).close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A consistent view. Inside another transaction of this thread, it is that one's."""
        if outer := getattr(self._thread, "connection", None):
            yield outer
            return
        with self.explained(), self._pool.borrow() as connection:
            with self._transaction(connection, "BEGIN"):
                _patiently(lambda: connection.execute("PRAGMA user_version").fetchall())
                yield connection
            if connection.immutable and not connection.is_current():
                raise StoreError(f"the store {self.folder} changed during this call; try again")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """All or nothing, and on disk when the block ends. Writers take turns."""
        if outer := getattr(self._thread, "connection", None):
            if self._thread.begin != _BEGIN_WRITING:  # it would write without taking its turn
                raise RuntimeError("a write cannot start inside a read; end the read first")
            yield outer
            return
        with self._writer() as connection, self._transaction(connection, _BEGIN_WRITING):
            yield connection

    def require_writable(self, connection: Connection) -> None:
        if connection.read_only:
            raise StoreError(f"the store {self.folder} {_READ_ONLY}")

    def peek(self, query: str, *values: str) -> tuple[int, list[Any]] | None:
        """The file's id and one query's rows, or None if the long way must say what is wrong."""
        try:
            with self._pool.borrow() as connection:
                return connection.file_id, connection.execute(query, values).fetchall()
        except (sqlite3.Error, OSError, NotFoundError):
            return None

    def scrub(self) -> bool:
        """Rewrite the file, so that no page holds deleted bytes. False if a reader keeps some."""
        with self._writer() as connection:
            _patiently(lambda: connection.execute("VACUUM"))
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with self._writer() as connection:
                if _checkpoint(connection):
                    return True
            time.sleep(10 * POLL_SECONDS)  # without the lock, so that edits go on
        return False

    def copy_to(self, file: Path) -> None:
        """One file with no log. Inside `reading`, it is a copy of what that sees."""
        with self.reading() as connection:
            _copy(connection, file)

    def close(self) -> None:
        """Let go of the file. The next use opens it again."""
        self._pool.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise
        except json.JSONDecodeError as error:
            raise StoreError(f"the store {self.folder} {DAMAGED}") from error
        except sqlite3.Error as error:
            other = f"met an error in SQLite {sqlite3.sqlite_version}: {error}"
            problem = _FAILURES.get(_code(error), other)
            raise StoreError(f"the store {self.folder} {problem}") from error
        except OSError as error:
            path = error.filename2 or error.filename or self.folder
            raise StoreError(
                f"cannot use {path} ({error.strerror}); "
                "check the path, its permissions and the free space"
            ) from error

    @contextmanager
    def _transaction(self, connection: Connection, begin: str) -> Iterator[None]:
        try:
            with connection:
                _patiently(lambda: connection.execute(begin))
                self._thread.connection, self._thread.begin = connection, begin
                yield
        finally:
            self._thread.connection = None

    @contextmanager
    def _writer(self) -> Iterator[Connection]:
        with self.explained(), self._pool.borrow() as connection:
            self.require_writable(connection)
            with self._turn_to_write(connection):
                yield connection

    @contextmanager
    def _turn_to_write(self, connection: Connection) -> Iterator[None]:
        filelock = _filelock()
        found = self.file.stat()
        with ExitStack() as stack:
            try:
                lock = filelock.FileLock(self.folder / LOCK_NAME, mode=stat.S_IMODE(found.st_mode))
                stack.enter_context(lock.acquire(PATIENCE, POLL_SECONDS))
            except filelock.Timeout:
                raise StoreError(f"the store {self.folder} {_BUSY}") from None
            if hasattr(os, "geteuid") and os.geteuid() == 0:  # or root would lock the owner out
                with suppress(OSError):
                    os.chown(
                        self.folder / LOCK_NAME, found.st_uid, found.st_gid, follow_symlinks=False
                    )
            if self._format(connection) == 0:
                connection.execute("PRAGMA page_size = 8192")  # five vectors, with little slack
                connection.execute("PRAGMA auto_vacuum = FULL")  # `drop` gives the space back
            if connection.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
                self._beside("-shm").unlink(missing_ok=True)  # of a file that this one replaced
                _patiently(lambda: connection.execute("PRAGMA journal_mode = WAL").fetchall())
            yield
            with suppress(sqlite3.Error):  # the commit is safe in the log; the next one tries again
                _checkpoint(connection)

    def _connect(self) -> Connection:
        if sqlite3.sqlite_version_info < MIN_SQLITE:
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and ilk needs "
                f"{'.'.join(map(str, MIN_SQLITE))} or later; install a newer Python or SQLite"
            )
        if not self.exists():
            raise NotFoundError(
                f"there is no store at {self.folder}; "
                f"make one with `build`, or name another with {parameter('path')}"
            )
        writable = os.access(self.folder, os.W_OK) and os.access(self.file, os.W_OK)
        # A reader that cannot write cannot start a log. With none there, the file is whole.
        frozen = not writable and not self._has_log()
        state = self._frozen_state if frozen else self._file_id
        opened_in = state()
        connection = _open(self.file, "mode=rw" if writable else f"mode=ro&immutable={frozen:d}")
        try:
            if (version := self._format(connection)) < len(schema.MIGRATIONS):
                if version == 0 and any((self.folder / artifacts.FOLDER).glob("*.npz")):
                    raise StoreError(f"the store {self.folder} {DAMAGED}")  # it had collections
                if writable:
                    with self._turn_to_write(connection):
                        self._migrate(connection)
                else:
                    with closing(connection) as outdated:
                        connection = self._open_upgraded_copy(outdated, opened_in)
        except BaseException:
            connection.close()
            raise
        connection.read_only, connection.immutable = not writable, frozen
        connection.file_id = opened_in[0]
        connection.is_current = lambda: state() == opened_in
        return connection

    def _open_upgraded_copy(self, outdated: Connection, state: object) -> Connection:
        """A read-only store of an earlier format is migrated in a private, temporary folder."""
        upgraded = self._upgraded
        if upgraded is None or upgraded[0] != state:
            upgraded = state, tempfile.TemporaryDirectory(prefix="ilk-")
            _copy(outdated, Path(upgraded[1].name, FILE_NAME))
            with closing(_open(Path(upgraded[1].name, FILE_NAME), "mode=rw")) as copy:
                self._migrate(copy)
            self._upgraded = upgraded
        return _open(Path(upgraded[1].name, FILE_NAME), "mode=ro")

    def _migrate(self, connection: Connection) -> None:
        while (version := self._format(connection)) < len(schema.MIGRATIONS):
            with self._transaction(connection, _BEGIN_WRITING):
                schema.migrate_once(connection, version)

    def _format(self, connection: Connection) -> int:
        query = (
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        )
        ((version, application, tables),) = _patiently(lambda: connection.execute(query).fetchall())
        if tables and application != schema.APPLICATION_ID:
            raise StoreError(f"{self.file} is not an ilk store; choose another folder")
        if version > len(schema.MIGRATIONS):
            raise StoreError(
                f"the store {self.folder} has format {version}, and this ilk reads up to "
                f"{len(schema.MIGRATIONS)}; upgrade ilk"
            )
        return int(version)

    def _beside(self, suffix: str) -> Path:
        return self.folder / (FILE_NAME + suffix)

    def _has_log(self) -> bool:
        return self._beside("-wal").exists() or self._beside("-journal").exists()

    def _file_id(self) -> tuple[int, ...]:
        return (inode(str(self.file)),)

    def _frozen_state(self) -> tuple[int, ...]:
        """SQLite does not watch a file that it was told is immutable, and its owner may write."""
        try:
            found = self.file.stat()
        except FileNotFoundError:
            return (0,)
        return found.st_ino, found.st_mtime_ns, self._has_log(), os.access(self.file, os.W_OK)


@functools.cache
def _filelock() -> Any:
    import filelock  # here, because it would slow every query's start

    all_pools.watch_forks()  # filelock's own hook keeps a writer from finishing
    return filelock


def _open(file: Path, options: str) -> Connection:
    connection = sqlite3.connect(
        f"{file.absolute().as_uri()}?{options}",
        timeout=0,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
        uri=True,
    )
    connection.text_factory = lambda text: text.decode(errors="replace")  # checksums judge it
    settings = (
        "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; "
        "PRAGMA trusted_schema = OFF; PRAGMA wal_autocheckpoint = 0"
    )
    try:
        _patiently(lambda: connection.executescript(settings))
    except BaseException:
        connection.close()
        raise
    return connection


def _copy(connection: Connection, file: Path) -> None:
    with closing(sqlite3.connect(file)) as copy:
        connection.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")


def _checkpoint(connection: Connection) -> bool:
    """Move the log into the database and empty it, unless a reader still needs it."""
    ((busy, _, _),) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return not busy


def _code(error: sqlite3.Error) -> int:
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def _patiently(attempt: Callable[[], Result]) -> Result:
    """Wait for another program's lock here: inside SQLite, the wait would ignore Ctrl-C."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(POLL_SECONDS)
