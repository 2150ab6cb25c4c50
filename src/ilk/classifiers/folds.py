"""Held-out folds that do not depend on the order of the rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Ints, Mask, Sparse
from ilk.classifiers.base import Points, scale_rows
from ilk.text.keys import text_keys

FOLDS = 5
NEVER = -1  # the fold of a text that is never held out
MAX_HELD_OUT = 6_000  # enough to measure a tenth of a point; more would only cost time
MAX_GROUP_SHARE = 0.5  # of the texts; past it, too little is left to fill the other folds
_NOISE = re.compile(r"[\W\d_]+")


def letters_only(text: str) -> str:
    """What texts share that differ only in case, digits and punctuation."""
    return _NOISE.sub("", text.casefold()) or text


def group_keys(names: Iterable[str]) -> Ints:
    return text_keys(f"group {name}" for name in names)


def fold_group_keys(texts: Sequence[str], groups: Sequence[tuple[int, str]]) -> Ints:
    """A hash per text; equal texts share one, and so do the members of a group.

    `groups` pairs a text's position with a group's name. If a common text such as "Untitled"
    would chain most groups into one, groups alone count.
    """
    keys = text_keys(texts)
    if groups:
        from scipy.sparse.csgraph import connected_components

        members = np.concatenate([np.arange(len(texts)), [row for row, _ in groups]])
        ties = np.concatenate([keys, group_keys(name for _, name in groups)])
        ends = len(texts) + np.unique(ties, return_inverse=True)[1]
        graph = sp.coo_array((np.ones(len(ends)), (members, ends)), (ends.max() + 1,) * 2)
        parts = connected_components(graph, directed=False)[1][: len(texts)]
        least = np.full(parts.max() + 1, np.iinfo(np.int64).max)
        np.minimum.at(least, parts, keys)
        if np.bincount(parts).max() <= MAX_GROUP_SHARE * len(texts):
            joined: Ints = least[parts]
            return joined
        rows, keys = members[len(texts) :], keys.copy()
        keys[rows] = np.iinfo(np.int64).max
        np.minimum.at(keys, rows, ties[len(texts) :])
    return keys


def without(points: Points, hidden: Mask) -> Points:
    """The points with some gone. They keep their places and their index, so nothing is copied."""
    return replace(points, counts=only_rows(points.counts, ~hidden), copies=points.copies * ~hidden)


def only_rows(counts: Sparse, rows: Mask) -> Sparse:
    kept = scale_rows(counts, rows).copy()
    kept.eliminate_zeros()
    return kept


@dataclass(frozen=True)
class Split:
    train: Points
    held_out: Ints


def splits(points: Points, folds: Ints, most: int = MAX_HELD_OUT) -> Iterator[Split]:
    """Folds until `most` points have been held out.

    A point whose label has no example outside its fold is out of scope there, and is not judged.
    """
    for fold in range(FOLDS):
        outside = points.labelled & (folds != fold)
        untaught = points.counts.T @ outside.astype(np.float32) == 0
        orphaned = points.counts @ untaught.astype(np.float32) > 0
        held_out = np.flatnonzero(points.labelled & (folds == fold) & ~orphaned)[:most]
        if len(held_out) and outside.any():
            yield Split(without(points, folds == fold), held_out)
            most -= len(held_out)
            if most < len(held_out) / 2:  # another fit would add little
                return
