"""Logistic regression for all labels in one solve, over dense and sparse features together.

scikit-learn's solver works in float64 with no preconditioner, on one kind of matrix at a time,
and would take most of a build.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Sparse, sigmoid

MAX_STEPS = 20
MEMORY = 3
TOLERANCE = 2e-3  # a step that lowers the loss by less than this share is the last
CURVATURE = 0.1  # a typical p(1 - p) summed over labels; it only sets the speed of the descent
RANK_TOLERANCE = 1e-10  # of the largest eigenvalue; below it, an axis is rounding error


@dataclass(frozen=True)
class WeightedTargets:
    """What a model is to learn: (rows, labels) targets, and a weight per row."""

    targets: Floats
    weights: Floats
    multi_label: bool


@dataclass(frozen=True)
class Linear:
    dense: Floats
    sparse: Floats
    bias: Floats

    def logits(self, dense: Floats, sparse: Sparse | None = None) -> Floats:
        logits: Floats = dense @ self.dense + self.bias
        if sparse is not None:
            logits += sparse @ self.sparse
        return logits


def fit_logistic(
    dense: Floats, sparse: Sparse | None, training: WeightedTargets, penalty: float
) -> Linear:
    """Minimize the weighted log loss plus `penalty` / 2 times the squared coefficients."""
    rows, labels = training.targets.shape
    weights = training.weights.astype(np.float32)
    wanted = training.targets * weights[:, None]
    # Turning the dense features to their principal axes and scaling every feature by its
    # curvature preconditions the problem, which then takes few steps.
    dense = np.hstack([dense, np.ones((rows, 1), np.float32)])
    squared_norms, basis = _principal_axes(dense)
    if sparse is not None:
        squared_norms = np.concatenate([squared_norms, (sparse * sparse).sum(axis=0)])
    scale = (np.maximum(squared_norms, 0) * CURVATURE / labels + penalty).astype(np.float32) ** -0.5
    width = basis.shape[1]
    basis = basis.astype(np.float32) * scale[:width]
    dense = dense @ basis
    if sparse is not None:
        sparse = sparse.copy()
        sparse.data *= scale[width:][sparse.indices]
    decay = (penalty * scale**2)[:, None]

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        logits = dense @ coefficients[:width]
        if sparse is not None:
            logits += sparse @ coefficients[width:]
        loss = -_dot(logits, wanted)
        normalizers, errors = _normalize(logits, training.multi_label)
        errors *= weights[:, None]
        errors -= wanted
        gradient = decay * coefficients
        loss += float(normalizers @ weights) + _dot(gradient, coefficients) / 2
        gradient[:width] += dense.T @ errors
        if sparse is not None:
            gradient[width:] += sparse.T @ errors
        return loss, gradient

    found = _minimize(loss_and_gradient, np.zeros((len(scale), labels), np.float32))
    plain = basis @ found[:width]
    return Linear(plain[:-1], found[width:] * scale[width:, None], plain[-1])


def _principal_axes(features: Floats) -> tuple[Floats, Floats]:
    """The sum of squares along each axis, and the axes as columns.

    Penalized coefficients lie in the span of the rows. So with fewer rows than columns, only the
    axes of that span are found, from a rows x rows matrix.
    """
    rows, columns = features.shape
    if rows >= columns:
        return np.linalg.eigh((features.T @ features).astype(np.float64))
    exact = features.astype(np.float64)
    squared_norms, mixtures = np.linalg.eigh(exact @ exact.T)
    spanned = squared_norms > RANK_TOLERANCE * squared_norms.max(initial=0)
    return squared_norms[spanned], exact.T @ (
        mixtures[:, spanned] / np.sqrt(squared_norms[spanned])
    )


def _normalize(logits: Floats, multi_label: bool) -> tuple[Floats, Floats]:
    """Each row's log partition function, and the probabilities. It overwrites `logits`."""
    if multi_label:
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return softplus.sum(axis=1), sigmoid(logits)
    top = logits.max(axis=1)
    logits -= top[:, None]
    np.exp(logits, out=logits)
    totals = logits.sum(axis=1)
    logits /= totals[:, None]
    return top + np.log(totals), logits


def _dot(left: Floats, right: Floats) -> float:
    return float(np.vdot(left, right))


def _minimize(objective: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """L-BFGS with backtracking, in float32."""
    loss, gradient = objective(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
    for _ in range(MAX_STEPS):
        step = _descent(gradient, history)
        for _ in range(12):
            trial = point + step
            new_loss, new_gradient = objective(trial)
            if new_loss < loss:
                break
            step *= 0.25
        else:
            return point
        change = new_gradient - gradient
        if (curvature := _dot(step, change)) > 0:
            history.append((step, change, curvature))
        converged = len(history) == MEMORY and loss - new_loss < TOLERANCE * new_loss
        point, loss, gradient = trial, new_loss, new_gradient
        if converged:
            break
    return point


def _descent(gradient: Floats, history: deque[tuple[Floats, Floats, float]]) -> Floats:
    if not history:
        return gradient * -CURVATURE
    direction, amounts = -gradient, []
    for step, change, curvature in reversed(history):
        amounts.append(_dot(step, direction) / curvature)
        direction -= amounts[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / _dot(change, change)
    for (step, change, curvature), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - _dot(change, direction) / curvature) * step
    return direction
