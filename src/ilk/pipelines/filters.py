"""A call's filters: which examples it may see, by their metadata and their labels."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ilk.classifiers.base import Points
from ilk.classifiers.blend import projection
from ilk.errors import InputError, NotFoundError, quote
from ilk.index.keys import text_keys
from ilk.pipelines.inputs import one_each, required_name
from ilk.pipelines.tally import label_matrix
from ilk.records import Example

Where = Mapping[str, Any]


def _spellings(value: Any) -> frozenset[str]:
    """Values match as text, so `7` from a JSON file is found by "7" from a command line."""
    values = value if isinstance(value, list | tuple | AbstractSet) else [value]
    plain = (item.item() if isinstance(item, np.generic) else item for item in values)
    return frozenset(
        item.strip()
        if isinstance(item, str)
        else ""
        if item is None
        else json.dumps(item, default=str)
        for item in plain
    )


def _values(example: Example, key: str) -> frozenset[str]:
    return _spellings(example.labels if key == "label" else example.metadata.get(key))


@dataclass(frozen=True)
class Filter:
    """An example passes if it has one of the values of every key, and one of the labels."""

    where: tuple[tuple[str, frozenset[str]], ...] = ()
    labels: frozenset[str] | None = None

    @classmethod
    def of(cls, where: Where | None, labels: Iterable[Any] | None = None) -> "Filter":
        if where is None and labels is None:
            return NO_FILTER
        if not isinstance(where, Mapping | None):
            raise InputError(f"where is {quote(where)}; pass a dict, as in {{'tenant': 'acme'}}")
        wanted = tuple((str(key), _spellings(value)) for key, value in (where or {}).items())
        if labels is None:
            return cls(wanted)
        names = one_each(labels, "allowed")
        return cls(wanted, frozenset(required_name(name, "an allowed label") for name in names))

    def passes(self, example: Example) -> bool:
        if self.labels is not None and self.labels.isdisjoint(example.labels):
            return False
        return all(values & _values(example, key) for key, values in self.where)


NO_FILTER = Filter()


class MetadataIndex:
    """The examples of one snapshot by metadata value, indexed one key at a time as asked."""

    def __init__(self, examples: Sequence[Example], points: Points) -> None:
        self._examples, self._points = examples, points
        self._places = points.index.locate(text_keys(example.text for example in examples))
        self._by_key: dict[str, dict[str, list[int]]] = {}

    def _by_value(self, key: str) -> dict[str, list[int]]:
        if key not in self._by_key:
            keys = {"label"}.union(*(example.metadata for example in self._examples))
            if key not in keys:
                known = ", ".join(map(quote, sorted(keys)[:20]))
                raise NotFoundError(f"no example has the metadata {quote(key)}; there is {known}")
            found = defaultdict(list)
            for row, example in enumerate(self._examples):
                for value in _values(example, key):
                    found[value].append(row)
            self._by_key[key] = dict(found)
        return self._by_key[key]

    def points(self, wanted: Filter) -> Points:
        matches = (
            {row for value in values for row in self._by_value(key).get(value, ())}
            for key, values in wanted.where
        )
        rows = sorted(set.intersection(*matches))
        places, size = self._places[rows], len(self._points.index)
        label_sets = [self._examples[row].labels for row in rows]
        labels = tuple(sorted(set().union(*label_sets)))
        counts = label_matrix(label_sets, labels, places, size)
        copies = np.bincount(places, minlength=size)
        narrowed = replace(self._points, labels=labels, counts=counts, copies=copies)
        return narrowed.named() if self._points.is_unlabelled else narrowed


def only_labels(points: Points, allowed: AbstractSet[str], every: Sequence[str]) -> Points:
    if missing := allowed - set(every):
        raise NotFoundError(f"no example has the label {quote(min(missing))}; `info` lists them")
    labels = tuple(label for label in points.labels if label in allowed)
    counts = points.counts @ projection(points.labels, labels, {})
    # With several labels a text, the other examples still teach where these labels do not apply.
    copies = points.copies if points.multi_label else counts.sum(axis=1).astype(np.int32)
    return replace(points, labels=labels, counts=counts, copies=copies)
