"""What a baseline learns from."""

from dataclasses import dataclass

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Queries

PARTS = 9  # one is the validation set, so that beside a test set of a tenth the split is 8:1:1


@dataclass(frozen=True)
class Course:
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

    @property
    def validation(self) -> Mask:
        """Empty if there would be nothing left to train on."""
        held_out: Mask = self.parts == 0
        return held_out & ~held_out.all()
