"""HTTP connections to one server, kept open between requests."""

import functools
import os
import selectors
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection, InvalidURL
from urllib.parse import urlsplit

from ilk.errors import InputError, quote

MAX_IDLE_SECONDS = 60  # the server closes at 75, and a request must not cross its closing
KINDS: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # quicker than epoll

Idle = deque[tuple[HTTPConnection, float]]
"""Connections, each with the time of its last use."""


class ConnectionPool:
    """Each thread borrows a connection of its own."""

    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            kind, host, port = KINDS[parts.scheme], parts.hostname or "", parts.port
            if not host or "@" in parts.netloc or parts.query or parts.fragment:
                raise ValueError(url)
            self._new = functools.partial(kind, host, port or kind.default_port, timeout=timeout)
            self._new()  # it checks the host, and does not connect
        except (KeyError, ValueError, InvalidURL):
            shown = quote(url.rpartition("@")[2])  # without a password
            raise InputError(
                f"{shown} is not a server's address; give one like 'http://localhost:8000', "
                "with any key as key="
            ) from None
        self.prefix = parts.path.rstrip("/")
        self._idle: dict[int, Idle] = {}  # by process: a forked child must open its own
        weakref.finalize(self, _close, self._idle)

    @contextmanager
    def borrowed(self) -> Iterator[HTTPConnection]:
        """A connection that is open. After a failure it is closed, not kept."""
        idle = self._idle.setdefault(os.getpid(), deque())
        connection = _reusable(idle) or self._open()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        idle.append((connection, time.monotonic()))

    def close(self) -> None:
        _close(self._idle)

    def _open(self) -> HTTPConnection:
        connection = self._new()
        connection.connect()
        return connection


def _reusable(idle: Idle) -> HTTPConnection | None:
    with suppress(IndexError):
        while True:
            connection, used = idle.pop()
            if time.monotonic() - used < MAX_IDLE_SECONDS and _is_open(connection):
                return connection
            connection.close()
    return None


def _is_open(connection: HTTPConnection) -> bool:
    """An idle socket has something to read only once the other side has closed it."""
    if connection.sock is None:
        return False
    with _Selector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return not selector.select(timeout=0)


def _close(idle: dict[int, Idle]) -> None:
    for connections in list(idle.values()):
        with suppress(IndexError):
            while True:
                connections.pop()[0].close()
