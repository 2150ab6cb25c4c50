"""Fitting a collection: the heads, then thresholds and the fast lane from held-out folds."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints, Mask, Sparse
from ilk.classifiers.base import Points, Queries, Scores
from ilk.classifiers.blend import RIDGES, Blend
from ilk.classifiers.calibration import (
    Calibration,
    HeldOutScores,
    RejectionPolicy,
    calibrate,
    passes,
)
from ilk.classifiers.fast_lane import FamiliarityEstimator, LaneEvidence, fit_gate
from ilk.classifiers.folds import Split, splits
from ilk.classifiers.heads import Heads, Names, fit_heads, label_phrase
from ilk.classifiers.methods import Method
from ilk.classifiers.token_classifier import MARGIN, TokenPrediction
from ilk.data import off_topic_texts
from ilk.encoders import PRECOMPUTED, Encoder, OffTopicVectors, TokenBatch, tokenize_all
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.fitted import FastLaneModel, KeyIndex, Model, Traffic, as_points
from ilk.model.fold_groups import FoldGroups, tuned_on
from ilk.model.label_counts import distinct, label_matrix, tally
from ilk.parallel import map_threads, serial_blas
from ilk.records import Example, Progress, no_progress
from ilk.storage.embedding_cache import Embeddings
from ilk.storage.examples import CalibrationSample
from ilk.text.keys import canonical_keys, text_keys

NEAR_COPY = 0.95  # a held-out text this near a training one is easier than new traffic will be
MIN_HELD_OUT_FOR_FAST = 300  # held-out texts; with fewer, the lookup model's rejection is a guess
CELLS_IN_PARALLEL = 10_000_000  # texts x labels; larger fits take turns, to hold memory down
PLAIN_HELD_OUT = 2_000  # knn, centroid and threshold calibrate when first used, so on fewer
REACH_PROBES, REACH_NEIGHBORS, REACH_QUANTILE = 500, 4, 0.2


@dataclass(frozen=True)
class _Fitted:
    """Heads fitted on some points, and how to judge texts with them."""

    points: Points
    heads: Heads
    head_proba: Sparse
    token_embeddings: Floats

    @classmethod
    def of(cls, points: Points, tokens: TokenBatch, names: Names, encoder: Encoder) -> "_Fitted":
        mean_cosine_distance, token_embeddings = (
            mean_cosine_distance_of(points, encoder),
            encoder.token_embeddings,
        )
        heads = fit_heads(points, tokens, names, token_embeddings, mean_cosine_distance)
        stored = Queries(points.index.segments[0].unit_vectors, tokens)
        return cls(
            points, heads, heads.predict_proba_sparse(stored, token_embeddings), token_embeddings
        )

    @property
    def blend(self) -> Blend:
        return Blend(self.points, self.heads, self.token_embeddings, self.head_proba, {})

    def judge(self, queries: Queries) -> "_Verdict":
        token_prediction = self.heads.token_classifier.token_prediction(
            queries.tokens, self.token_embeddings
        )
        return _Verdict(self.blend.score_each(queries, RIDGES), token_prediction)


@dataclass(frozen=True)
class _Verdict:
    blend: list[Scores]
    """Under each of `RIDGES`."""
    token_prediction: TokenPrediction

    @classmethod
    def join(cls, parts: "Sequence[_Verdict]") -> "_Verdict":
        blend = [Scores.join(each) for each in zip(*(part.blend for part in parts), strict=True)]
        return cls(blend, TokenPrediction.join([part.token_prediction for part in parts]))


def fit_model(
    examples: Sequence[Example],
    sample: CalibrationSample,
    embeddings: Embeddings,
    encoder: Encoder,
    settings: dict[str, Any],
    progress: Progress = no_progress,
) -> Model:
    """The same examples give the same model, whatever their order."""
    with serial_blas():
        return _fit(examples, sample, embeddings, encoder, settings, progress)


def _fit(
    examples: Sequence[Example],
    sample: CalibrationSample,
    embeddings: Embeddings,
    encoder: Encoder,
    settings: dict[str, Any],
    progress: Progress,
) -> Model:
    keys, texts = distinct([example.text for example in examples])
    counted, segment = tally(examples, keys), Segment.of(keys, embeddings.at(keys))
    points = as_points(VectorIndex(segment), counted, settings["multi_label"])
    tokens, own_vectors = tokenize_all(encoder, texts), encoder.spec.name == PRECOMPUTED
    folds = FoldGroups.of(examples, keys, texts, encoder, settings["group"]).folds(encoder)
    fold_splits = list(splits(points, folds))
    whole, held_out = _fit_all(points, tokens, fold_splits, encoder, progress)

    rows = _held_out_rows(fold_splits)
    targets = points.targets[rows].toarray()
    not_near_duplicate = np.zeros(len(keys), bool)
    not_near_duplicate[rows] = (
        1 - held_out.blend[0].similarity > (1 - NEAR_COPY) * whole.heads.mean_cosine_distance
    )
    not_near_duplicate[rows] |= own_vectors  # how near is too near is known only for an encoder
    traffic = _traffic(sample, points, embeddings, encoder)
    sampled = whole.judge(traffic.queries)
    choice = _choose_ridge(
        [_fold_trial(scores, targets, not_near_duplicate[rows]) for scores in held_out.blend]
    )

    def calibrated(
        on_folds: Scores, on_sample: Scores, policy: RejectionPolicy, sharpness: float, floor: float
    ) -> Calibration:
        trials = (
            _fold_trial(on_folds, targets, not_near_duplicate[rows]),
            _sample_trial(on_sample, traffic),
        )
        return calibrate(*trials, policy, points, sharpness, floor)

    policy, blend = RejectionPolicy(**settings["policy"]), held_out.blend[choice]
    floor = encoder.off_topic.cosine_floor
    calibration = calibrated(blend, sampled.blend[choice], policy, Blend.sharpness, floor)

    # With too few held-out texts the lookup model never answers, and needs no off-topic ones.
    unrelated = encoder.off_topic.vectors[: None if len(rows) >= MIN_HELD_OUT_FOR_FAST else 0]
    off_topic = whole.judge(
        Queries(unrelated, encoder.tokenize(off_topic_texts()[: len(unrelated)]))
    )
    both = _Verdict.join([held_out, off_topic])
    estimate = FamiliarityEstimator.fit(
        both.token_prediction.gate_features, both.blend[choice].familiarity
    )
    fast = estimate.scores(held_out.token_prediction)
    fast_calibration = calibrated(
        fast, estimate.scores(sampled.token_prediction), replace(policy, threshold=None), 1.0, floor
    )

    def compare(verdict: _Verdict, loss: Floats) -> LaneEvidence:
        familiarity = estimate.scores(verdict.token_prediction).familiarity
        rejected = ~passes(calibration, verdict.blend[choice])
        return LaneEvidence(
            verdict.token_prediction.gate_features[:, MARGIN], familiarity, rejected, loss
        )

    # The lane estimates familiarity and probability, so it cannot honor an exact limit on either.
    exact = policy.threshold is not None or policy.precision is not None
    gate = None
    if not exact and not points.multi_label and len(points.labels) > 1:
        right = [
            _fold_trial(scores, targets, not_near_duplicate[rows]).right for scores in (blend, fast)
        ]
        gate = fit_gate(
            compare(held_out, right[0] - right[1]), compare(off_topic, np.zeros(len(unrelated)))
        )
    trusted = not own_vectors and not_near_duplicate.sum() >= MIN_HELD_OUT_FOR_FAST
    lane = FastLaneModel(estimate, fast_calibration, bool(trusted), gate, _reach(whole, tokens))
    return Model(
        segment=segment,
        tally=counted,
        multi_label=points.multi_label,
        by_canonical_key=KeyIndex.of(canonical_keys(texts)),
        folds=folds,
        not_near_duplicate=not_near_duplicate,
        traffic=traffic,
        heads=whole.heads,
        head_proba=whole.head_proba,
        ridge=RIDGES[choice],
        calibration=calibration,
        lane=lane,
    )


def fit_alone(points: Points, tokens: TokenBatch, encoder: Encoder) -> Blend:
    """`blend` with no folds, and so with no calibration."""
    return _Fitted.of(points, tokens, label_names(points, encoder), encoder).blend


def _fit_all(
    points: Points,
    tokens: TokenBatch,
    fold_splits: Sequence[Split],
    encoder: Encoder,
    progress: Progress,
) -> tuple[_Fitted, _Verdict]:
    """The model of all points, and what each fold's model makes of the points held out of it."""
    names = label_names(points, encoder)
    steps = itertools.count(1)

    def fit(split: Split | None) -> tuple[_Fitted | None, _Verdict]:
        fitted = _Fitted.of(split.train if split else points, tokens, names, encoder)
        rows = split.held_out if split else np.arange(0)
        verdict = fitted.judge(Queries(points.index.unit_vectors(rows), tokens.take(rows)))
        progress("Fitting", next(steps), 1 + len(fold_splits))
        return None if split else fitted, verdict

    progress("Fitting", 0, 1 + len(fold_splits))
    jobs = [None, *fold_splits]
    large = len(tokens) * len(points.labels) > CELLS_IN_PARALLEL
    results = list(map(fit, jobs)) if large else map_threads(fit, jobs)
    whole = next(fitted for fitted, _ in results if fitted)
    return whole, _Verdict.join([verdict for _, verdict in results])


