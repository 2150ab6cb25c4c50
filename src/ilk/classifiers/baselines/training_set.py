"""What a baseline learns from."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Queries

PARTS = 9  # one is the validation set, so that beside a test set of a tenth the split is 8:1:1

Made = TypeVar("Made")


class Shared:
    """Work that several methods need is done once, but counts in the time of each."""

    def __init__(self) -> None:
        self._made: dict[Hashable, tuple[Any, float]] = {}
        self._spared = 0.0

    def __call__(self, key: Hashable, make: Callable[[], Made]) -> Made:
        if key in self._made:
            self._spared += self._made[key][1]
        else:
            start = time.perf_counter()
            self._made[key] = make(), time.perf_counter() - start
        made: Made = self._made[key][0]
        return made

    def clock(self) -> float:
        """Seconds, as they would pass if nothing were shared."""
        return time.perf_counter() + self._spared


@dataclass(frozen=True)
class TrainingSet:
    """A row per example, copies too."""

    queries: Queries
    labels: tuple[str, ...]
    targets: Floats
    """(rows, labels), 0 or 1."""
    multi_label: bool
    parts: Ints
    """Each row's number below `PARTS`. They are stratified, and split no group or duplicates."""
    group_sizes: Ints
    """The rows in each row's group; 1 without groups."""
    shared: Shared = field(default_factory=Shared)

    @property
    def validation(self) -> Mask:
        """Empty if there would be nothing left to train on."""
        held_out: Mask = self.parts == 0
        return held_out & ~held_out.all()
