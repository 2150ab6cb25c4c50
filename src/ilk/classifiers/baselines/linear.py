"""Logistic regression over a text's vector, its TF-IDF, or both.

Each kind of feature gets a regression and a penalty of its own. Rows held out of the training rows
choose the penalties, and how much each regression counts.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Sparse, sigmoid, softmax, unit
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.tfidf import Terms
from ilk.classifiers.baselines.training_set import TrainingSet
from ilk.classifiers.logistic import Linear, WeightedTargets, fit_logistic
from ilk.classifiers.token_features import MAX_COEFFICIENTS, MIN_FEATURES

KINDS = ("words", "pairs", "characters")
MAX_TERMS = 300_000
FEW_TEXTS = 1_000  # among fewer, even a term that is seen once is kept
FIRST_PENALTY, PENALTY_STEP, MAX_STEPS = 1 / 4, 4.0, 5
INNER_FOLDS, ENOUGH_INNER_ROWS = 3, 2_000


@dataclass(frozen=True)
class Regression:
    reads_vectors: bool
    terms: tuple[Terms, ...]
    linear: Linear
    multi_label: bool

    def probabilities(self, queries: Queries) -> Floats:
        dense = unit(queries.vectors) if self.reads_vectors else queries.vectors[:, :0]
        tfidf = [terms(queries.texts) for terms in self.terms]
        logits = self.linear.logits(dense, sp.hstack(tfidf, "csr") if tfidf else None)
        return sigmoid(logits) if self.multi_label else softmax(logits)


@dataclass(frozen=True)
class _Part:
    linear: Linear
    held_out: Floats
    """The logits of the inner folds' rows, each from a regression that had not seen it."""
    terms: tuple[Terms, ...] = ()


def fit_regression(spec: MethodSpec, training_set: TrainingSet) -> Regression:
    """With several labels a text, each is set to apply as often as it does in the held-out rows."""
    lessons = WeightedTargets(
        training_set.targets, _weights(training_set, "balanced" in spec), training_set.multi_label
    )
    folds = _inner_folds(training_set)
    parts = [
        training_set.shared(
            (fit, spec.variants), functools.partial(fit, training_set, lessons, folds)
        )
        for fit in {"logistic": [_meaning], "tfidf": [_wording]}.get(
            spec.model, [_meaning, _wording]
        )
    ]
    held_out = _take(lessons, np.concatenate([np.arange(0), *folds]))
    whole = _stack(parts, lessons, held_out)
    linear = whole.linear
    if training_set.multi_label and "balanced" in spec:
        linear = replace(linear, bias=linear.bias - _prior(lessons))
    elif training_set.multi_label and folds:
        shares = training_set.targets.mean(axis=0)
        cuts = [np.quantile(own, 1 - s) for own, s in zip(whole.held_out.T, shares, strict=True)]
        linear = replace(linear, bias=linear.bias - np.array(cuts, np.float32))
    return Regression(spec.reads_vectors, parts[-1].terms, linear, training_set.multi_label)


def _meaning(training_set: TrainingSet, lessons: WeightedTargets, folds: Sequence[Ints]) -> _Part:
    vectors = unit(training_set.queries.vectors)
    center, scale = vectors.mean(axis=0), 1 / np.sqrt(vectors.var(axis=0).sum() + 1e-6)
    part = _tuned(scale * (vectors - center), None, lessons, folds)
    dense = scale * part.linear.dense
    return replace(
        part, linear=replace(part.linear, dense=dense, bias=part.linear.bias - center @ dense)
    )


def _wording(training_set: TrainingSet, lessons: WeightedTargets, folds: Sequence[Ints]) -> _Part:
    texts = training_set.queries.texts
    room = min(max(MAX_COEFFICIENTS // len(training_set.labels), MIN_FEATURES), MAX_TERMS)
    fewest = 1 if len(texts) < FEW_TEXTS else 2
    terms, tfidf = zip(
        *(Terms.fit(k, texts, fewest, room // len(KINDS)) for k in KINDS), strict=True
    )
    part = _tuned(training_set.targets[:, :0], sp.hstack(tfidf, "csr"), lessons, folds)
    return replace(part, terms=terms)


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


def _take(lessons: WeightedTargets, rows: Ints) -> WeightedTargets:
    return WeightedTargets(lessons.targets[rows], lessons.weights[rows], lessons.multi_label)


def _tuned(
    dense: Floats, sparse: Sparse | None, lessons: WeightedTargets, folds: Sequence[Ints]
) -> _Part:
    """It steps from one penalty to the next for as long as the held-out loss falls."""

    @functools.cache
    def held_out(step: int) -> Floats:
        logits = [lessons.targets[:0]]
        for rows in folds:
            rest = np.setdiff1d(np.arange(len(dense)), rows)
            seen, unseen = (None, None) if sparse is None else (sparse[rest], sparse[rows])
            linear = fit_logistic(dense[rest], seen, _take(lessons, rest), penalty(step))
            logits.append(linear.logits(dense[rows], unseen))
        return np.concatenate(logits)

    def penalty(step: int) -> float:
        return FIRST_PENALTY * PENALTY_STEP**step

    truth, best = _take(lessons, np.concatenate([np.arange(0), *folds])), 0
    for way in (1, -1):
        while abs(best) < MAX_STEPS and _loss(held_out(best + way), truth) < _loss(
            held_out(best), truth
        ):
            best += way
    return _Part(fit_logistic(dense, sparse, lessons, penalty(best)), held_out(best))


def _loss(logits: Floats, lessons: WeightedTargets) -> float:
    logits = logits.astype(np.float64)
    if lessons.multi_label:
        normalizers = np.logaddexp(0, logits).sum(axis=1)
    else:
        normalizers = np.logaddexp.reduce(logits, axis=1)
    return float(lessons.weights @ (normalizers - (logits * lessons.targets).sum(axis=1)))


def _prior(lessons: WeightedTargets) -> Floats:
    """The logits of someone who cannot read."""
    shares = (lessons.weights @ lessons.targets + 0.5) / (lessons.weights.sum() + 1)
    logits: Floats = np.log(shares / (1 - shares) if lessons.multi_label else shares)
    return logits


def _stack(parts: Sequence[_Part], lessons: WeightedTargets, held_out: WeightedTargets) -> _Part:
    """One regression from that of the vector and that of the words."""
    if len(parts) == 1:
        return parts[0]
    from scipy.optimize import minimize

    prior, (meaning, wording) = _prior(lessons), parts

    def mix(shares: Floats, first: Floats, second: Floats) -> Floats:
        mixed: Floats = prior + shares[0] * (first - prior) + shares[1] * (second - prior)
        return mixed

    def cost(shares: Floats) -> float:
        doubt = float(((shares - 0.5) ** 2).sum())  # with few rows, the two count alike
        return _loss(mix(shares, meaning.held_out, wording.held_out), held_out) + doubt

    shares = minimize(cost, [0.5, 0.5], bounds=[(0, 2)] * 2, tol=1e-5).x.astype(np.float32)
    bias = mix(shares, meaning.linear.bias, wording.linear.bias)
    linear = Linear(shares[0] * meaning.linear.dense, shares[1] * wording.linear.sparse, bias)
    return _Part(linear, mix(shares, meaning.held_out, wording.held_out))
