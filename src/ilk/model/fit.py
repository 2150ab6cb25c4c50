"""Fitting a collection. `fit_model` lists the steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Points, Queries, Scores, is_right
from ilk.classifiers.blend import RIDGES, Blend
from ilk.classifiers.calibration import Calibration, HeldOutScores, calibrate
from ilk.classifiers.fast_lane import (
    MIN_HELD_OUT_FOR_LANE,
    FamiliarityEstimator,
    LaneEvidence,
    fit_gate,
)
from ilk.classifiers.folds import NEVER, splits
from ilk.classifiers.methods import Method
from ilk.config import CalibrationSample, RejectionPolicy, Settings
from ilk.data import off_topic_texts
from ilk.encoders import Encoder, OffTopicVectors, TokenBatch, tokenize_all
from ilk.encoders.embeddings import Embeddings
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.cross_validation import FittedHeads, FoldScores, cross_validate, held_out_rows
from ilk.model.fitted import EncodedSample, FastLaneModel, KeyIndex, Model, as_points
from ilk.model.fold_groups import FoldGroups, tuned_on
from ilk.model.label_counts import count_labels, distinct, label_matrix
from ilk.parallel import map_threads, serial_blas
from ilk.records import Example, Progress, no_progress
from ilk.text.keys import canonical_keys, text_keys

NEAR_DUPLICATE = 0.95  # a held-out text this near a training one is easier than new traffic will be
MIN_HELD_OUT_FOR_FAST = 300  # with fewer, the token classifier's rejection is a guess
PLAIN_HELD_OUT = 2_000  # knn, centroid and threshold calibrate when first used, so on fewer
RADIUS_PROBES, RADIUS_NEIGHBORS, RADIUS_QUANTILE = 500, 4, 0.2


@dataclass(frozen=True)
class _Calibrator:
    """What is known about the held-out examples and the user's sample, whatever scores them."""

    points: Points
    targets: Floats
    not_near_duplicate: Mask
    sample: EncodedSample
    policy: RejectionPolicy

    def __call__(
        self, on_folds: Scores, on_sample: Scores, sharpness: float, floor: float
    ) -> Calibration:
        every = np.ones_like(self.not_near_duplicate)
        folds = HeldOutScores(
            on_folds, self.targets, every, in_scope=self.not_near_duplicate, out_of_scope=~every
        )
        sample = self.sample.scored(on_sample)
        return calibrate(folds, sample, self.policy, self.points, sharpness, floor)


@serial_blas()
def fit_model(
    examples: Sequence[Example],
    sample: CalibrationSample,
    embeddings: Embeddings,
    encoder: Encoder,
    settings: Settings,
    progress: Progress = no_progress,
) -> Model:
    """The same examples give the same model, whatever their order."""
    # 1. Index the distinct texts, each as one point with its label counts.
    keys, texts = distinct([example.text for example in examples])
    label_counts, segment = count_labels(examples, keys), Segment.of(keys, embeddings.at(keys))
    points = as_points(VectorIndex(segment), label_counts, settings.multi_label)
    tokens = tokenize_all(encoder, texts)

    # 2. Fit the heads, and score each fold with heads that have not seen it.
    folds = FoldGroups.of(examples, keys, texts, encoder, settings.group).folds(encoder)
    fold_splits = list(splits(points, folds))
    whole, held_out = cross_validate(points, tokens, fold_splits, encoder, progress)
    rows = held_out_rows(fold_splits)
    targets = points.targets[rows].toarray()
    not_near_duplicate = np.zeros(len(keys), bool)
    not_near_duplicate[rows] = _is_not_near_duplicate(held_out, whole, encoder)

    # 3. Choose how far to trust the neighbors' labels.
    ridge = _choose_ridge(held_out, targets)

    # 4. Calibrate the probabilities, and the threshold for rejection.
    encoded = _encode_sample(sample, points, embeddings, encoder)
    on_sample = whole.score(encoded.queries)
    calibrator = _Calibrator(points, targets, not_near_duplicate[rows], encoded, settings.policy)
    floor = encoder.off_topic.cosine_floor
    calibration = calibrator(held_out.blend[ridge], on_sample.blend[ridge], Blend.sharpness, floor)

    # 5. Find out which texts the token classifier may answer alone.
    lane = _fit_fast_lane(
        whole,
        held_out,
        on_sample,
        ridge=ridge,
        calibrator=calibrator,
        calibration=calibration,
        encoder=encoder,
        edit_radius=_edit_radius(whole, tokens),
        shut_because=_why_shut(points, folds, encoder, settings.policy),
    )
    return Model(
        segment=segment,
        label_counts=label_counts,
        multi_label=points.multi_label,
        by_canonical_key=KeyIndex.of(canonical_keys(texts)),
        folds=folds,
        not_near_duplicate=not_near_duplicate,
        sample=encoded,
        heads=whole.heads,
        head_proba=whole.head_proba,
        ridge=RIDGES[ridge],
        calibration=calibration,
        lane=lane,
    )


