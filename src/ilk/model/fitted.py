"""A fitted collection: everything in its artifact."""

import functools
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Ints, Mask, Sparse
from ilk.classifiers.base import Points, Queries, Scores
from ilk.classifiers.blend import Mix
from ilk.classifiers.calibration import Calibration, HeldOutScores, OperatingPoint, RecallCost
from ilk.classifiers.decision import Bonus, LabelRule
from ilk.classifiers.fast_lane import FamiliarityEstimator, Gate
from ilk.classifiers.heads import Heads
from ilk.classifiers.logistic import Linear
from ilk.classifiers.passages import PassageRule
from ilk.classifiers.probability import PlattScaler
from ilk.classifiers.token_classifier import TokenClassifier
from ilk.classifiers.token_features import Vocabulary
from ilk.encoders import TokenBatch
from ilk.index.ivf import IvfIndex
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.label_counts import LabelCounts
from ilk.text.spelling import Speller

# Raise it when fitting or these classes change: older artifacts are then fitted again.
VERSION = "10"


@dataclass(frozen=True)
class KeyIndex:
    """Where keys stand in an unsorted array."""

    ordered: Ints
    places: Ints

    @classmethod
    def of(cls, keys: Ints) -> "KeyIndex":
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
class EncodedSample:
    """The calibration sample, ready to score. The masks are those of a `HeldOutScores`."""

    queries: Queries
    targets: Sparse
    has_label: Mask
    in_scope: Mask
    out_of_scope: Mask

    def scored(self, scores: Scores) -> HeldOutScores:
        targets = self.targets.toarray()
        return HeldOutScores(scores, targets, self.has_label, self.in_scope, self.out_of_scope)


@dataclass(frozen=True)
class FastLaneModel:
    estimator: FamiliarityEstimator
    calibration: Calibration
    """Of the method `fast`; its probabilities serve the lane too."""
    trusted: bool
    """There was enough evidence for the method `fast` to reject by."""
    gate: Gate | None
    shut_because: str
    """Why there is no gate, if there is none."""
    edit_radius: float
    """The static cosine within which an edited example may change a text's answer."""


@dataclass(frozen=True)
class TrafficReport:
    """What a fit made of the stored traffic."""

    texts: int
    guessed: int
    """Those whose guessed labels taught the heads."""
    held_out: int
    """The examples on which the two accuracies were measured."""
    accuracy_before: float | None
    accuracy_after: float | None
    rejected: float = 0.0
    """The share of the texts."""
    unused_because: str | None = None
    """Why no text was guessed. The traffic still judges the fast lane."""


@dataclass(frozen=True)
class Model:
    segment: Segment
    label_counts: LabelCounts
    multi_label: bool
    by_canonical_key: KeyIndex
    folds: Ints
    not_near_duplicate: Mask
    """Held out, the point had no near duplicate in the other folds."""
    sample: EncodedSample
    heads: Heads
    head_proba: Sparse
    """What the heads predict at each point."""
    mix: Mix
    calibration: Calibration
    lane: FastLaneModel
    speller: Speller | None
    passage_rule: PassageRule | None
    traffic: TrafficReport | None

    @functools.cached_property
    def points(self) -> Points:
        return as_points(VectorIndex(self.segment), self.label_counts, self.multi_label)

    def queries(self, rows: Ints) -> Queries:
        """For the methods that read only vectors."""
        return Queries.of([""] * len(rows), self.points.index.vectors(rows))


def as_points(index: VectorIndex, label_counts: LabelCounts, multi_label: bool) -> Points:
    return Points(
        index, label_counts.labels, label_counts.counts, label_counts.copies, multi_label
    ).named()


CLASSES = (
    Bonus,
    Calibration,
    EncodedSample,
    FamiliarityEstimator,
    FastLaneModel,
    Gate,
    Heads,
    IvfIndex,
    KeyIndex,
    LabelCounts,
    LabelRule,
    Linear,
    Mix,
    Model,
    OperatingPoint,
    PassageRule,
    PlattScaler,
    Queries,
    RecallCost,
    Segment,
    Speller,
    TokenBatch,
    TokenClassifier,
    TrafficReport,
    Vocabulary,
)
"""What a `Model` is made of, and so all that its artifact may build."""