def calibrate_plain(
    model: Model, method: Method, policy: RejectionPolicy, off_topic: OffTopicVectors
) -> Calibration:
    """The calibration of knn, centroid or threshold, on the fitted model's folds and sample."""
    points = model.points
    classifier = method.plain(points)
    fold_splits = list(splits(points, model.folds, PLAIN_HELD_OUT))
    parts = [classifier.score(model.queries(np.arange(0)))]
    parts += map_threads(
        lambda split: method.plain(split.train).score(model.queries(split.held_out)),
        fold_splits,
    )
    rows = _held_out_rows(fold_splits)
    return calibrate(
        _fold_trial(
            Scores.join(parts), points.targets[rows].toarray(), model.not_near_duplicate[rows]
        ),
        _sample_trial(classifier.score(model.traffic.queries), model.traffic),
        replace(policy, threshold=None),
        points,
        classifier.sharpness,
        off_topic.cosine_floor if method.metric == "cosine" else -off_topic.distance_floor,
    )


def _held_out_rows(fold_splits: Sequence[Split]) -> Ints:
    return np.concatenate([np.arange(0), *(split.held_out for split in fold_splits)])


def _fold_trial(scores: Scores, targets: Floats, not_near_duplicate: Mask) -> HeldOutScores:
    return HeldOutScores(
        scores,
        targets,
        np.ones_like(not_near_duplicate),
        not_near_duplicate,
        np.zeros_like(not_near_duplicate),
    )


