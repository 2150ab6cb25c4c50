"""When to answer "none of these": thresholds from texts that the classifier has not seen."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Points, Scores
from ilk.classifiers.probability import Scaling, fit_cuts, fit_scaling

FEWEST_LABELLED = 100  # from this many labels, a sample also calibrates the probabilities
TRADE_OFF_KEEPS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)

Source = Literal["folds", "sample", "hand", "encoder"]


@dataclass(frozen=True)
class Policy:
    """What the user asked of rejection. It outlives refits."""

    keep: float = 0.95
    precision: float | None = None
    threshold: float | None = None
    """Set by hand, for `blend`."""
    balance: bool = False
    """Ignore `keep`, and maximize the share kept plus the share of out-of-scope texts rejected."""


@dataclass(frozen=True)
class Trial:
    """Scores of unseen texts, with what is known about each."""

    scores: Scores
    targets: Floats
    judged: Mask
    """Its label is known."""
    typical: Mask
    """It stands for in-scope traffic."""
    outside: Mask
    """It is known to be out of scope."""

    @property
    def right(self) -> Floats:
        best = self.scores.by_label.argmax(axis=1)
        return np.take_along_axis(self.targets, best[:, None], axis=1)[:, 0]


@dataclass(frozen=True)
class Cost:
    """What a threshold does to the texts that it was set on. None where they cannot tell."""

    threshold: float | None
    kept: float | None
    accuracy_when_kept: float | None
    out_of_scope_recall: float | None


@dataclass(frozen=True)
class Calibration:
    scaling: Scaling
    threshold: float
    source: Source
    texts: int
    """How many in-scope texts the threshold was set on."""
    min_probability: float = 0.0
    shared_cut: float = 0.5
    cuts: dict[str, float] = field(default_factory=dict)
    """In a multi-label collection, the probability from which each label applies."""
    cost: Cost | None = None
    trade_off: tuple[Cost, ...] = ()

    def familiarity(self, scores: Scores) -> Floats:
        return scores.closeness if self.source == "encoder" else scores.familiarity


def fewest_for(keep: float) -> int:
    """The fewest texts that have a conformal quantile for `keep`: 19 for 0.95."""
    return 0 if keep == 1 else math.ceil(1 / (1 - keep) - 1e-9) - 1


def conformal_threshold(familiarity: Floats, keep: float) -> float | None:
    """The highest threshold that a new text like these passes with a chance of at least `keep`."""
    if keep == 1:
        return -math.inf
    rank = math.floor((len(familiarity) + 1) * (1 - keep) + 1e-9)
    return float(np.sort(familiarity)[rank - 1]) if rank else None


def calibrate(
    folds: Trial,
    sample: Trial,
    policy: Policy,
    points: Points,
    sharpness: float,
    floor: float,
) -> Calibration:
    """The user's sample of traffic decides where it can, else the folds, else the `floor`."""
    judged = sample if sample.judged.sum() >= FEWEST_LABELLED else folds
    scores, targets = judged.scores.by_label[judged.judged], judged.targets[judged.judged]
    scaling = fit_scaling(scores, targets, sharpness, points.multi_label)

    source: Source = (
        "sample" if sample.typical.sum() >= max(fewest_for(policy.keep), 1) else "folds"
    )
    traffic = sample if source == "sample" else folds
    inside = traffic.scores.familiarity[traffic.typical]
    outside = sample.scores.familiarity[sample.outside]
    if policy.threshold is not None:
        threshold: float | None = policy.threshold
        source = "hand"
    elif policy.balance and len(inside) and len(outside):
        threshold = _balanced_threshold(inside, outside)
    else:
        threshold = conformal_threshold(inside, policy.keep)
    if threshold is None:
        threshold, source = floor, "encoder"

    result = Calibration(scaling, threshold, source, len(inside))
    if points.multi_label:
        shared, own = fit_cuts(scaling(scores), targets >= 0.5)
        result = replace(
            result, shared_cut=shared, cuts=dict(zip(points.labels, own.tolist(), strict=True))
        )
    if policy.precision is not None:
        least = _probability_for(policy.precision, result, judged, sample)
        result = replace(result, min_probability=least)
    if source == "encoder":
        return result

    def cost(at: float) -> Cost:
        return _cost(replace(result, threshold=at), traffic, judged, sample)

    others = (conformal_threshold(inside, keep) for keep in TRADE_OFF_KEEPS)
    trade_off = tuple(cost(at) for at in others if at is not None)
    return replace(result, cost=cost(threshold), trade_off=trade_off)


def passes(calibration: Calibration, scores: Scores) -> Mask:
    familiar = calibration.familiarity(scores) >= calibration.threshold
    if calibration.min_probability:
        familiar &= calibration.scaling(scores.by_label).max(axis=1) >= calibration.min_probability
    return familiar


def _balanced_threshold(inside: Floats, outside: Floats) -> float:
    inside, outside = np.sort(inside), np.sort(outside)
    below: Ints = outside.searchsorted(inside)
    best = int(np.argmax(below / len(outside) - inside.searchsorted(inside) / len(inside)))
    # Halfway down to the next out-of-scope text, so that a clean gap is split evenly.
    return (
        float(inside[best] + outside[below[best] - 1]) / 2 if below[best] else float(inside[best])
    )


def _probability_for(precision: float, rule: Calibration, judged: Trial, sample: Trial) -> float:
    """The lowest cut above which answers are right that often, or the cut that comes closest.

    An answer to an out-of-scope text is wrong, and so is one extra, for the finite sample.
    """
    chances, right = [], []
    for trial, rows in ((judged, judged.judged), (sample, sample.outside)):
        rows = rows & passes(rule, trial.scores)
        chances.append(rule.scaling(trial.scores.by_label[rows]).max(axis=1))
        right.append(trial.right[rows])
    chance = np.concatenate(chances)
    if not len(chance):
        return precision
    order = np.argsort(-chance, kind="stable")
    chance = chance[order]
    reached = np.cumsum(np.concatenate(right)[order]) / (2 + np.arange(len(order)))
    reached[:-1][chance[:-1] == chance[1:]] = 0  # no cut falls between equal chances
    return float(chance[np.flatnonzero(reached >= min(precision, reached.max()))[-1]])


def _cost(rule: Calibration, traffic: Trial, judged: Trial, sample: Trial) -> Cost:
    return Cost(
        threshold=rule.threshold if math.isfinite(rule.threshold) else None,
        kept=_mean(passes(rule, traffic.scores)[traffic.typical]),
        accuracy_when_kept=_mean(judged.right[judged.judged & passes(rule, judged.scores)]),
        out_of_scope_recall=_mean(~passes(rule, sample.scores)[sample.outside]),
    )


def _mean(values: Floats | Mask) -> float | None:
    return float(values.mean()) if len(values) else None
