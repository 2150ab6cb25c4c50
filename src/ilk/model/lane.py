"""Fitting the fast lane: which texts the token classifier may answer alone."""

from dataclasses import dataclass, replace

import numpy as np

from ilk.classifiers.base import Queries
from ilk.classifiers.calibration import Calibration
from ilk.classifiers.fast_lane import (
    MIN_HELD_OUT_FOR_LANE,
    FamiliarityEstimator,
    LaneEvidence,
    decision_margin,
    fit_gate,
)
from ilk.classifiers.probability import fit_scaler
from ilk.classifiers.thresholds import MIN_LABELLED
from ilk.classifiers.token_features import is_long
from ilk.data import off_topic_texts
from ilk.encoders import Encoder, TokenBatch, is_fitted
from ilk.model.calibrator import Calibrator
from ilk.model.cross_validation import FittedHeads, FoldScores
from ilk.model.fitted import FastLaneModel

MIN_HELD_OUT_FOR_FAST = 300  # with fewer, the token classifier's rejection is a guess
USUAL_ERROR = 0.02  # under a higher precision, the lane may lose that much less
ENOUGH_TRAFFIC = 500  # held-out texts that are not rejected
MAX_OFF_TOPIC_TOKENS = 400
RADIUS_PROBES, RADIUS_NEIGHBORS, RADIUS_QUANTILE = 500, 4, 0.2


@dataclass(frozen=True)
class LaneScores:
    """Of the texts that the token classifier has not seen."""

    examples: FoldScores
    traffic: FoldScores
    off_topic: FoldScores
    sample: FoldScores


def fit_lane(
    estimator: FamiliarityEstimator,
    scores: LaneScores,
    *,
    calibrator: Calibrator,
    calibration: Calibration,
    encoder: Encoder,
    edit_radius: float,
) -> FastLaneModel:
    """`calibration` is `blend`'s."""
    # A threshold that was set by hand is on `blend`'s scale.
    calibrate = replace(calibrator, policy=replace(calibrator.policy, threshold=None))
    on_folds, on_sample = (estimator.scores(s.by_tokens) for s in (scores.examples, scores.sample))
    own = calibrate(on_folds, on_sample, 1.0, encoder.off_topic.cosine_floor)
    if len(scores.examples) < MIN_LABELLED <= len(scores.traffic):  # `blend` must do as the truth
        logits, by_blend = scores.traffic.by_tokens.logits, scores.traffic.blend.by_label
        scaler = fit_scaler(
            logits, calibration.scaler(by_blend), 1.0, calibrator.points.multi_label
        )
        own = replace(own, scaler=scaler)

    # Traffic shows how people really write, so where there is enough of it, it alone is the judge.
    judges = scores.traffic
    if calibration.passes(judges.blend).sum() < ENOUGH_TRAFFIC:
        judges = FoldScores.join([scores.examples, judges])
    gate, shut_because = None, _why_shut(calibrator, len(judges), encoder)
    if shut_because is None:
        every = (judges, scores.off_topic, scores.sample)
        gate = fit_gate(*(_evidence(each, estimator, calibration, own) for each in every))
    enough = int(calibrator.not_near_duplicate.sum()) >= MIN_HELD_OUT_FOR_FAST
    return FastLaneModel(
        estimator=estimator,
        calibration=own,
        trusted=enough and not encoder.spec.is_precomputed,
        gate=gate,
        shut_because=shut_because or "on held-out texts it could not take enough of them safely",
        edit_radius=edit_radius,
    )


def _why_shut(calibrator: Calibrator, held_out: int, encoder: Encoder) -> str | None:
    """What rules the fast lane out, before any evidence is weighed."""
    points, policy = calibrator.points, calibrator.policy
    if policy.threshold is not None:
        return "a fixed threshold needs exact scores"
    if len(points.labels) < 2:
        return "it needs at least two labels"
    if encoder.spec.is_precomputed:
        return "with your own vectors there is no encoder to skip"
    if held_out < MIN_HELD_OUT_FOR_LANE:
        unseen = " that the encoder was not tuned on" if is_fitted(encoder.spec) else ""
        return f"it needs {MIN_HELD_OUT_FOR_LANE:,} examples{unseen} as evidence, or some traffic"
    return None


def _evidence(
    scores: FoldScores, estimator: FamiliarityEstimator, blends: Calibration, own: Calibration
) -> LaneEvidence:
    decided, by_tokens = blends.decisions(scores.blend), scores.by_tokens
    probabilities = decided.probabilities
    if own.label_thresholds:  # multi-label: each label on which the two differ costs its share
        distances = probabilities - blends.cuts
        differ = (distances >= 0) != (own.scaler(by_tokens.logits) >= own.cuts)
        loss = np.minimum(np.abs(distances * differ).sum(axis=1), 1)
    else:
        weighted = probabilities * blends.rule.weights
        own_best = own.rule.decide(own.scaler(by_tokens.logits))[1]
        loss = np.minimum(weighted.max(axis=1) - weighted[np.arange(len(scores)), own_best], 1)
    return LaneEvidence(
        margin=decision_margin(by_tokens, own),
        familiarity=estimator.scores(by_tokens).familiarity,
        rejected=~decided.kept,
        loss=loss * max(USUAL_ERROR / (1 - (blends.certified_precision or 0)), 1),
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


def edit_radius(whole: FittedHeads) -> float:
    """How far apart, by their static vectors, a text and its nearest examples can be."""
    index = whole.points.index
    probes = index.unit_vectors(np.arange(min(len(index), RADIUS_PROBES)))
    found = index.search(probes, 1 + RADIUS_NEIGHBORS, "cosine", whole.points.present).points
    vocabulary = whole.heads.lane_classifier.vocabulary
    rows, places = np.unique(found, return_inverse=True)
    static = vocabulary.transform(whole.tokens.take(rows), whole.token_embeddings).static[places]
    cosines = np.einsum("qd,qkd->qk", static[:, 0], static[:, 1:])
    return float(np.quantile(cosines, RADIUS_QUANTILE)) if cosines.size else -1.0
