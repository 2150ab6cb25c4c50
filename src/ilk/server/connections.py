"""Closes the connections that clients hold open and do not use.

uvicorn closes one only in the silence after a reply, and accepts more until the process can open
no file at all. This also covers one that never sends a whole request, or never reads its reply.
"""

import asyncio
import sys
from collections import OrderedDict
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ilk.server.replies import warn_operator

FIRST_REQUEST_SECONDS = 10
KEEP_ALIVE_SECONDS = 75  # longer than proxies keep a connection, so that they close it first
SHARE_OF_FILES = 0.75  # the rest are for the store and the encoders


def max_connections() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if files == resource.RLIM_INFINITY else int(SHARE_OF_FILES * files)


class Connection(HttpToolsProtocol):
    _open: ClassVar[OrderedDict["Connection", None]] = OrderedDict()
    """The least recently used first."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(FIRST_REQUEST_SECONDS, self._check, self._progress())
        self._open[self] = None
        if len(self._open) > max_connections():
            warn_operator(
                f"Over {max_connections():,} connections are open, so idle ones are closed; "
                "to keep more, raise `ulimit -n`"
            )
            next(each for each in self._open if each._waits_for_client())._close()

    def on_response_complete(self) -> None:
        if self in self._open:
            self._open.move_to_end(self)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._open.pop(self, None)
        super().connection_lost(exc)

    def _waits_for_client(self) -> bool:
        _, is_answered, unsent_bytes = self._progress()
        return is_answered or unsent_bytes > 0

    def _progress(self) -> tuple[object, bool, int]:
        is_answered = self.cycle is None or self.cycle.response_complete
        return self.cycle, is_answered, self.transport.get_write_buffer_size()

    def _check(self, before: object) -> None:
        if self._waits_for_client() and self._progress() == before:
            self._close()
        else:
            self._timer = self.loop.call_later(KEEP_ALIVE_SECONDS, self._check, self._progress())

    def _close(self) -> None:
        self._open.pop(self, None)
        self.transport.abort()
