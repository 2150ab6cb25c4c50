"""What a baseline learns from."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Queries

N_PARTS = 9  # one is the validation set, so that beside a test set of a tenth the split is 8:1:1

Made = TypeVar("Made")


class TimedCache:
    """Work that several methods need is done once, but counted in the fit time of each."""

    def __init__(self) -> None:
        self._made: dict[Hashable, tuple[Any, float]] = {}
        self._saved_seconds = 0.0

    def get(self, key: Hashable, make: Callable[[], Made]) -> Made:
        if key in self._made:
            self._saved_seconds += self._made[key][1]
        else:
            start = time.perf_counter()
            self._made[key] = make(), time.perf_counter() - start
        made: Made = self._made[key][0]
        return made

    def clock(self) -> float:
        """Seconds, as they would pass if nothing were cached."""
        return time.perf_counter() + self._saved_seconds


@dataclass(frozen=True)
class TrainingSet:
    """One row per example, duplicates included."""

    queries: Queries
    labels: tuple[str, ...]
    targets: Floats
    """(rows, outputs), 0 or 1. An output is a label, or a bit of an output code."""
    multi_label: bool
    parts: Ints
    """Stratified inner folds, numbered below `N_PARTS`, that split no group."""
    group_sizes: Ints
    """The rows in each row's group; 1 without groups."""
    cache: TimedCache = field(default_factory=TimedCache)

    @property
    def n_outputs(self) -> int:
        return len(self.targets.T)

    @property
    def validation(self) -> Mask:
        """Empty if there would be nothing left to train on."""
        held_out: Mask = self.parts == 0
        return held_out & ~held_out.all()
