"""Logistic regression over a text's vector, its TF-IDF, or both.

Each kind of feature gets a regression and a penalty of its own. Rows held out of the training rows
choose the penalties, and how much each regression counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Sparse, sigmoid, softmax, unit
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.tfidf import Tfidf
from ilk.classifiers.baselines.training_set import TrainingSet
from ilk.classifiers.logistic import Linear, WeightedTargets, fit_logistic
from ilk.classifiers.token_features import MAX_COEFFICIENTS, MIN_FEATURES

ANALYZERS = ("words", "pairs", "characters")
MAX_TERMS = 300_000
FEW_TEXTS = 1_000  # among fewer, even a term that is seen once is kept
FIRST_PENALTY, PENALTY_STEP, MAX_STEPS = 1 / 4, 4.0, 5
INNER_FOLDS, ENOUGH_INNER_ROWS = 3, 2_000


@dataclass(frozen=True)
class Regression:
    reads_vectors: bool
    vectorizers: tuple[Tfidf, ...]
    linear: Linear
    multi_label: bool

    def predict_proba(self, queries: Queries) -> Floats:
        dense = unit(queries.vectors) if self.reads_vectors else queries.vectors[:, :0]
        tfidf = [vectorizer(queries.texts) for vectorizer in self.vectorizers]
        logits = self.linear.logits(dense, sp.hstack(tfidf, "csr") if tfidf else None)
        return sigmoid(logits) if self.multi_label else softmax(logits)


@dataclass(frozen=True)
class _Component:
    linear: Linear
    held_out: Floats
    """The logits of the inner folds' rows, each from a regression that had not seen it."""
    vectorizers: tuple[Tfidf, ...] = ()


def fit_regression(spec: MethodSpec, training_set: TrainingSet) -> Regression:
    """If multi-label, biases are set so that each label is predicted as often as it occurs."""
    weights = _weights(training_set, "balanced" in spec)
    weighted = WeightedTargets(training_set.targets, weights, training_set.multi_label)
    folds = _inner_folds(training_set)
    fits = {
        "logistic": [_fit_on_vectors],
        "tfidf": [_fit_on_tfidf],
        "hybrid": [_fit_on_vectors, _fit_on_tfidf],
    }
    parts = [
        training_set.cache.get((fit, spec.variants), partial(fit, training_set, weighted, folds))
        for fit in fits[spec.model]
    ]
    held_out = _take(weighted, np.concatenate([np.arange(0), *folds]))
    whole = _stack(parts, weighted, held_out)
    linear = whole.linear
    if training_set.multi_label and "balanced" in spec:
        linear = replace(linear, bias=linear.bias - _prior(weighted))
    elif training_set.multi_label and folds:
        shares = training_set.targets.mean(axis=0)
        cuts = [np.quantile(own, 1 - s) for own, s in zip(whole.held_out.T, shares, strict=True)]
        linear = replace(linear, bias=linear.bias - np.array(cuts, np.float32))
    return Regression(spec.reads_vectors, parts[-1].vectorizers, linear, training_set.multi_label)


def _fit_on_vectors(
    training_set: TrainingSet, weighted: WeightedTargets, folds: Sequence[Ints]
) -> _Component:
    vectors = unit(training_set.queries.vectors)
    center, scale = vectors.mean(axis=0), 1 / np.sqrt(vectors.var(axis=0).sum() + 1e-6)
    part = _search_penalty(scale * (vectors - center), None, weighted, folds)
    dense = scale * part.linear.dense
    bias = part.linear.bias - center @ dense
    return replace(part, linear=replace(part.linear, dense=dense, bias=bias))


