"""Scores to calibrated probabilities, and to label sets in a multi-label collection."""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Mask, sigmoid, softmax

MIN_POSITIVES = 10  # a label with fewer held-out examples takes the shared threshold
THRESHOLD_GRID = np.linspace(0.05, 0.7, 27)
TIE_STEEPNESS, MAX_RIVALS = 3.0, 4
MIN_PROBABILITY = 1e-3  # it keeps one wrong label from outweighing many texts
RUNNER_UP_SLOPES = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8)  # as multiples of the best label's slope


@dataclass(frozen=True)
class PlattScaler:
    """A label's probability is a sigmoid of `slope * x + offset`.

    With several labels a text, x is the label's score. With one, x is the best label's margin over
    the next, and the others share what is left by a softmax. A softmax over all the scores would
    have to be so steep, to outweigh a hundred idle labels, that every close call looked certain.
    """

    slope: float
    offset: float
    runner_up_slope: float | None = None
    """None with several labels a text."""

    def __call__(self, scores: Floats) -> Floats:
        if self.runner_up_slope is None:
            return sigmoid(self.slope * scores + self.offset)
        if scores.shape[1] == 1:
            return np.ones_like(scores)
        best, margin, others = _margin(scores)
        shares = softmax(self.runner_up_slope * others)
        second = shares.max(axis=1)
        # Whatever the offset, a tie among a few labels gives each its share.
        rivals = np.exp(-TIE_STEEPNESS * self.slope * margin) / np.maximum(second, 1 / MAX_RIVALS)
        probability = np.minimum(sigmoid(self.slope * margin + self.offset), 1 / (1 + rivals))
        probability = np.maximum(probability, second / (0.9999 + second))
        shares *= 1 - probability[:, None]
        shares[best] = probability
        return shares


def _margin(scores: Floats) -> tuple[tuple[np.ndarray, np.ndarray], Floats, Floats]:
    """The best scores' places, their margin, and the scores without them."""
    best = np.arange(len(scores)), scores.argmax(axis=1)
    others = scores.copy()
    others[best] = -np.inf
    return best, scores[best] - others.max(axis=1), others


def fit_scaler(scores: Floats, targets: Floats, sharpness: float, multi_label: bool) -> PlattScaler:
    """The scaling with the least log loss; with little evidence it stays near `sharpness`."""
    if multi_label:
        middle = float(scores.max(axis=1).mean() + scores.mean()) / 2 if len(scores) else 0.5
        slope, offset = _fit_sigmoid(scores.ravel() - middle, targets.ravel(), sharpness)
        return PlattScaler(slope, offset - slope * middle)
    if scores.shape[1] == 1:
        return PlattScaler(sharpness, 0.0, sharpness)
    best, margin, others = _margin(scores)
    slope, offset = _fit_sigmoid(margin, targets[best], sharpness)
    wrong = targets[best] < 0.5
    if not wrong.any():
        return PlattScaler(slope, offset, slope)
    others, truth = others[wrong], targets[wrong]
    fits = [(truth * np.log(softmax(f * slope * others) + 1e-6)).sum() for f in RUNNER_UP_SLOPES]
    return PlattScaler(slope, offset, slope * RUNNER_UP_SLOPES[int(np.argmax(fits))])


def log_losses(scores: Floats, targets: Floats, sharpness: float, multi_label: bool) -> Floats:
    """Per text, the log loss of these scores at their best scaling."""
    probabilities = fit_scaler(scores, targets, sharpness, multi_label)(scores)
    likelihood = targets * np.log(probabilities + MIN_PROBABILITY)
    if multi_label:
        likelihood += (1 - targets) * np.log(1 - probabilities + MIN_PROBABILITY)
    losses: Floats = -likelihood.sum(axis=1)
    return losses


def _fit_sigmoid(x: Floats, truth: Floats, slope: float) -> tuple[float, float]:
    """Platt scaling by damped Newton steps, with a normal prior about (`slope`, 0)."""
    design = np.column_stack([slope * x.astype(np.float64), np.ones(len(x))])
    prior, stiffness = np.array([1.0, 0.0]), np.array([4.0, 1.0])
    at = prior.copy()
    for _ in range(50):
        probabilities = sigmoid(design @ at)
        gradient = design.T @ (probabilities - truth) + stiffness * (at - prior)
        curvature = (design.T * (probabilities * (1 - probabilities))) @ design + np.diag(stiffness)
        step = np.linalg.solve(curvature, gradient)
        at -= step / max(1.0, 2 * np.abs(step).max())
        if np.abs(step).max() < 1e-4:
            break
    return slope * max(float(at[0]), 0.01), float(at[1])


def fit_label_thresholds(probabilities: Floats, truth: Mask) -> tuple[float, Floats]:
    """The probability from which a label applies, for the best F1: overall, and per label."""
    if truth.sum() < MIN_POSITIVES:
        return 0.5, np.full(truth.shape[1], 0.5)
    chosen = [probabilities >= cut for cut in THRESHOLD_GRID]
    hits = np.array([(choice & truth).sum(axis=0) for choice in chosen])
    sizes = np.array([choice.sum(axis=0) for choice in chosen]) + truth.sum(axis=0)
    shared = _peak(hits.sum(axis=1) / sizes.sum(axis=1))
    own = [_peak(curve) for curve in (hits / np.maximum(sizes, 1)).T]
    return shared, np.where(truth.sum(axis=0) >= MIN_POSITIVES, own, shared)


def _peak(f1: Floats) -> float:
    """The middle of the curve's top, which is steadier than its highest point."""
    return float(THRESHOLD_GRID[f1 >= 0.98 * f1.max()].mean())
