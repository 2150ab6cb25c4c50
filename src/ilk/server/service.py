"""One worker's state: a queue for each kind of work, and for each size of query.

Each queue has its own threads and its own bound, so quick work never waits behind slow work.
"""

import asyncio
import bisect
import contextlib
import functools
import string
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from typing import Any, TypeVar

from ilk import Collection, Edit, IlkWarning, NotFoundError, Store
from ilk.blocking import WouldBlock, nonblocking
from ilk.errors import spelling_parameters
from ilk.parallel import cores, serial_blas
from ilk.server.batch_queue import BatchQueue, Item, Work
from ilk.server.guard import Keys
from ilk.server.loader import Loader
from ilk.server.metrics import Metrics
from ilk.server.refitter import Refitter
from ilk.server.replies import HttpError, as_field, encode, encode_within, without_path
from ilk.server.settings import Settings

Result = TypeVar("Result")

# The unit of cost is one token for the encoder. A core encodes about 7,000 a second.
TEXT_COST = 10  # of each text, in addition to its tokens
BATCH_COST = 8_000  # past some 300 short texts, merging saves little and makes everyone wait
# The highest cost that each query queue takes, except the last. The first is about 20 short texts.
QUERY_COSTS = (500, BATCH_COST, 64_000)
BACKLOG_PER_CORE = 60_000
MAX_ANALYSES = 4
# English words take about a token for four bytes. Any other character may be a token of its own.
PROSE_PER_TOKEN = 4
PROSE_AND_UTF8_TAILS = f"{string.ascii_letters} ".encode() + bytes(range(0x80, 0xC0))

_caught = threading.local()


