"""When to answer "none of these": thresholds from texts that the classifier has not seen."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Points, Scores
from ilk.classifiers.probability import PlattScaler, fit_label_thresholds, fit_scaler

MIN_LABELLED = 100  # from this many labels, a sample also calibrates the probabilities
TRADE_OFF_KEEPS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)

ThresholdSource = Literal["folds", "sample", "hand", "encoder"]


@dataclass(frozen=True)
class RejectionPolicy:
    """What the user asked of rejection. It outlives refits."""

    keep: float = 0.95
    precision: float | None = None
    threshold: float | None = None
    """Set by hand, for `blend`."""
    balance: bool = False
    """Ignore `keep`, and maximize the share kept plus the share of out-of-scope texts rejected."""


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
        best = self.scores.by_label.argmax(axis=1)
        return np.take_along_axis(self.targets, best[:, None], axis=1)[:, 0]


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

    def familiarity(self, scores: Scores) -> Floats:
        return scores.similarity if self.source == "encoder" else scores.familiarity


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
    traffic = sample if source == "sample" else folds
    inside = traffic.scores.familiarity[traffic.in_scope]
    out_of_scope = sample.scores.familiarity[sample.out_of_scope]
    if policy.threshold is not None:
        threshold: float | None = policy.threshold
        source = "hand"
    elif policy.balance and len(inside) and len(out_of_scope):
        threshold = _balanced_threshold(inside, out_of_scope)
    else:
        threshold = conformal_threshold(inside, policy.keep)
    if threshold is None:
        threshold, source = floor, "encoder"

    result = Calibration(scaler, threshold, source, len(inside))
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
        return _cost(replace(result, threshold=at), traffic, has_label, sample)

    others = (conformal_threshold(inside, keep) for keep in TRADE_OFF_KEEPS)
    trade_off = tuple(cost(at) for at in others if at is not None)
    return replace(result, cost=cost(threshold), trade_off=trade_off)


def passes(calibration: Calibration, scores: Scores) -> Mask:
    familiar = calibration.familiarity(scores) >= calibration.threshold
    if calibration.min_probability:
        familiar &= calibration.scaler(scores.by_label).max(axis=1) >= calibration.min_probability
    return familiar


def _balanced_threshold(inside: Floats, out_of_scope: Floats) -> float:
    inside, out_of_scope = np.sort(inside), np.sort(out_of_scope)
    below: Ints = out_of_scope.searchsorted(inside)
    best = int(np.argmax(below / len(out_of_scope) - inside.searchsorted(inside) / len(inside)))
    # Halfway down to the next out-of-scope text, so that a clean gap is split evenly.
    return (
        float(inside[best] + out_of_scope[below[best] - 1]) / 2
        if below[best]
        else float(inside[best])
    )


def _probability_for(
    precision: float, rule: Calibration, has_label: HeldOutScores, sample: HeldOutScores
) -> float:
    """The lowest cut above which answers are right that often, or the cut that comes closest.

    An answer to an out-of-scope text is wrong, and so is one extra, for the finite sample.
    """
    probabilities, right = [], []
    for trial, rows in ((has_label, has_label.has_label), (sample, sample.out_of_scope)):
        rows = rows & passes(rule, trial.scores)
        probabilities.append(rule.scaler(trial.scores.by_label[rows]).max(axis=1))
        right.append(trial.right[rows])
    probability = np.concatenate(probabilities)
    if not len(probability):
        return precision
    order = np.argsort(-probability, kind="stable")
    probability = probability[order]
    reached = np.cumsum(np.concatenate(right)[order]) / (2 + np.arange(len(order)))
    reached[:-1][probability[:-1] == probability[1:]] = 0  # no cut falls between equal chances
    return float(probability[np.flatnonzero(reached >= min(precision, reached.max()))[-1]])


def _cost(
    rule: Calibration, traffic: HeldOutScores, has_label: HeldOutScores, sample: HeldOutScores
) -> OperatingPoint:
    return OperatingPoint(
        threshold=rule.threshold if math.isfinite(rule.threshold) else None,
        kept=_mean(passes(rule, traffic.scores)[traffic.in_scope]),
        accuracy_when_kept=_mean(
            has_label.right[has_label.has_label & passes(rule, has_label.scores)]
        ),
        out_of_scope_recall=_mean(~passes(rule, sample.scores)[sample.out_of_scope]),
    )


def _mean(values: Floats | Mask) -> float | None:
    return float(values.mean()) if len(values) else None
