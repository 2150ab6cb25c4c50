"""The fast lane: a cascade, in which the token classifier answers some texts in place of `blend`.

A gate admits a text when the best label's margin is wide, and its tokens predict that `blend` would
find it familiar. Both thresholds are set on held-out texts.
"""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Mask
from ilk.classifiers.base import Scores
from ilk.classifiers.calibration import Calibration
from ilk.classifiers.token_classifier import TokenPrediction

MIN_HELD_OUT_FOR_LANE = 200
# The accuracy that the lane may cost, with one standard error, by the number of held-out texts.
# A small collection's fit has wider margins than its folds', so there 0.3 points come to about 0.5.
HELD_OUT_COUNTS, ALLOWED_LOSSES = (1_000, 4_000), (0.003, 0.002)
MIN_MARGINS = (1.0, 1.25)  # whatever the folds say: traffic shifts in ways that they cannot show
UNSEEN_LOSS = 0.5  # the standard error always allows for one more disagreement of this size
# What `blend` rejects, the lane should not answer. These shares of held-out and of off-topic texts
# let about 1% of real out-of-scope texts through on validation sets.
LEAKED_HELD_OUT, LEAKED_OFF_TOPIC = 0.003, 0.003
# Few held-out texts have too few rejections to judge by, so the least familiar stay off the lane.
UNFAMILIAR_SHARES = (0.2, 0.1)
MIN_SHARE = 0.1  # a narrower lane saves no time
FAMILIARITY_STEP, MAX_UNFAMILIAR_SHARE = 0.01, 0.8


@dataclass(frozen=True)
class Gate:
    min_margin: float
    min_familiarity: float
    share: float
    """Of held-out texts, how many it let through."""
    loss: float
    """The accuracy that they were expected to lose by it."""

    def admits(self, margin: Floats, familiarity: Floats) -> Mask:
        return (margin >= self.min_margin) & (familiarity >= self.min_familiarity)


def decision_margin(predicted: TokenPrediction, calibration: Calibration) -> Floats:
    """How far the logits are from another answer. `calibration` is the token classifier's.

    If multi-label, that is twice the least distance of any label's logit from its threshold.
    """
    margin = (
        _to_thresholds(predicted, calibration) if calibration.label_thresholds else predicted.margin
    )
    if calibration.rule.is_plain and not calibration.min_probability:
        return margin
    # The lane gives only the answers that need neither a weight nor a rejection.
    familiar = np.full(len(margin), np.inf)
    decided = calibration.decide(calibration.scaler(predicted.logits), familiar)
    return np.where(decided.kept & (decided.best == predicted.best), margin, 0)


def _to_thresholds(predicted: TokenPrediction, calibration: Calibration) -> Floats:
    scaler, cuts = calibration.scaler, calibration.cuts
    at_cuts = (np.log(cuts / (1 - cuts)) - scaler.offset) / scaler.slope
    distance: Floats = np.abs(predicted.logits - at_cuts).min(axis=1)
    # Where no label applies, the best one may be the answer, and then its lead counts too.
    none_applies = (predicted.logits < at_cuts).all(axis=1)
    return np.where(none_applies, np.minimum(2 * distance, predicted.margin), 2 * distance)


@dataclass(frozen=True)
class FamiliarityEstimator:
    """`blend`'s familiarity, as a linear function of the gate features."""

    weights: Floats
    offset: float

    @classmethod
    def fit(cls, predicted: TokenPrediction, familiarity: Floats) -> "FamiliarityEstimator":
        design = np.column_stack([predicted.gate_features, np.ones(len(familiarity))]).astype(
            np.float64
        )
        ridge = 0.1 * np.eye(design.shape[1])
        solution = np.linalg.solve(design.T @ design + ridge, design.T @ familiarity)
        return cls(solution[:-1].astype(np.float32), float(solution[-1]))

    def scores(self, predicted: TokenPrediction) -> Scores:
        familiarity = np.vecdot(predicted.gate_features, self.weights) + self.offset
        return Scores(predicted.logits, familiarity, familiarity)


@dataclass(frozen=True)
class LaneEvidence:
    """The token classifier beside `blend`, text by text."""

    margin: Floats
    familiarity: Floats
    rejected: Mask
    """By `blend`."""
    loss: Floats
    """How much less likely `blend` finds the token classifier's label than its own.

    It is the accuracy that the text is expected to lose. That varies far less than what it does
    lose, so it says more about few texts, and it needs no label.
    """


def fit_gate(held_out: LaneEvidence, off_topic: LaneEvidence, *others: LaneEvidence) -> Gate | None:
    """The widest gate within every bound, or None: the lane stays shut.

    Of `off_topic` and each of the `others`, it admits hardly any text that `blend` rejects.
    """
    count = len(held_out.margin)
    if count < MIN_HELD_OUT_FOR_LANE or not len(off_topic.margin):
        return None
    max_lost = np.interp(count, HELD_OUT_COUNTS, ALLOWED_LOSSES) * count
    least = np.interp(count, HELD_OUT_COUNTS, UNFAMILIAR_SHARES)
    quantiles = np.arange(least, MAX_UNFAMILIAR_SHARE, FAMILIARITY_STEP)
    order = np.argsort(-held_out.margin, kind="stable")
    order = order[held_out.margin[order] >= np.interp(count, HELD_OUT_COUNTS, MIN_MARGINS)]
    best, widest = None, MIN_SHARE * count
    for threshold in np.quantile(held_out.familiarity, quantiles).tolist():
        rows = order[held_out.familiarity[order] >= threshold]
        lost = np.cumsum(held_out.loss[rows])
        error = np.sqrt(np.cumsum(held_out.loss[rows] ** 2) + UNSEEN_LOSS**2)
        safe = lost + error <= max_lost
        safe &= np.cumsum(held_out.rejected[rows]) <= LEAKED_HELD_OUT * count
        for texts in (off_topic, *others):
            leaks = np.sort(texts.margin[texts.rejected & (texts.familiarity >= threshold)])[::-1]
            spared = int(LEAKED_OFF_TOPIC * len(texts.margin))
            safe &= held_out.margin[rows] > leaks[spared:].max(initial=-np.inf)
        if (admitted := int(safe.sum())) > widest:
            widest, margin = admitted, float(held_out.margin[rows[admitted - 1]])
            best = Gate(margin, threshold, admitted / count, float(lost[admitted - 1]) / count)
    return best
