"""Stratified folds that split no group and no duplicates, and ignore the order of the rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Ints
from ilk.classifiers.folds import group_keys, skeleton, tie_keys
from ilk.index.keys import text_keys
from ilk.records import Example

LARGEST_TIE = 0.5  # of the rows; past it, too little is left to fill the other folds


@dataclass(frozen=True)
class Split:
    train: Ints
    test: Ints


def ties(examples: Sequence[Example], group: str | None, names_only: bool = False) -> Ints:
    """A key per example, the same within a group and among texts that differ only in noise.

    If a common text such as "Untitled" would chain most groups into one, groups alone count.
    With `names_only` a text is a mere name, as beside the user's own vectors, so digits matter.
    """
    texts = [example.text if names_only else skeleton(example.text) for example in examples]
    members = group_members(examples, group)
    keys = tie_keys(texts, members)
    if members and np.unique(keys, return_counts=True)[1].max() > LARGEST_TIE * len(keys):
        keys = text_keys(texts).copy()
        keys[[row for row, _ in members]] = group_keys(name for _, name in members)
    return keys


def group_members(examples: Sequence[Example], group: str | None) -> list[tuple[int, str]]:
    names = (example.metadata.get(group) if group else None for example in examples)
    return [(row, str(name)) for row, name in enumerate(names) if name not in (None, "")]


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


def fold_splits(folds: Ints) -> list[Split]:
    """Each fold against the rest. Rows of the fold -1 are always trained on."""
    every = (
        Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in np.unique(folds[folds >= 0])
    )
    return [split for split in every if len(split.train)]
