"""A fitted collection: everything in its derived file."""

import functools
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Ints, Mask, Sparse
from ilk.classifiers.base import Points, Queries
from ilk.classifiers.calibration import Calibration, Cost
from ilk.classifiers.fast_lane import Estimate, Gate
from ilk.classifiers.heads import Heads
from ilk.classifiers.logistic import Linear
from ilk.classifiers.probability import Scaling
from ilk.classifiers.token_classifier import Lookup
from ilk.classifiers.token_features import Vocabulary
from ilk.encoders import Pieces
from ilk.index.ivf import Inverted
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.label_counts import Tally

VERSION = "5"  # raise it when fitting or these classes change: older files are then fitted again


@dataclass(frozen=True)
class Finder:
    """Where keys stand in an unsorted array."""

    ordered: Ints
    places: Ints

    @classmethod
    def of(cls, keys: Ints) -> "Finder":
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], order)

    def __call__(self, keys: Ints, wanted: Mask) -> Ints:
        """Each key's first place among the `wanted` ones, or -1."""
        found = np.full(len(keys), -1)
        rows, at = np.arange(len(keys)), self.ordered.searchsorted(keys)
        while len(rows):  # as often as a key repeats, which is seldom
            equal = (at < len(self.ordered)) & (self.ordered.take(at, mode="clip") == keys[rows])
            if not equal.any():
                break
            rows, at = rows[equal], at[equal]
            good = wanted[self.places[at]]
            found[rows[good]] = self.places[at[good]]
            rows, at = rows[~good], at[~good] + 1
        return found


@dataclass(frozen=True)
class Traffic:
    """The calibration sample, ready to score. The masks are those of a `Trial`."""

    queries: Queries
    targets: Sparse
    judged: Mask
    typical: Mask
    outside: Mask


@dataclass(frozen=True)
class Lane:
    estimate: Estimate
    calibration: Calibration
    """Of the method `fast`; its probabilities serve the lane too."""
    trusted: bool
    """There was enough evidence for the method `fast` to reject by."""
    gate: Gate | None
    reach: float
    """The static cosine within which an edited example may change a text's answer."""


@dataclass(frozen=True)
class Model:
    segment: Segment
    tally: Tally
    multi_label: bool
    by_canonical_key: Finder
    folds: Ints
    novel: Mask
    """Held out, the point had no near copy to lean on."""
    traffic: Traffic
    heads: Heads
    expected: Sparse
    doubt: float
    calibration: Calibration
    lane: Lane

    @functools.cached_property
    def points(self) -> Points:
        return as_points(VectorIndex(self.segment), self.tally, self.multi_label)

    def queries(self, rows: Ints) -> Queries:
        """For the methods that read only vectors."""
        return Queries.of([""] * len(rows), self.points.index.vectors(rows))


def as_points(index: VectorIndex, tally: Tally, multi_label: bool) -> Points:
    return Points(index, tally.labels, tally.counts, tally.copies, multi_label).named()


PARTS = (
    *(Calibration, Cost, Estimate, Finder, Gate, Heads, Inverted, Lane, Linear, Lookup, Model),
    *(Pieces, Queries, Scaling, Segment, Tally, Traffic, Vocabulary),
)
