"""Bounded queues in front of threads. Requests that wait together are answered together.

A call into a collection has a fixed cost equal to that of many texts. No request waits for others:
batches form only while every thread is busy. A batch is closed before it starts, so it sees every
edit that was acknowledged before any of its requests arrived. Work that nobody waits for any
more leaves the queue, or stops at its next step.
"""

import asyncio
import functools
import math
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ilk.blocking import Cancelled, WouldBlock, cancellable
from ilk.server.replies import busy

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[Sequence[Item]], Sequence[Result]]
"""One result for each item, whichever items share the call."""


@dataclass(slots=True, eq=False)
class _Batch:
    key: Hashable
    work: Work[Any, Any]
    cost: float = 0
    items: dict[asyncio.Future[Any], Any] = field(default_factory=dict)
    started: bool = False

    def is_abandoned(self) -> bool:
        return all(future.cancelled() for future in self.items)


class BatchQueue:
    """It holds `max_items` items at most, and takes none while a `backlog` of cost waits.

    Costs estimate work, in any one unit. Use it from the event loop only.
    """

    def __init__(
        self, threads: int, max_items: int, batch_cost: float = 0, backlog: float = math.inf
    ) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._idle = threads
        self._max_items = max_items
        self._batch_cost = batch_cost
        self._backlog = backlog
        self._queue: deque[_Batch] = deque()
        self._open: dict[Hashable, _Batch] = {}
        self._items, self._cost = 0, 0.0

    def merge(
        self, key: Hashable, work: Work[Item, Result], item: Item, cost: float
    ) -> asyncio.Future[Result]:
        """`work` on `item`, in one call with the items that wait under the same key."""
        if self._items >= self._max_items or self._cost >= self._backlog:
            raise busy()
        loop = asyncio.get_running_loop()
        batch = self._open.get(key)
        if batch is None or batch.cost + cost > self._batch_cost:
            batch = self._open[key] = _Batch(key, work)
            self._queue.append(batch)
            if self._idle:
                loop.call_soon(self._start, loop)  # after the other requests that are already here
        future: asyncio.Future[Result] = loop.create_future()
        future.add_done_callback(functools.partial(self._withdraw, batch, cost))
        batch.items[future] = item
        batch.cost += cost
        self._items += 1
        self._cost += cost
        return future

    def run(self, job: Callable[[], Result], cost: float = 0) -> asyncio.Future[Result]:
        """`job` on its own."""
        return self.merge(job, lambda _: [job()], None, cost)

    def close(self) -> None:
        """Drop what waits, and let what runs finish."""
        self._queue.clear()
        self._pool.shutdown()

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._idle and self._queue:
            batch = self._queue.popleft()
            if self._open.get(batch.key) is batch:
                del self._open[batch.key]
            if batch.items:
                batch.started = True
                self._idle -= 1
                self._cost -= batch.cost
                self._pool.submit(self._work, loop, batch)

    def _withdraw(self, batch: _Batch, cost: float, future: asyncio.Future[Any]) -> None:
        """A future that is done before its batch has started was cancelled."""
        if not batch.started:
            del batch.items[future]
            batch.cost -= cost
            self._items -= 1
            self._cost -= cost

    def _work(self, loop: asyncio.AbstractEventLoop, batch: _Batch) -> None:
        with cancellable(batch.is_abandoned):
            outcomes = _outcomes(batch.work, list(batch.items.values()))
        loop.call_soon_threadsafe(self._finish, loop, batch, outcomes)

    def _finish(
        self, loop: asyncio.AbstractEventLoop, batch: _Batch, outcomes: Sequence[Any]
    ) -> None:
        self._idle += 1
        self._items -= len(batch.items)
        self._start(loop)
        for future, outcome in zip(batch.items, outcomes, strict=True):
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)


def _outcomes(work: Work[Any, Any], items: Sequence[Any]) -> Sequence[Any]:
    """Each item's result or error. After a failure each is tried alone, so the others pass."""
    try:
        return work(items)
    except (Cancelled, WouldBlock) as error:
        return [error] * len(items)
    except Exception as error:
        if len(items) == 1:
            return [error]
    except BaseException as error:  # such as a panic in a Rust library; it must not end the loop
        failure = RuntimeError(type(error).__name__).with_traceback(error.__traceback__)
        return [failure] * len(items)
    return [_outcomes(work, [item])[0] for item in items]