def _fit_on_tfidf(
    training_set: TrainingSet, weighted: WeightedTargets, folds: Sequence[Ints]
) -> _Component:
    texts = training_set.queries.texts
    room = min(max(MAX_COEFFICIENTS // training_set.n_outputs, MIN_FEATURES), MAX_TERMS)
    min_count = 1 if len(texts) < FEW_TEXTS else 2
    fitted = [Tfidf.fit(each, texts, min_count, room // len(ANALYZERS)) for each in ANALYZERS]
    vectorizers, tfidf = zip(*fitted, strict=True)
    part = _search_penalty(training_set.targets[:, :0], sp.hstack(tfidf, "csr"), weighted, folds)
    return replace(part, vectorizers=vectorizers)


def _weights(training_set: TrainingSet, balanced: bool) -> Floats:
    """If `balanced`, all groups weigh the same, and then so do all labels."""
    if not balanced:
        return np.ones(len(training_set.targets), np.float32)
    weights = 1 / training_set.group_sizes
    total = weights.sum()
    if not training_set.multi_label:
        weights = weights / (training_set.targets @ (weights @ training_set.targets))
    scaled: Floats = (weights * total / weights.sum()).astype(np.float32)
    return scaled


def _inner_folds(training_set: TrainingSet) -> list[Ints]:
    folds: list[Ints] = []
    for fold in range(INNER_FOLDS):
        rows = np.flatnonzero(training_set.parts % INNER_FOLDS == fold)
        if 0 < len(rows) < len(training_set.parts) and sum(map(len, folds)) < ENOUGH_INNER_ROWS:
            folds.append(rows)
    return folds


def _take(weighted: WeightedTargets, rows: Ints) -> WeightedTargets:
    return WeightedTargets(weighted.targets[rows], weighted.weights[rows], weighted.multi_label)


def _search_penalty(
    dense: Floats, sparse: Sparse | None, weighted: WeightedTargets, folds: Sequence[Ints]
) -> _Component:
    """Step from one penalty to the next for as long as the held-out loss falls."""

    @cache
    def held_out(step: int) -> Floats:
        logits = [weighted.targets[:0]]
        for rows in folds:
            rest = np.setdiff1d(np.arange(len(dense)), rows)
            seen, unseen = (None, None) if sparse is None else (sparse[rest], sparse[rows])
            linear = fit_logistic(dense[rest], seen, _take(weighted, rest), penalty(step))
            logits.append(linear.logits(dense[rows], unseen))
        return np.concatenate(logits)

    def penalty(step: int) -> float:
        return FIRST_PENALTY * PENALTY_STEP**step

    def loss(step: int) -> float:
        return _loss(held_out(step), truth)

    truth = _take(weighted, np.concatenate([np.arange(0), *folds]))
    best = 0
    for direction in (1, -1):
        while abs(best) < MAX_STEPS and loss(best + direction) < loss(best):
            best += direction
    return _Component(fit_logistic(dense, sparse, weighted, penalty(best)), held_out(best))


def _loss(logits: Floats, weighted: WeightedTargets) -> float:
    logits = logits.astype(np.float64)
    if weighted.multi_label:
        normalizers = np.logaddexp(0, logits).sum(axis=1)
    else:
        normalizers = np.logaddexp.reduce(logits, axis=1)
    return float(weighted.weights @ (normalizers - (logits * weighted.targets).sum(axis=1)))


def _prior(weighted: WeightedTargets) -> Floats:
    """The logits of the labels' frequencies."""
    shares = (weighted.weights @ weighted.targets + 0.5) / (weighted.weights.sum() + 1)
    logits: Floats = np.log(shares / (1 - shares) if weighted.multi_label else shares)
    return logits


def _stack(
    parts: Sequence[_Component], weighted: WeightedTargets, held_out: WeightedTargets
) -> _Component:
    """A weighted sum of the regression on vectors and the one on TF-IDF."""
    if len(parts) == 1:
        return parts[0]
    from scipy.optimize import minimize

    prior, (dense, sparse) = _prior(weighted), parts

    def mix(shares: Floats, first: Floats, second: Floats) -> Floats:
        mixed: Floats = prior + shares[0] * (first - prior) + shares[1] * (second - prior)
        return mixed

    def cost(shares: Floats) -> float:
        shrinkage = float(((shares - 0.5) ** 2).sum())  # with few rows, the two count alike
        return _loss(mix(shares, dense.held_out, sparse.held_out), held_out) + shrinkage

    shares = minimize(cost, [0.5, 0.5], bounds=[(0, 2)] * 2, tol=1e-5).x.astype(np.float32)
    bias = mix(shares, dense.linear.bias, sparse.linear.bias)
    linear = Linear(shares[0] * dense.linear.dense, shares[1] * sparse.linear.sparse, bias)
    return _Component(linear, mix(shares, dense.held_out, sparse.held_out))
