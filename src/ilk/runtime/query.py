"""Search and classify against one snapshot, in batches."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ilk.arrays import Floats
from ilk.classifiers.methods import Method
from ilk.errors import InputError, no_such_label, parameter
from ilk.model.predict import Answers, answer, embed_queries, explain_passages, predictions
from ilk.model.snapshot import Snapshot, fit_id
from ilk.parallel import batches
from ilk.records import Example, Metric, Neighbor, Prediction, SearchResult
from ilk.runtime.filters import NO_FILTER, Filter
from ilk.runtime.handle import Handle
from ilk.runtime.metadata_index import alive_at, matching
from ilk.runtime.subsets import only_labels, subset
from ilk.text.keys import text_key

BATCH = 4_096
MAX_ROWS_BY_NUMBER = 5_000
# A stream remembers this much of its latest texts, each with its row of probabilities.
REMEMBERED_BYTES = 64_000_000
BYTES_PER_PREDICTION = 600

Answerer = Callable[[Snapshot, Sequence[str], Method, Floats | None], Answers]


class Query:
    """`snapshot` is what the call sees: with a filter, only the examples that pass it."""

    def __init__(
        self,
        handle: Handle,
        snapshot: Snapshot,
        wanted: Filter = NO_FILTER,
        only_search: bool = False,
    ) -> None:
        self._handle, self.filter = handle, wanted
        self.snapshot = self._whole = snapshot
        if wanted.labels and (missing := wanted.labels - {*snapshot.points.labels}):
            raise no_such_label(missing)
        if wanted.where:
            self.snapshot = subset(handle, snapshot, wanted.where, fit=not only_search)
        if wanted.labels is not None:
            self.snapshot = self.snapshot.narrow(only_labels(self.snapshot.points, wanted.labels))

    def answers(
        self, texts: Iterable[str], method: Method, vectors: Floats | None
    ) -> Iterator[Answers]:
        answerer, _ = self._answerer(method)
        for batch, given in _batches(texts, vectors):
            yield answerer(self.snapshot, batch, method, given)

    def _answerer(self, method: Method) -> tuple[Answerer, str]:
        """With the id of its fit."""
        if not method.saved:
            return answer, self.snapshot.fit_id
        from ilk.runtime.saved_models import SavedModel

        if self.filter.where:
            raise InputError(
                f"the saved model {method.method} learned from all the examples, so it cannot "
                f"answer as only some would; leave out {parameter('where')}, "
                "or choose another method"
            )
        saved = SavedModel.open(self._handle, self._whole, method.method)
        return saved.answer, fit_id(self._whole.entry.fit, saved.token)

    def classify(
        self,
        texts: Iterable[str],
        method: Method,
        explain: bool = False,
        vectors: Floats | None = None,
    ) -> Iterator[Prediction]:
        """One prediction per text, in order."""
        if vectors is None:
            for results in self.classify_batches(batches(texts, BATCH), method, explain):
                # The caller may change a prediction before its text comes again.
                yield from map(Prediction.copy, results)
            return
        predict = functools.partial(self._predict, *self._answerer(method), method, explain)
        for batch, given in _batches(texts, vectors):
            yield from predict(batch, given)

    def classify_batches(
        self, given: Iterable[list[str]], method: Method, explain: bool
    ) -> Iterator[list[Prediction]]:
        """It never reads ahead. A text that comes again soon gets the same object."""
        predict = functools.partial(self._predict, *self._answerer(method), method, explain)
        known: dict[str, Prediction] = {}
        labels = len(self.snapshot.points.labels)
        each = BYTES_PER_PREDICTION * (1 + explain * method.k) + 4 * labels
        used = 0
        for texts in given:
            if used > REMEMBERED_BYTES:
                known, used = {}, 0
            new = [text for text in dict.fromkeys(texts) if text not in known]
            for batch in batches(new, BATCH):
                known.update(zip(batch, predict(batch, None), strict=True))
            used += each * len(new) + sum(map(len, new))
            yield list(map(known.__getitem__, texts))

    def classify_all(
        self, texts: list[str], method: Method, explain: bool, vectors: Floats | None
    ) -> list[Prediction]:
        """`classify` as a list. Where no text repeats, it remembers and copies nothing."""
        if vectors is not None or len(set(texts)) < len(texts):
            return list(self.classify(texts, method, explain, vectors))
        predict = functools.partial(self._predict, *self._answerer(method), method, explain)
        return [each for batch in batches(texts, BATCH) for each in predict(batch, None)]

    def _predict(
        self,
        answerer: Answerer,
        fit: str,
        method: Method,
        explain: bool,
        texts: Sequence[str],
        vectors: Floats | None,
    ) -> list[Prediction]:
        snapshot = self.snapshot
        if not explain:
            return predictions(snapshot, texts, answerer(snapshot, texts, method, vectors), fit)
        vectors = embed_queries(snapshot, texts, vectors, correct=method.trained)
        results = predictions(snapshot, texts, answerer(snapshot, texts, method, vectors), fit)
        neighbors = self._neighbors(texts, vectors, method.k, method.metric)
        by_text = [()] * len(texts) if method.saved else explain_passages(snapshot, texts, method)
        for result, near, passages in zip(results, neighbors, by_text, strict=True):
            result.neighbors, result.passages = near, passages
        return results

    def search(
        self, texts: Iterable[str], k: int, metric: Metric, vectors: Floats | None
    ) -> Iterator[SearchResult]:
        for batch, given in _batches(texts, vectors):
            found = self._neighbors(batch, embed_queries(self.snapshot, batch, given), k, metric)
            revision, fit = self.snapshot.entry.revision, self.snapshot.fit_id
            yield from (
                SearchResult(*each, revision, fit) for each in zip(batch, found, strict=True)
            )

    def embed(self, texts: Sequence[str]) -> Floats:
        """A row per text, of NaN for an empty one."""
        vectors = np.full((len(texts), self.snapshot.points.index.dimension), np.nan, np.float32)
        rows = (row for row, text in enumerate(texts) if text.strip())
        for batch in batches(filter(str.strip, texts), BATCH):
            vectors[[*itertools.islice(rows, len(batch))]] = embed_queries(
                self.snapshot, batch, None
            )
        return vectors

    def _neighbors(
        self, texts: Sequence[str], vectors: Floats, k: int, metric: Metric
    ) -> list[tuple[Neighbor, ...]]:
        """Every copy of a text is a neighbor of its own. An empty text has none."""
        points, multi_label = self.snapshot.points, self.snapshot.entry.settings.multi_label
        found = points.index.search(vectors, k, metric, points.present)
        keys = points.index.keys[found.points]
        copies = self._copies(np.unique(keys).tolist(), k)

        def neighbors(near: list[int], similarity: list[float]) -> Iterator[Neighbor]:
            for key, value in zip(near, similarity, strict=True):
                measures = (value, None) if metric == "cosine" else (None, abs(value))
                for e in copies[key]:
                    yield Neighbor(e.id or "", e.text, e.label(multi_label), e.metadata, *measures)

        rows = zip(texts, keys.tolist(), found.similarity.tolist(), strict=True)
        return [
            tuple(itertools.islice(neighbors(near, similarity), k if text.strip() else 0))
            for text, near, similarity in rows
        ]

    def _copies(self, keys: Sequence[int], most: int) -> dict[int, list[Example]]:
        rows = self._matching_rows(keys)
        with self._handle.as_of(self.snapshot.entry) as whole:
            table = whole.on_damage("skip")
            if rows is not None:
                copies: dict[int, list[Example]] = defaultdict(list)
                for example in sorted(filter(self.filter.passes, table.at(rows)), key=_by_labels):
                    copies[text_key(example.text)].append(example)
                return copies
            return {
                key: list(itertools.islice(filter(self.filter.passes, table.with_key(key)), most))
                for key in keys
            }

    def _matching_rows(self, keys: Sequence[int]) -> list[int] | None:
        """Those of a small subset, so that other tenants' copies of its texts are not read."""
        if not self.filter.where or self.snapshot.points.copies.sum() > MAX_ROWS_BY_NUMBER:
            return None
        versions = matching(self._handle, self._whole, self.filter.where)
        wanted = alive_at(versions, self._whole.entry.revision) & np.isin(versions["key"], keys)
        rows: list[int] = versions["row"][wanted].tolist()
        return rows

    def stored(self, texts: Sequence[str]) -> int:
        """How many of the texts are labelled examples."""
        return int((self.snapshot.recognize(texts) >= 0).sum())


def _by_labels(example: Example) -> tuple[str, ...]:
    return example.labels


def _batches(
    texts: Iterable[str], vectors: Floats | None
) -> Iterator[tuple[list[str], Floats | None]]:
    done = 0
    for batch in batches(texts, BATCH):
        yield batch, None if vectors is None else vectors[done : done + len(batch)]
        done += len(batch)
