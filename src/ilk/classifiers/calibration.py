"""When to answer "none of these": thresholds from texts that the classifier has not seen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Points, Scores, is_right
from ilk.classifiers.probability import PlattScaler, fit_label_thresholds, fit_scaler
from ilk.config import RejectionPolicy

MIN_LABELLED = 100  # from this many labels, a sample also calibrates the probabilities
TRADE_OFF_KEEPS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)

ThresholdSource = Literal["folds", "sample", "hand", "encoder"]


@dataclass(frozen=True)
class HeldOutScores:
    """Scores of unseen texts, with what is known about each."""

    scores: Scores
    targets: Floats
    has_label: Mask
    """Its label is known."""
    in_scope: Mask
    """It stands for in-scope traffic."""
    out_of_scope: Mask
    """It is known to be out of scope."""

    @property
    def right(self) -> Floats:
        return is_right(self.scores, self.targets)


@dataclass(frozen=True)
class OperatingPoint:
    """What a threshold does to the texts that it was set on. None where they cannot tell."""

    threshold: float | None
    kept: float | None
    accuracy_when_kept: float | None
    out_of_scope_recall: float | None


@dataclass(frozen=True)
class Calibration:
    scaler: PlattScaler
    threshold: float
    source: ThresholdSource
    texts: int
    """How many in-scope texts the threshold was set on."""
    min_probability: float = 0.0
    shared_label_threshold: float = 0.5
    label_thresholds: dict[str, float] = field(default_factory=dict)
    """In a multi-label collection, the probability from which each label applies."""
    cost: OperatingPoint | None = None
    trade_off: tuple[OperatingPoint, ...] = ()

    @property
    def cuts(self) -> Floats:
        """The `label_thresholds`, in the order of the fitted labels."""
        return np.array([*self.label_thresholds.values()], np.float32)

    def familiarity(self, scores: Scores) -> Floats:
        return scores.similarity if self.source == "encoder" else scores.familiarity

    def is_unfamiliar(self, familiarity: Floats) -> Mask:
        return familiarity < self.threshold

    def is_uncertain(self, probabilities: Floats) -> Mask:
        uncertain: Mask = probabilities.max(axis=1) < self.min_probability
        return uncertain

    def passes(self, scores: Scores) -> Mask:
        """The texts that are not rejected."""
        rejected = self.is_unfamiliar(self.familiarity(scores))
        if self.min_probability:
            rejected |= self.is_uncertain(self.scaler(scores.by_label))
        return ~rejected

    def thresholds_of(self, labels: Sequence[str], renamed: Mapping[str, str]) -> list[float]:
        """A renamed label keeps its threshold, unless it was merged into one that has its own."""
        own = self.label_thresholds
        inherited = {renamed[label]: value for label, value in own.items() if label in renamed}
        inherited |= {label: value for label, value in own.items() if label not in renamed}
        return [inherited.get(label, self.shared_label_threshold) for label in labels]


def min_texts_for(keep: float) -> int:
    """The fewest texts that have a conformal quantile for `keep`: 19 for 0.95."""
    return 0 if keep == 1 else math.ceil(1 / (1 - keep) - 1e-9) - 1


def conformal_threshold(familiarity: Floats, keep: float) -> float | None:
    """The highest threshold that a new text like these passes with a chance of at least `keep`."""
    if keep == 1:
        return -math.inf
    rank = math.floor((len(familiarity) + 1) * (1 - keep) + 1e-9)
    return float(np.sort(familiarity)[rank - 1]) if rank else None


def calibrate(
    folds: HeldOutScores,
    sample: HeldOutScores,
    policy: RejectionPolicy,
    points: Points,
    sharpness: float,
    floor: float,
    ceiling: float = math.inf,
) -> Calibration:
    """The user's sample of traffic decides where it can, else the folds, else the `floor`."""
    has_label = sample if sample.has_label.sum() >= MIN_LABELLED else folds
    scores, targets = (
        has_label.scores.by_label[has_label.has_label],
        has_label.targets[has_label.has_label],
    )
    scaler = fit_scaler(scores, targets, sharpness, points.multi_label)

    source: ThresholdSource = (
        "sample" if sample.in_scope.sum() >= max(min_texts_for(policy.keep), 1) else "folds"
    )
    reference = sample if source == "sample" else folds
    in_scope_familiarity = reference.scores.familiarity[reference.in_scope]
    out_of_scope = sample.scores.familiarity[sample.out_of_scope]
    if policy.threshold is not None:
        threshold: float | None = policy.threshold
        source = "hand"
    elif policy.balance and len(in_scope_familiarity) and len(out_of_scope):
        threshold = _balanced_threshold(in_scope_familiarity, out_of_scope)
    else:
        threshold = conformal_threshold(in_scope_familiarity, policy.keep)
    if threshold is None:
        threshold, source = floor, "encoder"
    elif source == "folds":
        threshold = min(threshold, ceiling)

    result = Calibration(scaler, threshold, source, len(in_scope_familiarity))
    if points.multi_label:
        shared, own = fit_label_thresholds(scaler(scores), targets >= 0.5)
        result = replace(
            result,
            shared_label_threshold=shared,
            label_thresholds=dict(zip(points.labels, own.tolist(), strict=True)),
        )
    if policy.precision is not None:
        least = _probability_for(policy.precision, result, has_label, sample)
        result = replace(result, min_probability=least)
    if source == "encoder":
        return result

    def cost(at: float) -> OperatingPoint:
        return _cost(replace(result, threshold=at), reference, has_label, sample)

    others = (conformal_threshold(in_scope_familiarity, keep) for keep in TRADE_OFF_KEEPS)
    trade_off = tuple(cost(at) for at in others if at is not None)
    return replace(result, cost=cost(threshold), trade_off=trade_off)


