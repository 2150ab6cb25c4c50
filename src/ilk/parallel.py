"""One single-threaded task per core.

The encoder, FAISS and BLAS each have a thread pool of their own. Left on, the pools spin against
each other, make results depend on the core count, and hang after `fork`. ilk turns them off and
spreads whole tasks over short-lived Python threads instead; all three release the GIL.
"""

import contextvars
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import numpy  # noqa: F401 (its BLAS must be loaded before the search for it below)
from threadpoolctl import ThreadpoolController

from ilk.blocking import check_cancelled
from ilk.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

CHARACTERS_PER_TEXT = 200  # what a batch allows on average
MAX_BATCH_CHARACTERS = 300_000  # tokenizing a batch keeps other threads from the GIL, some 7 ms
CGROUPS, OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

_worker = threading.local()


class ProcessLock:
    """A lock that a forked child finds free, whichever thread held it in the parent."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *error: object) -> None:
        self._locks[os.getpid()].release()


def cores() -> int:
    """`ILK_THREADS`, else the cores that this process may use, within any CPU quota."""
    if wanted := os.environ.get("ILK_THREADS"):
        if not wanted.isdecimal() or int(wanted) < 1:
            raise InputError(f"ILK_THREADS is {wanted!r}; set it to a whole number from 1 up")
        return int(wanted)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *_cpu_quotas()])


@functools.cache
def _cpu_quotas() -> list[int]:
    """In cores, of this process's cgroup and those above it: a container's, a systemd unit's.

    `joblib.cpu_count` reads only the former, and its import would slow every start.
    """
    limits = [[CGROUPS / "cpu/cpu.cfs_quota_us", CGROUPS / "cpu/cpu.cfs_period_us"]]  # version 1
    with suppress(OSError):
        own = Path(OWN_CGROUP.read_text().partition("0::/")[2].strip())
        limits += [[CGROUPS / group / "cpu.max"] for group in (own, *own.parents)]
    quotas = []
    for files in limits:
        with suppress(OSError, ValueError):  # with no quota, the file is missing or says "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            quotas.append(math.ceil(quota / period))
    return [quota for quota in quotas if quota > 0]


class _SerialBlas:
    """BLAS thread limits are process-wide, so overlapping users share one limit."""

    def __init__(self) -> None:
        self._lock = ProcessLock()
        self._users = 0
        self._limit = ExitStack()
        self._pools = ThreadpoolController().select(user_api="blas")

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(self._pools.limit(limits=1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.close()


serial_blas = _SerialBlas()


def map_threads(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`task` over `items`, in order, on all cores. Inside another such task it runs serially.

    The tasks share the caller's `nonblocking()` and `cancellable()`.
    """

    def run(item: Item) -> Result:
        check_cancelled()
        return task(item)

    if len(items) < 2 or getattr(_worker, "busy", False):
        return [run(item) for item in items]
    workers, context = min(cores(), len(items)), contextvars.copy_context()
    with (
        serial_blas(),
        ThreadPoolExecutor(workers, initializer=setattr, initargs=(_worker, "busy", True)) as pool,
    ):
        return list(pool.map(lambda item: context.copy().run(run, item), items))


@contextmanager
def serially() -> Iterator[None]:
    """For a thread that is one of many already: `map_threads` starts no others."""
    before, _worker.busy = getattr(_worker, "busy", False), True
    try:
        with serial_blas():
            yield
    finally:
        _worker.busy = before


def slices(count: int, largest: int, fewest: int = 64) -> list[slice]:
    """`range(count)` in even slices of at most `largest`, as many as keeps every core busy.

    Up to `fewest` items are not worth a thread, and stay together.
    """
    parts = -(-count // largest)
    if count > min(fewest, largest):
        parts += -parts % cores()
    size = max(1, -(-count // max(parts, 1)))
    return [slice(start, start + size) for start in range(0, count, size)]


def batches(texts: Iterable[str], size: int) -> Iterator[list[str]]:
    """At most `size` texts at a time, and fewer when they are long, so that memory stays flat."""
    characters = min(size * CHARACTERS_PER_TEXT, MAX_BATCH_CHARACTERS)
    if isinstance(texts, list) and 0 < len(texts) <= size and sum(map(len, texts)) <= characters:
        yield texts
        return
    batch: list[str] = []
    room = characters
    for text in texts:
        batch.append(text)
        room -= len(text)
        if len(batch) == size or room <= 0:
            yield batch
            batch, room = [], characters
    if batch:
        yield batch