def calibrate_plain(
    model: Model, method: Method, policy: RejectionPolicy, off_topic: OffTopicVectors
) -> Calibration:
    """The calibration of a method that needs no training, on the model's folds and sample."""
    points = model.points
    classifier = method.plain(points)
    fold_splits = list(splits(points, model.folds, PLAIN_HELD_OUT))
    nothing = classifier.score(model.queries(np.arange(0)))  # there may be no fold to join
    on_folds = map_threads(
        lambda split: method.plain(split.train).score(model.queries(split.held_out)), fold_splits
    )
    rows = held_out_rows(fold_splits)
    calibrator = _Calibrator(
        points,
        points.targets[rows].toarray(),
        model.not_near_duplicate[rows],
        model.sample,
        replace(policy, threshold=None),  # one that was set by hand is on `blend`'s scale
    )
    floor = off_topic.cosine_floor if method.metric == "cosine" else -off_topic.distance_floor
    on_sample = classifier.score(model.sample.queries)
    return calibrator(Scores.join([nothing, *on_folds]), on_sample, classifier.sharpness, floor)


def _is_not_near_duplicate(held_out: FoldScores, whole: FittedHeads, encoder: Encoder) -> Mask:
    distance = 1 - held_out.blend[0].similarity
    far_enough: Mask = distance > (1 - NEAR_DUPLICATE) * whole.heads.mean_cosine_distance
    return far_enough | encoder.spec.is_precomputed  # of such vectors, "too near" is not known


def _choose_ridge(held_out: FoldScores, targets: Floats) -> int:
    """The most accurate of `RIDGES`, unless it beats the first by less than a standard error."""
    right = [is_right(scores, targets) for scores in held_out.blend]
    best = int(np.argmax([each.sum() for each in right]))
    gain = right[best] - right[0]
    return best if gain.sum() > np.sqrt((gain**2).sum() + 1) else 0


def _encode_sample(
    sample: CalibrationSample, points: Points, embeddings: Embeddings, encoder: Encoder
) -> EncodedSample:
    texts = sample.texts
    label_sets = [example.labels for example in sample.in_scope] + [()] * len(sample.out_of_scope)
    targets = label_matrix(label_sets, points.labels, np.arange(len(texts)), len(texts))
    given_as_in_scope = np.arange(len(texts)) < len(sample.in_scope)
    unseen = (points.index.locate(text_keys(texts)) < 0) & ~tuned_on(encoder, texts)
    has_label = unseen & (targets.sum(axis=1) > 0)
    # A text under a label that the collection lacks is not in-scope traffic.
    unlabelled = np.array([not labels for labels in label_sets], bool)
    return EncodedSample(
        queries=Queries(embeddings.of(texts), encoder.tokenize(texts)),
        targets=targets,
        has_label=has_label,
        in_scope=has_label | (unseen & given_as_in_scope & unlabelled),
        out_of_scope=unseen & ~given_as_in_scope,
    )


