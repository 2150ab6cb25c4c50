"""Merging, bounds and isolation, with work that the test holds back."""

import asyncio
import sys
import threading

import pytest

from ilk.server.batch_queue import BatchQueue
from ilk.server.replies import HttpError


def while_busy(submit, **bounds):
    """The outcomes of what `submit` queues behind a running job, and the calls that it took."""
    calls, release = [], threading.Event()

    def work(items):
        calls.append(list(items))
        return [10 // item for item in items]

    async def main():
        queue = BatchQueue(1, **{"max_items": 100, "batch_cost": 100} | bounds)
        blocker = queue.run(release.wait)
        await asyncio.sleep(0)
        try:
            futures = submit(lambda item, key="", cost=1: queue.merge(key, work, item, cost))
        finally:
            release.set()
        await blocker
        outcomes = await asyncio.gather(*futures, return_exceptions=True)
        assert await queue.run(lambda: "it recovers") == "it recovers"
        return outcomes

    return asyncio.run(main()), calls


def test_waiting_items_of_one_key_share_a_call():
    outcomes, calls = while_busy(lambda put: [put(1), put(2, "other"), put(5)])
    assert (outcomes, calls) == ([10, 5, 2], [[1, 5], [2]])


def test_a_batch_stays_within_its_cost():
    _, calls = while_busy(lambda put: [put(n, cost=40) for n in (1, 2, 3)] + [put(4, cost=500)])
    assert calls == [[1, 2], [3], [4]]


def test_a_bad_item_fails_alone():
    (first, bad, last), _ = while_busy(lambda put: [put(1), put(0), put(5)])
    assert (first, type(bad), last) == (10, ZeroDivisionError, 2)


def test_a_cancelled_request_spares_the_others():
    def submit(put):
        put(1).cancel()
        return [put(2)]

    assert while_busy(submit) == ([5], [[2]])


def test_a_job_that_ends_in_any_way_leaves_the_queue_working():
    async def main():
        queue = BatchQueue(1, 10)
        with pytest.raises(RuntimeError, match="SystemExit"):
            await asyncio.wait_for(queue.run(sys.exit), 30)
        return await queue.run(lambda: "it recovers")

    assert asyncio.run(main()) == "it recovers"


def test_a_cancelled_request_gives_up_its_place_in_the_queue():
    async def main():
        queue, release = BatchQueue(1, 2), threading.Event()
        blocker = queue.run(release.wait)
        queue.run(list).cancel()
        await asyncio.sleep(0)
        try:
            later = queue.run(lambda: "taken")
        finally:
            release.set()
        return await blocker and await later

    assert asyncio.run(main()) == "taken"


@pytest.mark.parametrize("bound", [{"max_items": 3}, {"backlog": 2}])
def test_a_full_queue_refuses(bound):
    def submit(put):
        accepted = [put(1), put(2)]
        with pytest.raises(HttpError) as refused:
            put(5)
        assert (refused.value.status, refused.value.headers) == (429, {"retry-after": "1"})
        return accepted

    assert while_busy(submit, **bound)[0] == [10, 5]


def test_an_item_never_joins_a_batch_that_has_started():
    started, release, state = threading.Event(), threading.Event(), ["old"]

    def read(items):
        seen = state[0]
        started.set()
        release.wait()
        return [seen for _ in items]

    async def main():
        queue = BatchQueue(1, 10, 100)
        early = queue.merge("key", read, None, 1)
        await asyncio.to_thread(started.wait)
        state[0] = "new"
        late = queue.merge("key", read, None, 1)
        release.set()
        return await early, await late

    assert asyncio.run(main()) == ("old", "new")
