"""One worker's state: the open collections, and a lane for each kind of work.

Each lane has its own threads and its own bound, so slow work never stands in front of quick work.
"""

import asyncio
import contextlib
import gc
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

from ilk import Collection, Edit, IlkError, IlkWarning, InputError, NotFoundError, Store
from ilk.errors import quote
from ilk.parallel import cores, serial_blas
from ilk.server.guard import Keys
from ilk.server.lanes import Lane
from ilk.server.metrics import Metrics
from ilk.server.refitting import Refitter
from ilk.server.replies import Refusal, encode, log, log_failure
from ilk.server.settings import Settings

Result = TypeVar("Result")

# Work is weighed in characters for the encoder, of which a core takes some 30,000 a second.
TEXT_WEIGHT = 40  # of a text, beside its characters
BATCH_WEIGHT = 32_000  # past some 300 short texts, merging saves little and makes everyone wait
BACKLOG_PER_CORE = 250_000
MOST_REVIEWS = 4

_caught = threading.local()


class Service:
    def __init__(self, settings: Settings) -> None:
        self.store, self.limits = Store(settings.store), settings.limits
        self.keys, self.metrics = Keys(settings), Metrics(settings.workers)
        self.ready = False
        threads, most = max(2, cores()), self.limits.queue
        self.quick = Lane(cores(), most, BATCH_WEIGHT, BACKLOG_PER_CORE * cores())
        self.slow = Lane(threads, most, BATCH_WEIGHT, BACKLOG_PER_CORE * cores())
        self.lookups = Lane(threads, most)
        self.edits = Lane(1, most, backlog=BACKLOG_PER_CORE * cores())
        self.reviews = Lane(1, min(most, MOST_REVIEWS))
        self._refitter = Refitter(self.store.path)
        self._collections: dict[str, Collection] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with serial_blas(), warnings.catch_warnings():
            warnings.simplefilter("always", IlkWarning)
            warnings.showwarning = _catch_warning
            tasks = [asyncio.create_task(job) for job in (self._warm_up(), self._refitter.run())]
            yield
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            for lane in (self.quick, self.slow, self.lookups, self.edits, self.reviews):
                lane.close()

    async def collection(self, name: str) -> Collection:
        """Loaded and warm, so that its first call does not hold up a quick lane."""
        found = self._collections.get(name)
        return await self.lookups.run(lambda: self._open(name)) if found is None else found

    async def look_up(self, name: str, job: Callable[[Collection], Any]) -> bytes:
        collection = await self.collection(name)
        return await self.lookups.run(lambda: encode(job(collection)))

    def each(self, job: Callable[[Collection], Result]) -> dict[str, Result]:
        """`job` on every collection of the store, but one that is dropped meanwhile."""
        results = {}
        for name in self._names():
            with contextlib.suppress(NotFoundError):
                results[name] = job(self.store[name])
        return results

    async def edit(
        self, name: str, change: Callable[..., Edit], dry_run: bool = False, weight: int = 0
    ) -> bytes:
        """`change(collection, **options)`. It is on disk before the answer leaves."""
        collection = await self.collection(name)

        def job() -> tuple[bool, bytes]:
            _caught.warnings = said = list[str]()
            done = change(collection, dry_run=dry_run, refit=False)
            shown = done.to_dict(collection.multi_label, dry_run)
            del shown["difference"][self.limits.texts :]
            return done.refit_due and not dry_run, encode(shown | {"warnings": said})

        refit_due, answer = await self.edits.run(job, weight)
        if refit_due:
            self._refitter.ask(collection.name)
        return answer

    def weigh(self, texts: Sequence[str], allowance: int = 1) -> int:
        """The work in a request's texts. It refuses those past the limits."""
        most, longest = allowance * self.limits.texts, self.limits.text_characters
        if len(texts) > most:
            problem = f"{len(texts):,} texts are over the limit of {most:,} a request"
            raise Refusal(413, f"{problem}; send fewer, or raise --max-texts")
        sizes = list(map(len, texts))
        if (size := max(sizes, default=0)) > longest:
            problem = f"text {sizes.index(size)} has {size:,} characters, over {longest:,}"
            raise Refusal(413, f"{problem}; split it, or raise --max-characters")
        return sum(sizes) + TEXT_WEIGHT * len(sizes)

    def _names(self) -> list[str]:
        """The store's collections. The memory of those that were dropped is let go."""
        names = self.store.names()
        for name in self._collections.copy().keys() - names:
            self._collections.pop(name, None)
            with contextlib.suppress(NotFoundError):
                self.store[name]  # the store forgets one that it does not find
        return names

    def _open(self, name: str) -> Collection:
        try:
            collection = self.store[name]
        except NotFoundError:
            problem = f"there is no collection {quote(name)}"
            raise Refusal(404, f"{problem}; /v1/collections lists them") from None
        if collection.name not in self._collections:
            self._names()
            with contextlib.suppress(InputError):  # one with its own vectors has no encoder
                for fast_lane in (False, True):
                    collection.classify(["a text to warm up on"], fast_lane=fast_lane)
        return self._collections.setdefault(collection.name, collection)

    async def _warm_up(self) -> None:
        """A collection that cannot be opened fails its own requests, and no others."""
        for name in await self.lookups.run(self.store.names):
            try:
                await self.collection(name)
            except (IlkError, Refusal) as error:
                log.warning("Cannot open the collection %s: %s", quote(name), error)
            except Exception as error:
                log_failure(error)
        gc.freeze()  # or each full collection would go through every library, while requests wait
        self.ready = True


def _catch_warning(message: Warning | str, category: type[Warning], *_: Any, **more: Any) -> None:
    """A warning may quote a text, so it goes to the edit that caused it and never to the log."""
    if category is IlkWarning:
        getattr(_caught, "warnings", []).append(str(message))