class Service:
    def __init__(self, settings: Settings) -> None:
        self.store, self.limits = Store(settings.store), settings.limits
        self.keys, self.metrics = Keys(settings), Metrics(settings.workers)
        threads = max(2, cores())
        max_items = self.limits.queue
        backlog = BACKLOG_PER_CORE * cores()
        self._queries = [
            BatchQueue(n, max_items, BATCH_COST, backlog) for n in (cores(), threads, 2, 1)
        ]
        self._edits = BatchQueue(1, max_items, backlog=backlog)
        self._analyses = BatchQueue(1, min(max_items, MAX_ANALYSES))
        self.lookups = BatchQueue(threads, max_items)
        self.loader = Loader(self.store, max_items)
        self._refitter = Refitter(self.store.path)
        self.encode = functools.partial(encode_within, self.limits.reply_bytes)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with serial_blas(), warnings.catch_warnings(), spelling_parameters(as_field):
            warnings.simplefilter("always", IlkWarning)
            warnings.showwarning = _catch_warning
            jobs = self.loader.follow_store(), self._refitter.run()
            tasks = [asyncio.create_task(job) for job in jobs]
            yield
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self.loader.close()
            for queue in (*self._queries, self.lookups, self._edits, self._analyses):
                queue.close()

    async def query(
        self,
        name: str,
        options: Hashable,
        work: Work[Item, bytes],
        item: Item,
        cost: int,
        warm_up: Callable[[], object],
    ) -> bytes:
        """Run `work` on `item`, in the queue for its cost.

        If a model must be fitted first, the loader does that by calling `warm_up`, a small query.
        """
        queue, key = self._queries[bisect.bisect_left(QUERY_COSTS, cost)], (name, options)

        def work_without_blocking(items: Sequence[Item]) -> Sequence[bytes]:
            with nonblocking():
                return work(items)

        try:
            return await queue.merge(key, work_without_blocking, item, cost)
        except WouldBlock:
            await self.loader.load(name)
            await self.loader.fit(key, warm_up)
        with contextlib.suppress(WouldBlock):  # an edit or a refit may have come between
            return await queue.merge(key, work_without_blocking, item, cost)
        return await self.loader.run(lambda: work([item])[0])

    async def look_up(self, name: str, job: Callable[[Collection], Any]) -> bytes:
        collection = await self.loader.collection(name)

        def work() -> bytes:
            return self.encode(job(collection))

        with contextlib.suppress(WouldBlock):
            return await self.lookups.run(nonblocking()(work))
        await self.loader.load(collection.name)
        return await self.loader.run(work)

    async def analyze(self, name: str, job: Callable[[Collection], Any]) -> bytes:
        collection = await self._loaded(name)
        return await self._analyses.run(lambda: self.encode(job(collection)))

    def each(self, job: Callable[[Collection], Result]) -> dict[str, Result]:
        """`job` on every collection of the store, except one that is dropped meanwhile."""
        results = {}
        for name in self.loader.names():
            with contextlib.suppress(NotFoundError):
                results[name] = job(self.store[name])
        return results

    async def edit(
        self, name: str, change: Callable[..., Edit], dry_run: bool = False, cost: int = 0
    ) -> bytes:
        """`change(collection, **options)`. It is on disk before the answer leaves."""
        self.keys.check_may_edit()

        def job(collection: Collection) -> tuple[bool, bytes]:
            _caught.warnings = caught = list[str]()
            done = change(collection, dry_run=dry_run, refit=False)
            shown = done.to_dict(collection.multi_label, dry_run)
            shown["warnings"] = [without_path(warning, self.store.path) for warning in caught]
            return done.refit_due and not dry_run, self._encode_edit(shown)

        async def run() -> bytes:
            collection = await self._loaded(name)
            refit_due, answer = await self._edits.run(lambda: job(collection), cost)
            if refit_due:
                self._refitter.ask(collection.name)
            return answer

        # Whether an edit is made must not depend on when its client disconnects.
        return await (run() if dry_run else asyncio.shield(run()))

    async def write(self, name: str, change: Callable[[Collection], None]) -> None:
        """A change that is no edit, in its turn among the edits."""
        self.keys.check_may_edit()
        collection = await self.loader.collection(name)
        await asyncio.shield(self._edits.run(lambda: change(collection)))

    def check_texts(
        self, texts: Sequence[str], texts_factor: int = 1, tokens_factor: int = 1
    ) -> int:
        """Refuse texts that are past the limits, and return their cost. `*_factor` raises one."""
        max_texts, longest = texts_factor * self.limits.texts, self.limits.text_characters
        if len(texts) > max_texts:
            problem = f"{len(texts):,} texts are over the limit of {max_texts:,} a request"
            raise HttpError(413, f"{problem}; send fewer, or raise --max-texts")
        sizes = list(map(len, texts))
        if (size := max(sizes, default=0)) > longest:
            problem = f"text {sizes.index(size)} has {size:,} characters, over {longest:,}"
            raise HttpError(413, f"{problem}; split it, or raise --max-characters")
        others = len("".join(texts).encode().translate(None, PROSE_AND_UTF8_TAILS))
        tokens = others + (sum(sizes) - others) // PROSE_PER_TOKEN
        if tokens > (max_tokens := tokens_factor * self.limits.tokens):
            problem = f"the texts have about {tokens:,} tokens, over {max_tokens:,} a request"
            raise HttpError(413, f"{problem}; send fewer, or raise --max-tokens")
        return tokens + TEXT_COST * len(sizes)

    async def _loaded(self, name: str) -> Collection:
        collection = await self.loader.collection(name)
        await self.loader.load(collection.name)
        return collection

    def _encode_edit(self, shown: dict[str, Any]) -> bytes:
        """The edit is already made, so a reply that is too large is shortened, not refused."""
        count = self.limits.texts
        while True:
            cut = {key: shown[key][:count] for key in ("difference", "reverted", "conflicts")}
            if not count:
                return encode(shown | cut)
            with contextlib.suppress(HttpError):
                return self.encode(shown | cut)
            count //= 2


def _catch_warning(message: Warning | str, category: type[Warning], *_: Any, **more: Any) -> None:
    """A warning may quote a text, so it goes to the edit that caused it and never to the log."""
    if category is IlkWarning:
        getattr(_caught, "warnings", []).append(str(message))
