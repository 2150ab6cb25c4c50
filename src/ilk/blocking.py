"""Lets a caller that must stay quick decline slow work, and hand it to another thread.

The service answers inside `nonblocking()`. Code that is about to load or fit a model, or to wait
for a thread that does, first calls `may_block()`. Outside `nonblocking()` that does nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_nonblocking = ContextVar("nonblocking", default=False)


class WouldBlock(Exception):
    """The call needs slow work first. It changed nothing, so make it again where it may wait."""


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
