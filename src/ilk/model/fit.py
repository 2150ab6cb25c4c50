"""Fitting a collection. `fit_model` lists the steps."""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from ilk.arrays import Mask
from ilk.classifiers.blend import Blend, mixes
from ilk.classifiers.fast_lane import FamiliarityEstimator
from ilk.classifiers.folds import splits
from ilk.classifiers.passages import PassageRule
from ilk.classifiers.thresholds import conformal_threshold
from ilk.config import CalibrationSample, Settings
from ilk.encoders import Encoder, bare, tokenize_all
from ilk.encoders.embeddings import Embeddings
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.calibrator import Calibrator, encode_sample, score_sample
from ilk.model.cross_validation import (
    NOISY_PENALTY_FACTOR,
    FittedHeads,
    FoldScores,
    choose_mix,
    cross_validate,
    held_out_rows,
    label_names,
    may_be_noisy,
)
from ilk.model.fitted import KeyIndex, Model, as_points
from ilk.model.fold_groups import FoldGroups
from ilk.model.label_counts import count_labels, distinct
from ilk.model.lane import LaneScores, edit_radius, fit_lane, off_topic_queries
from ilk.model.reading import QueryReader
from ilk.model.traffic import Guesser, Traffic, learn
from ilk.options import KEEP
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
    preprocessing = encoder.spec.preprocessing
    read, is_template = preprocessing(texts), preprocessing.template is not None
    tokens = tokenize_all(bare(encoder), read)

    # 2. Fit the heads, and score each fold with heads that have not seen it.
    folds = FoldGroups.of(examples, keys, texts, encoder, settings.group).folds(encoder)
    fold_splits = list(splits(points, folds))
    names = label_names(points, encoder)
    fit_folds = functools.partial(
        cross_validate, points, tokens, fold_splits, names, encoder, progress, bool(traffic)
    )
    fitted, by_mix = fit_folds()
    targets = points.targets[rows := held_out_rows(fold_splits)].toarray()
    not_near_duplicate = np.zeros(len(keys), bool)
    not_near_duplicate[rows] = _is_not_near_duplicate(by_mix[0], fitted[0], encoder)

    # 3. Choose the heads' penalty, and how much they and the neighbors' labels count.
    choices = [(fitted, mix) for mix in mixes(points.multi_label)]
    if may_be_noisy(by_mix[0], targets, fitted[0]):
        smoother, scores = fit_folds(NOISY_PENALTY_FACTOR)
        choices += [(smoother, mix) for mix in mixes(points.multi_label)]
        by_mix += scores
    chosen = choose_mix(by_mix, targets, points.multi_label)
    (fitted, mix), held_out = choices[chosen], by_mix[chosen]
    whole = fitted[0]

    # 4. Learn from any unlabelled traffic.
    corrects = preprocessing.clean and not is_template
    speller = Speller.fit(read, points.counts.argmax(axis=1).tolist()) if corrects else None
    on_traffic, report = held_out.take(slice(0)), None
    if traffic:
        usual = conformal_threshold(held_out.blend.familiarity, KEEP.default)
        unlabelled = Traffic.of(traffic, embeddings, encoder, speller)
        guesser = Guesser.of(whole, mix, unlabelled, encoder, usual)
        learned = learn(
            guesser,
            fitted,
            fold_splits,
            held_out,
            targets=targets,
            names=names,
            mix=mix,
            progress=progress,
        )
        whole, held_out, on_traffic = learned.whole, learned.held_out, learned.on_traffic

    # 5. Learn to read queries: how long the examples are, and which tokens look familiar.
    evidence = len(held_out) + len(on_traffic)
    off_topic = whole.score(off_topic_queries(encoder, tokens, evidence), [mix])[0]
    scored = FoldScores.join([held_out, on_traffic, off_topic])
    estimator = FamiliarityEstimator.fit(scored.by_tokens, scored.blend.familiarity)
    rule = PassageRule.fit(tokens.sizes, held_out.blend, off_topic.blend) if corrects else None
    reader = QueryReader(encoder, whole.heads, estimator, speller, rule)

    # 6. Calibrate the probabilities, and the threshold for rejection.
    encoded = encode_sample(sample, points, embeddings, encoder)
    on_sample = score_sample(whole, mix, reader, sample.texts, encoded.queries)
    is_usual = ~np.isin(keys[rows], list(mistakes))
    is_usual |= is_usual.sum() < MIN_USUAL_TEXTS
    calibrator = Calibrator(
        points,
        targets,
        not_near_duplicate[rows],
        encoded,
        settings.policy,
        is_template,
        True,
        is_usual,
    )
    floor = encoder.off_topic.cosine_floor
    calibration = calibrator(held_out.blend, on_sample.blend, Blend.sharpness, floor)
    if traffic:
        calibration, report = learned.settle(calibration, guesser)

    # 7. Find out which texts the token classifier may answer alone.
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
        head_proba=whole.head_proba[mix.token_share],
        mix=mix,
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


def _is_not_near_duplicate(held_out: FoldScores, whole: FittedHeads, encoder: Encoder) -> Mask:
    distance = 1 - held_out.blend.similarity
    far_enough: Mask = distance > (1 - NEAR_DUPLICATE) * whole.heads.mean_cosine_distance
    # Lines from a template repeat in traffic too. Of the user's vectors, "too near" is not known.
    is_template = encoder.spec.preprocessing.template is not None
    return far_enough | (is_template or encoder.spec.is_precomputed)
