"""Scores to calibrated probabilities, and to label sets in a multi-label collection."""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Mask, sigmoid, softmax

CERTAINTY = 1e-6  # no probability in a loss comes closer than this to 0 or 1
FEWEST_POSITIVES = 10  # a label with fewer held-out examples takes the cut that all labels share
CUT_GRID = np.linspace(0.05, 0.7, 27)


@dataclass(frozen=True)
class Scaling:
    """A softmax of `slope * scores` or, for several labels a text, a sigmoid with an `offset`."""

    slope: float
    offset: float | None = None

    def __call__(self, scores: Floats) -> Floats:
        if self.offset is None:
            return softmax(self.slope * scores)
        return sigmoid(self.slope * scores + self.offset)


def fit_scaling(scores: Floats, targets: Floats, sharpness: float, multi_label: bool) -> Scaling:
    """The scaling with the least log loss; with little evidence it stays near `sharpness`."""
    if not len(scores):
        return Scaling(sharpness, -sharpness / 2 if multi_label else None)
    from scipy.optimize import minimize, minimize_scalar

    if multi_label:
        scores = scores.astype(np.float64)
        middle = float(scores.max(axis=1).mean() + scores.mean()) / 2

        def scaling(at: Floats) -> Scaling:
            slope = sharpness * float(np.exp(at[0]))
            return Scaling(slope, float(at[1]) - slope * middle)

        def loss(at: Floats) -> float:
            return _log_loss(scaling(at)(scores), targets) + float(at[0] ** 2 + at[1] ** 2 / 10)

        return scaling(minimize(loss, np.zeros(2), bounds=[(-5, 3), (-30, 30)]).x)

    # What is promised is the chance that the best label is right, so that is what is fitted.
    gaps = scores - scores.max(axis=1, keepdims=True)
    right = targets[np.arange(len(scores)), scores.argmax(axis=1)]

    def top_loss(shift: float) -> float:
        best = 1 / np.exp(float(sharpness * np.exp(shift)) * gaps).sum(axis=1, dtype=np.float64)
        return _log_loss(best, right) + 2 * shift**2

    shift = minimize_scalar(top_loss, bounds=(-4, 3), options={"xatol": 0.01}).x
    return Scaling(sharpness * float(np.exp(shift)))


def _log_loss(chances: Floats, truth: Floats) -> float:
    chances = chances.clip(CERTAINTY, 1 - CERTAINTY)
    return -float((truth * np.log(chances) + (1 - truth) * np.log1p(-chances)).sum())


def fit_cuts(probabilities: Floats, truth: Mask) -> tuple[float, Floats]:
    """The probability from which a label applies, for the best F1: overall, and per label."""
    if truth.sum() < FEWEST_POSITIVES:
        return 0.5, np.full(truth.shape[1], 0.5)
    chosen = [probabilities >= cut for cut in CUT_GRID]
    hits = np.array([(choice & truth).sum(axis=0) for choice in chosen])
    sizes = np.array([choice.sum(axis=0) for choice in chosen]) + truth.sum(axis=0)
    shared = _peak(hits.sum(axis=1) / sizes.sum(axis=1))
    own = [_peak(curve) for curve in (hits / np.maximum(sizes, 1)).T]
    return shared, np.where(truth.sum(axis=0) >= FEWEST_POSITIVES, own, shared)


def _peak(f1: Floats) -> float:
    """The middle of the curve's top, which is steadier than its highest point."""
    return float(CUT_GRID[f1 >= 0.98 * f1.max()].mean())
