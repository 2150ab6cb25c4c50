"""Calibrating any method, on the held-out examples and on the user's sample of traffic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats, Mask
from ilk.classifiers.base import Points, Queries, Scores
from ilk.classifiers.blend import Mix
from ilk.classifiers.calibration import Calibration, HeldOutScores
from ilk.classifiers.folds import splits
from ilk.classifiers.methods import Method
from ilk.classifiers.thresholds import calibrate
from ilk.config import CalibrationSample, RejectionPolicy
from ilk.encoders import Encoder
from ilk.encoders.embeddings import Embeddings
from ilk.model.cross_validation import FittedHeads, FoldScores, held_out_rows
from ilk.model.fitted import EncodedSample, Model
from ilk.model.fold_groups import tuned_on
from ilk.model.label_counts import label_matrix
from ilk.model.reading import QueryReader
from ilk.parallel import map_threads
from ilk.text.keys import text_keys

PLAIN_HELD_OUT = 2_000  # knn, centroid and threshold calibrate when first used, so on fewer


@dataclass(frozen=True)
class Calibrator:
    """What is known about the held-out examples and the user's sample, whatever scores them."""

    points: Points
    targets: Floats
    not_near_duplicate: Mask
    sample: EncodedSample
    policy: RejectionPolicy
    is_template: bool
    is_trained: bool = False
    """Only a trained method favors rare labels. The others stay plain mathematics."""
    is_usual: Mask | None = None
    """Only these held-out examples stand for the traffic."""

    def __call__(
        self, on_folds: Scores, on_sample: Scores, sharpness: float, floor: float
    ) -> Calibration:
        usual = np.ones_like(self.not_near_duplicate) if self.is_usual is None else self.is_usual
        none = self.points.none
        outside = usual & (none >= 0) & (self.targets[:, none] >= 0.5)
        inside = usual & self.not_near_duplicate & ~outside
        folds = HeldOutScores(on_folds, self.targets, usual, inside, outside)
        sample = self.sample.scored(on_sample)
        ceiling = math.inf
        if self.is_template and len(on_folds.familiarity):
            # Such lines repeat exactly. A variant, or a line with one example, must pass too.
            ceiling = (floor + float(np.median(on_folds.familiarity))) / 2
        return calibrate(
            folds, sample, self.policy, self.points, sharpness, floor, ceiling, self.is_trained
        )


def calibrate_plain(
    model: Model, method: Method, policy: RejectionPolicy, encoder: Encoder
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
    calibrator = Calibrator(
        points,
        points.targets[rows].toarray(),
        model.not_near_duplicate[rows],
        model.sample,
        replace(policy, threshold=None),  # one that was set by hand is on `blend`'s scale
        encoder.spec.preprocessing.template is not None,
    )
    off_topic = encoder.off_topic
    floor = off_topic.cosine_floor if method.metric == "cosine" else -off_topic.distance_floor
    on_sample = classifier.score(model.sample.queries)
    return calibrator(Scores.join([nothing, *on_folds]), on_sample, classifier.sharpness, floor)


def encode_sample(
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


def score_sample(
    whole: FittedHeads, mix: Mix, reader: QueryReader, texts: Sequence[str], queries: Queries
) -> FoldScores:
    """As `classify` would, since real traffic has the typos and the long texts."""
    plain = reader.encoder.spec.preprocessing(texts)
    read = reader.correct(plain)
    vectors, tokens = queries.vectors.copy(), reader.tokenize(read)
    if rows := [row for row, text in enumerate(read) if text != plain[row]]:
        vectors[rows] = reader.encoder.embed(
            [read[row] for row in rows], tokens.take(np.array(rows))
        )
    every = np.ones(len(texts), bool)
    return FoldScores(
        reader.score(whole.blend(mix), read, tokens, lambda rows: vectors[rows], every),
        whole.heads.lane_classifier.predict(tokens, whole.token_embeddings),
    )
