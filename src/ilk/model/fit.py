"""Fitting a collection. `fit_model` lists the steps."""

from collections.abc import Collection, Sequence

import numpy as np

from ilk.arrays import Ints, Mask
from ilk.classifiers.base import Points
from ilk.classifiers.blend import Blend
from ilk.classifiers.fast_lane import FamiliarityEstimator
from ilk.classifiers.passages import PassageRule
from ilk.config import CalibrationSample, Settings
from ilk.encoders import Encoder, TokenBatch, bare, tokenize_all
from ilk.encoders.embeddings import Embeddings
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.calibrator import Calibrator, encode_sample, score_sample
from ilk.model.cross_validation import (
    CrossValidated,
    FoldScores,
    fit_by_folds,
)
from ilk.model.fitted import KeyIndex, Model, as_points
from ilk.model.fold_groups import FoldGroups
from ilk.model.label_counts import count_labels, distinct
from ilk.model.lane import LaneScores, edit_radius, fit_lane, off_topic_queries
from ilk.model.reading import QueryReader
from ilk.model.traffic import learn
from ilk.parallel import serial_blas
from ilk.records import NONE, Example, Progress, no_progress
from ilk.text.keys import canonical_keys, text_keys
from ilk.text.spelling import Speller

MIN_USUAL_TEXTS = 200
NEAR_DUPLICATE = 0.95  # a held-out text this near a training one is easier than new traffic will be


@serial_blas()
def fit_model(
    examples: Sequence[Example],
    sample: CalibrationSample,
    embeddings: Embeddings,
    encoder: Encoder,
    settings: Settings,
    progress: Progress = no_progress,
    traffic: Sequence[str] = (),
    mistakes: Collection[int] = (),
) -> Model:
    """The same examples give the same model, whatever their order.

    `mistakes` are the keys of examples that were chosen for being hard. They teach, but calibrate
    only if there are few others.
    """
    # 1. Index the distinct texts, each as one point with its label counts.
    outside = _examples_of_none(examples, sample, settings)
    examples = [*examples, *outside]
    keys, texts = distinct([example.text for example in examples])
    label_counts, segment = count_labels(examples, keys), Segment.of(keys, embeddings.at(keys))
    label_counts.copies[keys.searchsorted(text_keys(example.text for example in outside))] = 0
    points = as_points(VectorIndex(segment), label_counts, settings.multi_label)
    tokens, speller = _read_examples(texts, points, encoder)

    # 2. Fit the heads. The folds choose their penalty, and how much they and the neighbors count.
    folds = FoldGroups.of(examples, keys, texts, encoder, settings.group).folds(encoder)
    fit = fit_by_folds(points, tokens, folds, encoder, progress, keep_folds=bool(traffic))
    not_near_duplicate = np.zeros(len(keys), bool)
    not_near_duplicate[fit.rows] = _is_not_near_duplicate(fit, encoder)

    # 3. Learn from any unlabelled traffic.
    learned = learn(fit, traffic, embeddings, encoder, speller, progress)
    whole, held_out, on_traffic = learned.whole, learned.held_out, learned.on_traffic

    # 4. Learn to read queries: how long the examples are, and which tokens look familiar.
    evidence = len(held_out) + len(on_traffic)
    off_topic = whole.score(off_topic_queries(encoder, tokens, evidence), [fit.mix])[0]
    scored = FoldScores.join([held_out, on_traffic, off_topic])
    estimator = FamiliarityEstimator.fit(scored.by_tokens, scored.blend.familiarity)
    rule = PassageRule.fit(tokens.sizes, held_out.blend, off_topic.blend) if speller else None
    reader = QueryReader(encoder, whole.heads, estimator, speller, rule)

    # 5. Calibrate the probabilities, and the threshold for rejection.
    encoded = encode_sample(sample, points, embeddings, encoder)
    on_sample = score_sample(whole, fit.mix, reader, sample.texts, encoded.queries)
    calibrator = Calibrator(
        points,
        fit.targets,
        not_near_duplicate[fit.rows],
        encoded,
        settings.policy,
        is_template=encoder.spec.preprocessing.template is not None,
        is_trained=True,
        is_usual=_is_usual(keys[fit.rows], mistakes),
    )
    floor = encoder.off_topic.cosine_floor
    calibration = calibrator(held_out.blend, on_sample.blend, Blend.sharpness, floor)
    calibration, report = learned.settle(calibration)

    # 6. Find out which texts the token classifier may answer alone.
    lane = fit_lane(
        estimator,
        LaneScores(held_out, on_traffic, off_topic, on_sample),
        calibrator=calibrator,
        calibration=calibration,
        encoder=encoder,
        edit_radius=edit_radius(whole),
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
        head_proba=whole.head_proba[fit.mix.token_share],
        mix=fit.mix,
        calibration=calibration,
        lane=lane,
        speller=speller,
        passage_rule=rule,
        traffic=report,
    )


def _examples_of_none(
    examples: Sequence[Example], sample: CalibrationSample, settings: Settings
) -> list[Example]:
    """The sample's out-of-scope texts teach as examples of "none of these" do."""
    if settings.multi_label or not sample.out_of_scope or not any(e.labels for e in examples):
        return []
    stored = {example.text for example in examples}
    return [Example(text, (NONE,)) for text in {*sample.out_of_scope} - stored]


def _read_examples(
    texts: Sequence[str], points: Points, encoder: Encoder
) -> tuple[TokenBatch, Speller | None]:
    """The texts' tokens and, if queries are to have their typos corrected, their words."""
    preprocessing = encoder.spec.preprocessing
    read, speller = preprocessing(texts), None
    if preprocessing.clean and preprocessing.template is None:
        speller = Speller.fit(read, points.counts.argmax(axis=1).tolist())
    return tokenize_all(bare(encoder), read), speller


def _is_usual(keys: Ints, mistakes: Collection[int]) -> Mask:
    is_usual = ~np.isin(keys, list(mistakes))
    return is_usual if is_usual.sum() >= MIN_USUAL_TEXTS else np.ones(len(keys), bool)


def _is_not_near_duplicate(fit: CrossValidated, encoder: Encoder) -> Mask:
    distance = 1 - fit.held_out.blend.similarity
    far_enough: Mask = distance > (1 - NEAR_DUPLICATE) * fit.whole.heads.mean_cosine_distance
    # Lines from a template repeat in traffic too. Of the user's vectors, "too near" is not known.
    is_template = encoder.spec.preprocessing.template is not None
    return far_enough | (is_template or encoder.spec.is_precomputed)
