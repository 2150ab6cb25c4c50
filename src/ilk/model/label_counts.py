"""Examples to points: one row per distinct text, sorted by key, so that row order cannot matter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Ints, Sparse
from ilk.records import Example
from ilk.text.keys import text_keys


@dataclass(frozen=True)
class LabelCounts:
    keys: Ints
    labels: tuple[str, ...]
    counts: Sparse
    """(texts, labels): how many examples give the text each label."""
    copies: Ints
    """Examples per text, labelled or not."""


def label_matrix(
    label_sets: Sequence[Iterable[str]], labels: Sequence[str], rows: Ints, height: int
) -> Sparse:
    """Counts of each label, with set i in row `rows[i]`. Other labels are left out."""
    column = {label: place for place, label in enumerate(labels)}
    cells = [
        (row, column[label])
        for row, given in zip(rows.tolist(), label_sets, strict=True)
        for label in given
        if label in column
    ]
    places = np.array(cells, np.int32).reshape(-1, 2).T
    return sp.csr_array((np.ones(len(cells), np.float32), tuple(places)), (height, len(labels)))


def count_labels(examples: Sequence[Example], keys: Ints) -> LabelCounts:
    """The examples counted at `keys`, which are sorted and hold all their texts."""
    rows = keys.searchsorted(text_keys(example.text for example in examples))
    label_sets = [example.labels for example in examples]
    labels = tuple(sorted({label for given in label_sets for label in given}))
    counts = label_matrix(label_sets, labels, rows, len(keys))
    return LabelCounts(
        keys, labels, counts, np.bincount(rows, minlength=len(keys)).astype(np.int32)
    )


def distinct(texts: Sequence[str]) -> tuple[Ints, list[str]]:
    """The distinct texts' keys, sorted, and the texts in that order."""
    keys, first = np.unique(text_keys(texts), return_index=True)
    return keys, [texts[row] for row in first.tolist()]
