"""What a filtered call sees of a collection."""

from collections import defaultdict
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace

import numpy as np

from ilk.classifiers.base import Points
from ilk.classifiers.blend import projection
from ilk.errors import NotFoundError, quote
from ilk.index.cache import Embeddings
from ilk.index.examples import Sample
from ilk.index.keys import text_keys
from ilk.pipelines.filters import Conditions, values_of
from ilk.pipelines.fitting import fit_model
from ilk.pipelines.snapshot import Snapshot
from ilk.records import Example

REMEMBERED_FITS = 16


class Subsets:
    """One snapshot's examples by metadata value, indexed one key at a time as asked."""

    def __init__(self, snapshot: Snapshot, examples: Sequence[Example]) -> None:
        # Not the snapshot itself, which holds this object: a cycle would delay freeing both.
        self._entry, self._encoder, self._points = snapshot.entry, snapshot.encoder, snapshot.points
        self._examples = examples
        self._places = self._points.index.locate(text_keys(example.text for example in examples))
        self._by_key: dict[str, dict[str, list[int]]] = {}
        self._fits: dict[Conditions, Snapshot] = {}

    def _by_value(self, key: str) -> dict[str, list[int]]:
        if key not in self._by_key:
            keys = {"label"}.union(*(example.metadata for example in self._examples))
            if key not in keys:
                known = ", ".join(map(quote, sorted(keys)[:20]))
                raise NotFoundError(f"no example has the metadata {quote(key)}; there is {known}")
            found = defaultdict(list)
            for row, example in enumerate(self._examples):
                for value in values_of(example, key):
                    found[value].append(row)
            self._by_key[key] = dict(found)
        return self._by_key[key]

    def _rows(self, where: Conditions) -> list[int]:
        matches = (
            {row for value in values for row in self._by_value(key).get(value, ())}
            for key, values in where
        )
        return sorted(set.intersection(*matches))

    def searchable(self, where: Conditions) -> Points:
        """The matching points, with no labels: enough to find neighbors."""
        copies = np.bincount(self._places[self._rows(where)], minlength=len(self._points.index))
        return replace(self._points, labels=(), counts=self._points.counts[:, :0], copies=copies)

    def fitted(self, where: Conditions) -> Snapshot | None:
        """The matching examples as a collection of their own; None if they teach no label.

        The whole collection's models would leak the other examples' labels into the answers, and
        its threshold would reject far too much where examples are this much sparser.
        """
        if found := self._fits.get(where):
            return found
        rows = self._rows(where)
        examples = [self._examples[row] for row in rows]
        if not any(example.labels or self._points.is_unlabelled for example in examples):
            return None
        index = self._points.index
        keys, first = np.unique(index.keys[self._places[rows]], return_index=True)
        embeddings = Embeddings(keys, index.vectors(self._places[rows][first]))
        model = fit_model(examples, Sample(), embeddings, self._encoder, self._entry.settings)
        found = Snapshot(self._entry, self._encoder, model)
        self._fits = dict([*self._fits.items(), (where, found)][-REMEMBERED_FITS:])
        return found


def only_labels(points: Points, allowed: AbstractSet[str]) -> Points:
    labels = tuple(label for label in points.labels if label in allowed)
    counts = points.counts @ projection(points.labels, labels, {})
    # With several labels a text, the other examples still teach where these labels do not apply.
    copies = points.copies if points.multi_label else counts.sum(axis=1).astype(np.int32)
    return replace(points, labels=labels, counts=counts, copies=copies)
