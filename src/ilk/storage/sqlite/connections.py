"""A pool of connections to one SQLite file, which notices a replaced file and survives `fork`."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


class Connection(sqlite3.Connection):
    file_id = 0
    """The file's inode. It differs once a restored store has been moved into place."""
    is_current: Callable[[], bool]
    """False once a new connection would see something that this one does not."""
    read_only = False
    immutable = False
    """It takes no locks, so what it read counts only if it is still current afterwards."""
    log_id = 0
    """The inode of the write-ahead log's index, once there is one."""


def inode(path: str) -> int:
    """0 if there is no such file. Every query calls it."""
    try:
        return os.stat(path).st_ino  # noqa: PTH116 (a Path takes twice as long)
    except FileNotFoundError:
        return 0


class Pool:
    def __init__(self, file: Path, connect: Callable[[], Connection]) -> None:
        self._connect, self._log_index = connect, f"{file}-shm"
        self._idle: list[Connection] = []
        weakref.finalize(self, _close_all, self._idle)
        with all_pools.changed:
            all_pools.pools.add(self)

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        while True:
            with all_pools:
                connection = self._take()
                if not connection.log_id or connection.log_id == inode(self._log_index):
                    try:
                        yield connection
                    finally:
                        connection.log_id = connection.log_id or inode(self._log_index)
                        self._idle.append(connection)
                    return
                connection.close()
            # Closing any descriptor of a file drops the process's locks on it, as copying the store
            # does. Another process has then taken the log for unused, and deleted it.
            all_pools.close_and_pause()
            all_pools.resume()

    def close(self) -> None:
        """Close the idle connections. The next use opens another."""
        _close_all(self._idle)

    def _take(self) -> Connection:
        try:
            connection = self._idle.pop()
        except IndexError:
            return self._connect()
        if connection.is_current():
            return connection
        connection.close()
        self.close()
        return self._connect()


def _close_all(connections: list[Connection]) -> None:
    while True:
        try:
            connections.pop().close()
        except IndexError:
            return


class _AllPools:
    """Every pool of this process. A block that uses a connection runs inside it.

    SQLite keeps its locks per process. A child that inherited an open connection would believe
    that it holds the parent's locks: it could stay locked out, or write to a log that is gone.
    So a fork waits until no connection is in use, and closes them all.
    """

    def __init__(self) -> None:
        self.pools = weakref.WeakSet[Pool]()
        self._reset()
        self.watch_forks()

    def watch_forks(self) -> None:
        """The latest hook runs first. Call it again to come before another library's."""
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self.close_and_pause, after_in_parent=self.resume, after_in_child=self._reset
            )

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self.changed:
            while self._pauses and thread not in self._users:
                self.changed.wait()
            self._users.append(thread)

    def __exit__(self, *error: object) -> None:
        with self.changed:
            self._users.remove(threading.get_ident())
            if self._pauses:
                self.changed.notify_all()

    def close_and_pause(self) -> None:
        self.changed.acquire()
        self._pauses += 1
        self.changed.wait_for(lambda: set(self._users) <= {threading.get_ident()})
        for pool in self.pools:
            pool.close()

    def resume(self) -> None:
        self._pauses -= 1
        self.changed.notify_all()
        self.changed.release()

    def _reset(self) -> None:
        self.changed = threading.Condition()
        self._users: list[int] = []
        self._pauses = 0


all_pools = _AllPools()
