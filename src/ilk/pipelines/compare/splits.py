"""Stratified folds that split no group and no duplicates, and ignore the order of the rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Ints
from ilk.classifiers.folds import fold_group_keys, letters_only
from ilk.model.fold_groups import group_members
from ilk.records import Example


@dataclass(frozen=True)
class TrainTestSplit:
    train: Ints
    test: Ints


def group_examples(
    examples: Sequence[Example], group: str | None, names_only: bool = False
) -> Ints:
    """A key per example, the same within a group and among texts that differ only in noise.

    With `names_only` a text is a mere name, as beside the user's own vectors, so digits matter.
    """
    texts = [example.text if names_only else letters_only(example.text) for example in examples]
    return fold_group_keys(texts, group_members(examples, group))


def stratified_folds(examples: Sequence[Example], keys: Ints, count: int) -> Ints:
    """A fold per example. Rows with one key share a fold, and each label is spread evenly."""
    sizes = Counter(label for example in examples for label in example.labels)
    rarest = [min(e.labels, key=lambda label: (sizes[label], label), default="") for e in examples]
    _, unit_of, weights = np.unique(keys, return_inverse=True, return_counts=True)
    # Each set of tied rows counts under its commonest label.
    pairs = sorted(
        Counter(zip(unit_of.tolist(), rarest, strict=True)).items(), key=lambda p: p[::-1]
    )
    stratum = dict(pair for pair, _ in pairs)
    folds, overall = np.zeros(len(weights), int), [0] * count
    loads: dict[str, list[int]] = {}
    rows = weights.tolist()
    for unit in sorted(stratum, key=lambda unit: (stratum[unit], -rows[unit], unit)):
        load = loads.setdefault(stratum[unit], [0] * count)
        folds[unit] = fold = min(zip(load, overall, range(count), strict=True))[2]
        load[fold] += rows[unit]
        overall[fold] += rows[unit]
    # The first fold is often the only one tested, so the largest sets should not start there.
    return count - 1 - folds[unit_of]


def fold_splits(folds: Ints) -> list[TrainTestSplit]:
    """Each fold against the rest. Rows of the fold -1 are always trained on."""
    every = (
        TrainTestSplit(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in np.unique(folds[folds >= 0])
    )
    return [split for split in every if len(split.train)]