def _sample_trial(scores: Scores, traffic: Traffic) -> HeldOutScores:
    return HeldOutScores(
        scores, traffic.targets.toarray(), traffic.has_label, traffic.in_scope, traffic.out_of_scope
    )


def _choose_ridge(trials: Sequence[HeldOutScores]) -> int:
    """The most accurate of `RIDGES`, unless it beats the first by less than a standard error."""
    best = int(np.argmax([trial.right.sum() for trial in trials]))
    gain = trials[best].right - trials[0].right
    return best if gain.sum() > np.sqrt((gain**2).sum() + 1) else 0


def mean_cosine_distance_of(points: Points, encoder: Encoder) -> float:
    """That of unrelated texts; with the user's own vectors, that of the examples."""
    if encoder.spec.name != PRECOMPUTED:
        return encoder.off_topic.mean_cosine_distance
    return OffTopicVectors(
        points.index.unit_vectors(np.arange(min(len(points.index), 2_000)))
    ).mean_cosine_distance


def label_names(points: Points, encoder: Encoder) -> Names:
    meaningless = points.is_unlabelled or encoder.spec.name == PRECOMPUTED
    named = [label for label in points.labels if label_phrase(label) and not meaningless]
    phrases = [label_phrase(label) for label in named]
    tokens = encoder.tokenize(phrases)
    vectors = encoder.embed(phrases, tokens) if named else points.index.unit_vectors(np.arange(0))
    label_sets = [(label,) for label in named]
    targets = label_matrix(label_sets, points.labels, np.arange(len(named)), len(named))
    return Names(Queries(vectors, tokens), targets)


def _traffic(
    sample: CalibrationSample, points: Points, embeddings: Embeddings, encoder: Encoder
) -> Traffic:
    texts = sample.texts
    label_sets = [example.labels for example in sample.in_scope] + [()] * len(sample.out_of_scope)
    targets = label_matrix(label_sets, points.labels, np.arange(len(texts)), len(texts))
    inside = np.arange(len(texts)) < len(sample.in_scope)
    unseen = (points.index.locate(text_keys(texts)) < 0) & ~tuned_on(encoder, texts)
    has_label = unseen & (targets.sum(axis=1) > 0)
    # A text under a label that the collection lacks is not in-scope traffic.
    unlabelled = np.array([not labels for labels in label_sets], bool)
    in_scope = has_label | (unseen & inside & unlabelled)
    queries = Queries(embeddings.of(texts), encoder.tokenize(texts))
    return Traffic(queries, targets, has_label, in_scope, unseen & ~inside)


def _reach(whole: _Fitted, tokens: TokenBatch) -> float:
    """How far apart, to the lookup model, a text and its nearest examples can be."""
    index = whole.points.index
    probes = index.unit_vectors(np.arange(min(len(index), REACH_PROBES)))
    found = index.search(probes, 1 + REACH_NEIGHBORS, "cosine", whole.points.present).points
    static = whole.heads.token_classifier.token_prediction(
        tokens.take(found.ravel()), whole.token_embeddings
    ).static
    static = static.reshape(*found.shape, static.shape[1])
    cosines = np.einsum("qd,qkd->qk", static[:, 0], static[:, 1:])
    return float(np.quantile(cosines, REACH_QUANTILE)) if cosines.size else -1.0
