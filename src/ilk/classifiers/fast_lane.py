"""The fast lane: a cascade, in which the token classifier answers some texts in place of `blend`.

A gate admits a text when the best label's margin is wide, and its tokens predict that `blend` would
find it familiar. Both thresholds are set on held-out texts.
"""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Mask
from ilk.classifiers.base import Scores
from ilk.classifiers.token_classifier import TokenPrediction

MIN_HELD_OUT_FOR_LANE = 1_000
EXPECTED_LOSS = 0.002  # of accuracy; the measured loss plus one standard error must stay under it
LOSS_BOUND = 0.005  # likewise with three
# Rejected in-scope texts are the hardest to tell from familiar ones. Answering this share of them,
# and no off-topic text, lets under 1% of real out-of-scope texts through on validation sets.
LEAKED_HELD_OUT = 0.05
LEAKED_OF_ALL = 0.003
# The last texts that the bounds admit bring most of the risk when traffic shifts, which folds
# cannot show. So the margin has a floor, whatever the folds say, and the lane takes one more text
# on which the two models disagree only if that brings this many others with it.
MIN_MARGIN = 1.4
DISAGREEMENT_PRICE = 25
MIN_SHARE = 0.1  # a narrower lane saves no time
FAMILIARITY_QUANTILES = np.linspace(0, 0.8, 81)  # as quantiles of the held-out texts


@dataclass(frozen=True)
class Gate:
    min_margin: float
    min_familiarity: float
    share: float
    """Of held-out texts, how many it let through."""
    loss: float
    """The accuracy that they lost by it."""

    def admits(self, predicted: TokenPrediction, scores: Scores) -> Mask:
        wide = predicted.margin >= self.min_margin
        return wide & (scores.familiarity >= self.min_familiarity)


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
    """1 where only `blend` is right, -1 where only the token classifier is."""


def fit_gate(held_out: LaneEvidence, off_topic: LaneEvidence) -> Gate | None:
    """The best gate within every bound, or None: the lane stays shut."""
    count = len(held_out.margin)
    if count < MIN_HELD_OUT_FOR_LANE or not len(off_topic.margin):
        return None
    order = np.argsort(-held_out.margin, kind="stable")
    order = order[held_out.margin[order] >= MIN_MARGIN]
    max_leaked = min(LEAKED_HELD_OUT * held_out.rejected.sum(), LEAKED_OF_ALL * count)
    best, best_worth = None, MIN_SHARE * count
    for threshold in np.quantile(held_out.familiarity, FAMILIARITY_QUANTILES).tolist():
        rows = order[held_out.familiarity[order] >= threshold]
        # A gain by the lane is taken for chance, and one unseen loss is always assumed.
        lost = np.maximum(np.cumsum(held_out.loss[rows]), 0)
        error = np.sqrt(np.cumsum(held_out.loss[rows] ** 2) + 1)
        safe = (lost + error <= EXPECTED_LOSS * count) & (lost + 3 * error <= LOSS_BOUND * count)
        safe &= np.cumsum(held_out.rejected[rows]) <= max_leaked
        leaks = off_topic.margin[off_topic.rejected & (off_topic.familiarity >= threshold)]
        safe &= held_out.margin[rows] > leaks.max(initial=-np.inf)
        worth = np.cumsum(1 - DISAGREEMENT_PRICE * held_out.loss[rows] ** 2)
        worth = worth[np.logical_and.accumulate(safe)]
        if len(worth) and worth.max() > best_worth:
            best_worth, last = worth.max(), int(worth.argmax())
            margin = float(held_out.margin[rows[last]])
            best = Gate(margin, threshold, (last + 1) / count, float(lost[last]) / count)
    return best
