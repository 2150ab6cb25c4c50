"""What a filtered call sees of a collection."""

from array import array
from collections import defaultdict
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from ilk.arrays import Ints
from ilk.classifiers.base import Points
from ilk.classifiers.blend import projection
from ilk.errors import NotFoundError, quote
from ilk.index.cache import Embeddings
from ilk.index.examples import ExampleTable, Sample
from ilk.parallel import ProcessLock
from ilk.pipelines.filters import Conditions, values_of
from ilk.pipelines.fitting import fit_model
from ilk.pipelines.handle import Handle
from ilk.pipelines.snapshot import Snapshot

REMEMBERED = 16

Key = TypeVar("Key")


@dataclass
class _Column:
    """Every version of every example up to `revision`, by its values for one metadata key."""

    revision: int = 0
    keys: set[str] = field(default_factory=lambda: {"label"})
    """All the metadata keys that were met."""
    versions: dict[str, "array[int]"] = field(
        default_factory=lambda: defaultdict(lambda: array("q"))
    )
    """End to end: a version's row, its text's key, and the revision of its birth."""


class Subsets:
    """It lasts as long as a fit, so an edit costs it only that edit's rows."""

    def __init__(self) -> None:
        self._columns: dict[str, _Column] = {}
        self._fits: dict[bytes, Snapshot] = {}
        self._lock = ProcessLock()

    def seen(self, handle: Handle, snapshot: Snapshot, where: Conditions, fit: bool) -> Snapshot:
        """The examples that match; with `fit`, as a collection of their own if they have labels."""
        known: dict[tuple[Conditions, bool], Snapshot] = snapshot.memo.get("subsets", {})
        if found := known.get((where, fit)):
            return found
        with self._lock, handle.as_of(snapshot.entry) as table:
            rows, keys = self._matching(table, snapshot.entry.revision, where)
        found = self._fitted(handle, snapshot, rows, keys) if fit else None
        if found is None:
            points = snapshot.points
            copies = np.bincount(points.index.locate(keys), minlength=len(points.index))
            found = snapshot.narrow(
                replace(points, labels=(), counts=points.counts[:, :0], copies=copies)
            )
        snapshot.memo["subsets"] = _with(known, (where, fit), found)
        return found

    def _matching(self, table: ExampleTable, revision: int, where: Conditions) -> tuple[Ints, Ints]:
        """The rows, in order, and their texts' keys."""
        matches = []
        for key, values in where:
            versions = self._column(table, revision, key).versions
            parts = [np.array(versions.get(value, ()), np.int64) for value in values]
            matches.append(np.concatenate([np.arange(0), *parts]).reshape(-1, 3))
        found = matches[0][np.unique(matches[0][:, 0], return_index=True)[1]]
        for other in matches[1:]:
            found = found[np.isin(found[:, 0], other[:, 0])]
        found = found[(found[:, 2] <= revision) & ~np.isin(found[:, 0], table.dead_rows())]
        return found[:, 0], found[:, 1]

    def _column(self, table: ExampleTable, revision: int, key: str) -> _Column:
        column = self._columns.pop(key, None) or _Column()  # if interrupted, it starts again
        for numbers, example in table.outlines(column.revision, with_metadata=key != "label"):
            column.keys.update(example.metadata)
            for value in values_of(example, key):
                column.versions[value].extend(numbers)
        if key not in column.keys:
            known = ", ".join(map(quote, sorted(column.keys)[:20]))
            raise NotFoundError(f"no example has the metadata {quote(key)}; there is {known}")
        column.revision, self._columns[key] = max(revision, column.revision), column
        return column

    def _fitted(
        self, handle: Handle, snapshot: Snapshot, rows: Ints, keys: Ints
    ) -> Snapshot | None:
        """None if the examples teach no label.

        The whole collection's models would leak the other examples' labels into the answers, and
        its threshold would reject far too much where examples are this much sparser.
        """
        entry, encoder, points = snapshot.entry, snapshot.encoder, snapshot.points
        if found := self._fits.get(rows.tobytes()):
            return replace(found, entry=entry)
        with handle.as_of(entry) as table:
            examples = table.at(rows.tolist())
        if not any(example.labels or points.is_unlabelled for example in examples):
            return None
        keys = np.unique(keys)
        embeddings = Embeddings(keys, points.index.vectors(points.index.locate(keys)))
        model = fit_model(examples, Sample(), embeddings, encoder, entry.settings)
        self._fits = _with(self._fits, rows.tobytes(), found := Snapshot(entry, encoder, model))
        return found


def _with(latest: dict[Key, Snapshot], key: Key, value: Snapshot) -> dict[Key, Snapshot]:
    return dict([*latest.items(), (key, value)][-REMEMBERED:])


def only_labels(points: Points, allowed: AbstractSet[str]) -> Points:
    labels = tuple(label for label in points.labels if label in allowed)
    counts = points.counts @ projection(points.labels, labels, {})
    # With several labels a text, the other examples still teach where these labels do not apply.
    copies = points.copies if points.multi_label else counts.sum(axis=1).astype(np.int32)
    return replace(points, labels=labels, counts=counts, copies=copies)