def _balanced_threshold(in_scope_familiarity: Floats, out_of_scope: Floats) -> float:
    in_scope_familiarity, out_of_scope = np.sort(in_scope_familiarity), np.sort(out_of_scope)
    below: Ints = out_of_scope.searchsorted(in_scope_familiarity)
    best = int(
        np.argmax(
            below / len(out_of_scope)
            - in_scope_familiarity.searchsorted(in_scope_familiarity) / len(in_scope_familiarity)
        )
    )
    # Halfway down to the next out-of-scope text, so that a clean gap is split evenly.
    return (
        float(in_scope_familiarity[best] + out_of_scope[below[best] - 1]) / 2
        if below[best]
        else float(in_scope_familiarity[best])
    )


def _probability_for(
    precision: float, calibration: Calibration, has_label: HeldOutScores, sample: HeldOutScores
) -> float:
    """The lowest probability above which answers are right that often, or the closest to that.

    An answer to an out-of-scope text is wrong, and so is one extra, for the finite sample.
    """
    probabilities, right = [], []
    for held_out, rows in ((has_label, has_label.has_label), (sample, sample.out_of_scope)):
        rows = rows & calibration.passes(held_out.scores)
        probabilities.append(calibration.scaler(held_out.scores.by_label[rows]).max(axis=1))
        right.append(held_out.right[rows])
    probability = np.concatenate(probabilities)
    if not len(probability):
        return precision
    order = np.argsort(-probability, kind="stable")
    probability = probability[order]
    reached = np.cumsum(np.concatenate(right)[order]) / (2 + np.arange(len(order)))
    reached[:-1][probability[:-1] == probability[1:]] = 0  # no threshold falls between equals
    return float(probability[np.flatnonzero(reached >= min(precision, reached.max()))[-1]])


def _cost(
    calibration: Calibration,
    reference: HeldOutScores,
    has_label: HeldOutScores,
    sample: HeldOutScores,
) -> OperatingPoint:
    return OperatingPoint(
        threshold=calibration.threshold if math.isfinite(calibration.threshold) else None,
        kept=_mean(calibration.passes(reference.scores)[reference.in_scope]),
        accuracy_when_kept=_mean(
            has_label.right[has_label.has_label & calibration.passes(has_label.scores)]
        ),
        out_of_scope_recall=_mean(~calibration.passes(sample.scores)[sample.out_of_scope]),
    )


def _mean(values: Floats | Mask) -> float | None:
    return float(values.mean()) if len(values) else None
