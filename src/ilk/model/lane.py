"""Fitting the fast lane: which texts the token classifier may answer alone."""

from dataclasses import replace

import numpy as np

from ilk.classifiers.base import Queries
from ilk.classifiers.calibration import Calibration
from ilk.classifiers.fast_lane import (
    MIN_HELD_OUT_FOR_LANE,
    FamiliarityEstimator,
    LaneEvidence,
    fit_gate,
)
from ilk.classifiers.token_features import is_long
from ilk.data import off_topic_texts
from ilk.encoders import Encoder, TokenBatch, is_fitted
from ilk.model.calibrator import Calibrator
from ilk.model.cross_validation import FittedHeads, FoldScores
from ilk.model.fitted import FastLaneModel

MIN_HELD_OUT_FOR_FAST = 300  # with fewer, the token classifier's rejection is a guess
MAX_OFF_TOPIC_TOKENS = 400
RADIUS_PROBES, RADIUS_NEIGHBORS, RADIUS_QUANTILE = 500, 4, 0.2


def fit_lane(
    estimator: FamiliarityEstimator,
    held_out: FoldScores,
    off_topic: FoldScores,
    on_sample: FoldScores,
    *,
    calibrator: Calibrator,
    calibration: Calibration,
    encoder: Encoder,
    edit_radius: float,
) -> FastLaneModel:
    """`calibration` is `blend`'s."""
    shut_because = _why_shut(calibrator, len(held_out.by_tokens.best), encoder)
    gate = None
    if shut_because is None:
        scored = (held_out, off_topic, on_sample)
        gate = fit_gate(*(_evidence(scores, estimator, calibration) for scores in scored))
    # A threshold that was set by hand is on `blend`'s scale.
    calibrator = replace(calibrator, policy=replace(calibrator.policy, threshold=None))
    on_folds, floor = estimator.scores(held_out.by_tokens), encoder.off_topic.cosine_floor
    enough = int(calibrator.not_near_duplicate.sum()) >= MIN_HELD_OUT_FOR_FAST
    return FastLaneModel(
        estimator=estimator,
        calibration=calibrator(on_folds, estimator.scores(on_sample.by_tokens), 1.0, floor),
        trusted=enough and not encoder.spec.is_precomputed,
        gate=gate,
        shut_because=shut_because or "on held-out examples it could not take enough texts safely",
        edit_radius=edit_radius,
    )


def _why_shut(calibrator: Calibrator, held_out: int, encoder: Encoder) -> str | None:
    """What rules the fast lane out, before any evidence is weighed."""
    points, policy = calibrator.points, calibrator.policy
    if policy.threshold is not None or policy.precision is not None:
        return "a fixed threshold or a precision needs exact scores"
    if points.multi_label or len(points.labels) < 2:
        return "it needs one label a text, and at least two labels"
    if encoder.spec.is_precomputed:
        return "with your own vectors there is no encoder to skip"
    if held_out < MIN_HELD_OUT_FOR_LANE:
        unseen = " that the encoder was not tuned on" if is_fitted(encoder.spec) else ""
        return f"it needs {MIN_HELD_OUT_FOR_LANE:,} examples{unseen} as evidence"
    return None


def _evidence(
    scores: FoldScores, estimator: FamiliarityEstimator, calibration: Calibration
) -> LaneEvidence:
    probabilities, by_tokens = calibration.scaler(scores.blend.by_label), scores.by_tokens
    of_tokens_label = probabilities[np.arange(len(probabilities)), by_tokens.best]
    return LaneEvidence(
        margin=by_tokens.margin,
        familiarity=estimator.scores(by_tokens).familiarity,
        rejected=~calibration.passes(scores.blend),
        loss=probabilities.max(axis=1) - of_tokens_label,
    )


def off_topic_queries(encoder: Encoder, examples: TokenBatch, held_out: int) -> Queries:
    """The bundled texts. With too few held-out ones the token classifier never answers."""
    vectors = encoder.off_topic.vectors[: None if held_out >= MIN_HELD_OUT_FOR_LANE else 0]
    tokens = encoder.tokenize(off_topic_texts()[: len(vectors)])
    if len(tokens) and is_long(examples):
        # Or length alone would tell them apart. So every other one runs on into those after it.
        sizes = np.minimum(np.resize(examples.sizes, len(tokens)), MAX_OFF_TOPIC_TOKENS)
        sizes[1::2] = 0
        repeated = replace(tokens, ids=np.tile(tokens.ids, 2))
        tokens = repeated.spans(slice(None), np.maximum(sizes, tokens.sizes))
    return Queries(vectors, tokens)


def edit_radius(whole: FittedHeads, tokens: TokenBatch) -> float:
    """How far apart, by their static vectors, a text and its nearest examples can be."""
    index = whole.points.index
    probes = index.unit_vectors(np.arange(min(len(index), RADIUS_PROBES)))
    found = index.search(probes, 1 + RADIUS_NEIGHBORS, "cosine", whole.points.present).points
    vocabulary = whole.heads.token_classifier.vocabulary
    rows, places = np.unique(found, return_inverse=True)
    static = vocabulary.transform(tokens.take(rows), whole.token_embeddings).static[places]
    cosines = np.einsum("qd,qkd->qk", static[:, 0], static[:, 1:])
    return float(np.quantile(cosines, RADIUS_QUANTILE)) if cosines.size else -1.0