def _why_shut(points: Points, folds: Ints, encoder: Encoder, policy: RejectionPolicy) -> str | None:
    """What rules the fast lane out, before any evidence is weighed."""
    if policy.threshold is not None or policy.precision is not None:
        return "a fixed threshold or a precision needs exact scores"
    if points.multi_label or len(points.labels) < 2:
        return "it needs one label a text, and at least two labels"
    if encoder.spec.is_precomputed:
        return "with your own vectors there is no encoder to skip"
    if (folds != NEVER).sum() < MIN_HELD_OUT_FOR_LANE:
        unseen = " that the encoder was not tuned on" if (folds == NEVER).any() else ""
        return f"it needs {MIN_HELD_OUT_FOR_LANE:,} examples{unseen} as evidence"
    return None


def _fit_fast_lane(
    whole: FittedHeads,
    held_out: FoldScores,
    on_sample: FoldScores,
    *,
    ridge: int,
    calibrator: _Calibrator,
    calibration: Calibration,
    encoder: Encoder,
    edit_radius: float,
    shut_because: str | None,
) -> FastLaneModel:
    """`calibration` is `blend`'s, and `ridge` its place in `RIDGES`."""
    # With too few held-out texts the token classifier never answers, and needs no off-topic ones.
    vectors = encoder.off_topic.vectors
    if len(calibrator.targets) < MIN_HELD_OUT_FOR_FAST:
        vectors = vectors[:0]
    off_topic = whole.score(Queries(vectors, encoder.tokenize(off_topic_texts()[: len(vectors)])))

    both = FoldScores.join([held_out, off_topic])
    estimator = FamiliarityEstimator.fit(both.by_tokens, both.blend[ridge].familiarity)
    on_folds = estimator.scores(held_out.by_tokens)
    calibrator = replace(calibrator, policy=replace(calibrator.policy, threshold=None))
    own_calibration = calibrator(
        on_folds, estimator.scores(on_sample.by_tokens), 1.0, encoder.off_topic.cosine_floor
    )

    def evidence(scores: FoldScores, loss: Floats) -> LaneEvidence:
        familiarity = estimator.scores(scores.by_tokens).familiarity
        rejected = ~calibration.passes(scores.blend[ridge])
        return LaneEvidence(scores.by_tokens.margin, familiarity, rejected, loss)

    gate = None
    if shut_because is None:
        targets = calibrator.targets
        loss = is_right(held_out.blend[ridge], targets) - is_right(on_folds, targets)
        gate = fit_gate(evidence(held_out, loss), evidence(off_topic, np.zeros(len(vectors))))
    enough = int(calibrator.not_near_duplicate.sum()) >= MIN_HELD_OUT_FOR_FAST
    return FastLaneModel(
        estimator=estimator,
        calibration=own_calibration,
        trusted=enough and not encoder.spec.is_precomputed,
        gate=gate,
        shut_because=shut_because or "on held-out examples it could not take enough texts safely",
        edit_radius=edit_radius,
    )


def _edit_radius(whole: FittedHeads, tokens: TokenBatch) -> float:
    """How far apart, by their static vectors, a text and its nearest examples can be."""
    index = whole.points.index
    probes = index.unit_vectors(np.arange(min(len(index), RADIUS_PROBES)))
    found = index.search(probes, 1 + RADIUS_NEIGHBORS, "cosine", whole.points.present).points
    vocabulary = whole.heads.token_classifier.vocabulary
    static = vocabulary.transform(tokens.take(found.ravel()), whole.token_embeddings).static
    static = static.reshape(*found.shape, static.shape[1])
    cosines = np.einsum("qd,qkd->qk", static[:, 0], static[:, 1:])
    return float(np.quantile(cosines, RADIUS_QUANTILE)) if cosines.size else -1.0
