"""Lets a caller decline slow work before it starts, or stop it once nobody wants the result.

The service answers inside `nonblocking()`. Code that is about to load or fit a model, or to wait
for a thread that does, first calls `may_block()`. Outside `nonblocking()` that does nothing.
Likewise long work calls `check_cancelled()` between its steps, for a caller in `cancellable()`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_nonblocking = ContextVar("nonblocking", default=False)
_is_cancelled = ContextVar[Callable[[], bool] | None]("is_cancelled", default=None)


class WouldBlock(Exception):
    """The call needs slow work first. It changed nothing, so make it again where it may wait."""


class Cancelled(BaseException):
    """Nobody waits for the result. Like Ctrl-C, it passes the handlers of ordinary errors."""


@contextmanager
def nonblocking() -> Iterator[None]:
    token = _nonblocking.set(True)
    try:
        yield
    finally:
        _nonblocking.reset(token)


def may_block() -> None:
    if _nonblocking.get():
        raise WouldBlock


@contextmanager
def cancellable(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    token = _is_cancelled.set(is_cancelled)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


def check_cancelled() -> None:
    if (is_cancelled := _is_cancelled.get()) and is_cancelled():
        raise Cancelled
