"""The open collections, and the slow work that must come before some of their answers.

A query never loads or fits in its own queue. That work runs here, once for all the requests that
need it, and those wait without holding a thread. So no other request waits for it.
"""

import asyncio
import contextlib
import functools
import gc
import sys
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from ilk import Collection, InputError, NotFoundError, Store, StoreError
from ilk.blocking import nonblocking
from ilk.errors import quote
from ilk.server.batch_queue import BatchQueue
from ilk.server.replies import RETRY, HttpError, busy, log, log_failure, unavailable

THREADS = 8  # more than the cores, so that a short job seldom waits for long ones to end
REFRESH_SECONDS = 2
RETRY_SECONDS = 10  # after a failed load, unless a request or a probe asks sooner
PROBE_SECONDS = 0.5  # within a probe's usual timeout, and enough to read a new fit


class Loader:
    """Use it from the event loop, except for `names`."""

    def __init__(self, store: Store, max_waiting: int) -> None:
        self._store, self._max_waiting = store, max_waiting
        self._had_store = False
        self._checks = BatchQueue(2, sys.maxsize)  # for quick jobs
        self._loads, self._fits = BatchQueue(THREADS, sys.maxsize), BatchQueue(THREADS, max_waiting)
        self._collections: dict[str, Collection] = {}
        self._failed_at: dict[str, float] = {}
        self._running: dict[Hashable, asyncio.Task[Any]] = {}
        self._waiting = Counter[Hashable]()

    async def collection(self, name: str) -> Collection:
        """The collection, which may not be loaded yet."""
        found = self._collections.get(name)
        return await self._checks.run(lambda: self._open(name)) if found is None else found

    async def load(self, name: str) -> None:
        """Wait until the collection is up to date, and all of its encoder is in memory."""
        await self._share(name, lambda: self._load(name))

    async def fit(self, key: tuple[Hashable, ...], query: Callable[[], object]) -> None:
        """Fit what `query` needs by running it, unless one with this key is running already."""

        async def run() -> None:
            with contextlib.suppress(InputError):  # each request finds its own fault
                await self._fits.run(query)

        await self._share(key, run)

    def run(self, job: Callable[[], bytes]) -> asyncio.Future[bytes]:
        """Run `job` in a thread in which it may load and fit."""
        return self._fits.run(job)

    async def check_ready(self) -> None:
        """Refuses unless every collection that the store holds now is loaded."""
        if not (loads := await self._share((), lambda: self._refresh(retry_after=0))):
            return
        done, pending = await asyncio.wait(loads, timeout=PROBE_SECONDS)
        for error in (task.exception() for task in done):
            if error and not isinstance(error, NotFoundError):
                raise error
        if pending:
            raise HttpError(503, "the collections are loading; try again in a second", RETRY)

    async def follow_store(self) -> None:
        """Until cancelled, load whatever other processes build, refit, repair or replace."""
        with contextlib.suppress(Exception):  # the loop below logs it
            await asyncio.gather(*await self._refresh(), return_exceptions=True)
        gc.freeze()  # or each full garbage collection would scan every library while requests wait
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                await self._refresh()
            except Exception as error:
                log_failure(error, "Cannot read the store")

    def names(self) -> list[str]:
        """The store's collections. It frees the memory of those that were dropped."""
        if error := self.lost_store():
            raise error
        names = self._store.names()
        for name in self._collections.copy().keys() - names:
            self._collections.pop(name, None)
            self._failed_at.pop(name, None)
            with contextlib.suppress(NotFoundError):
                self._store[name]  # the store forgets one that it does not find
        return names

    def lost_store(self) -> StoreError | None:
        """The error for a store that has vanished. One that was never built is no error."""
        if self._store.exists():
            self._had_store = True
        elif self._had_store:
            return StoreError(f"the store {self._store.path} is gone; put it back, or restore it")
        return None

    async def close(self) -> None:
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for queue in (self._checks, self._loads, self._fits):
            queue.close()

    def _open(self, name: str) -> Collection:
        try:
            collection = self._store[name]
        except NotFoundError:
            problem = f"there is no collection {quote(name)}"
            raise NotFoundError(f"{problem}; /v1/collections lists them") from None
        return self._collections.setdefault(collection.name, collection)

    async def _refresh(self, retry_after: float = RETRY_SECONDS) -> list[asyncio.Task[None]]:
        """Start loading the collections that need it."""

        def find_stale() -> list[str]:
            failed, due = self._failed_at.copy(), time.monotonic() - retry_after
            return [
                name
                for name in self.names()
                if (failed[name] <= due if name in failed else not self._is_loaded(name))
            ]

        stale = await self._checks.run(find_stale)
        return [self._start(name, functools.partial(self._load, name)) for name in stale]

    def _is_loaded(self, name: str) -> bool:
        try:
            with nonblocking():
                self._open(name).load()
        except Exception:  # WouldBlock, or a failure that loading will report
            return False
        return True

    async def _load(self, name: str) -> None:
        """A collection that cannot be loaded fails its own requests, and no others."""
        try:
            if not await self._checks.run(lambda: self._is_loaded(name)):
                await self._loads.run(lambda: self._open(name).load())
        except NotFoundError:
            raise
        except Exception as error:
            self._failed_at[name] = time.monotonic()
            log_failure(error, f"Cannot load the collection {quote(name)}")
            raise unavailable(error) from None
        if self._failed_at.pop(name, None):
            log.warning("The collection %s is loaded again", quote(name))

    def _start(
        self, key: Hashable, job: Callable[[], Coroutine[Any, Any, Any]]
    ) -> asyncio.Task[Any]:
        def forget(task: asyncio.Task[Any]) -> None:
            del self._running[key]
            if not task.cancelled():
                task.exception()  # or asyncio logs it when nobody waits any more

        if key not in self._running:
            self._running[key] = asyncio.create_task(job())
            self._running[key].add_done_callback(forget)
        return self._running[key]

    async def _share(self, key: Hashable, job: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """The job outlives its callers, or a client that gives up early would never be answered."""
        if self._waiting[key] >= self._max_waiting:
            raise busy()
        self._waiting[key] += 1
        try:
            return await asyncio.shield(self._start(key, job))
        finally:
            self._waiting -= Counter([key])
