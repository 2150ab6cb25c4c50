"""Stratified folds that split no group and no duplicates, and ignore the order of the rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Ints
from ilk.records import Example


@dataclass(frozen=True)
class TrainTestSplit:
    train: Ints
    test: Ints


def stratified_folds(examples: Sequence[Example], groups: Ints, count: int) -> Ints:
    """A fold per example. The rows of a group share a fold, and each label is spread evenly."""
    sizes = Counter(label for example in examples for label in example.labels)
    rarest = [min(e.labels, key=lambda label: (sizes[label], label), default="") for e in examples]
    _, group_of, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # A group's stratum is its commonest label: that pair sorts last, and so stays in the dict.
    pairs = Counter(zip(group_of.tolist(), rarest, strict=True))
    stratum = dict(sorted(pairs, key=lambda pair: (pairs[pair], pair)))
    folds, overall = np.zeros(len(group_sizes), int), [0] * count
    loads: dict[str, list[int]] = {}
    rows = group_sizes.tolist()
    for group in sorted(stratum, key=lambda group: (stratum[group], -rows[group], group)):
        load = loads.setdefault(stratum[group], [0] * count)
        folds[group] = fold = min(zip(load, overall, range(count), strict=True))[2]
        load[fold] += rows[group]
        overall[fold] += rows[group]
    # The first fold is often the only one tested, so the largest groups should not start there.
    return count - 1 - folds[group_of]


def fold_splits(folds: Ints) -> list[TrainTestSplit]:
    """Each fold against the rest. Rows of the fold -1 are always trained on."""
    every = (
        TrainTestSplit(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in np.unique(folds[folds >= 0])
    )
    return [split for split in every if len(split.train)]
