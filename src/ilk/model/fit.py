"""Fitting a collection: the heads, then thresholds and the fast lane from held-out folds."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints, Mask, Sparse
from ilk.classifiers.base import Points, Queries, Scores
from ilk.classifiers.blend import DOUBTS, Blend
from ilk.classifiers.calibration import Calibration, Policy, Trial, calibrate, passes
from ilk.classifiers.fast_lane import Comparison, Estimate, fit_gate
from ilk.classifiers.folds import Split, splits
from ilk.classifiers.heads import Heads, Names, fit_heads, label_phrase
from ilk.classifiers.methods import Method
from ilk.classifiers.token_classifier import MARGIN, Glance
from ilk.data import off_topic_texts
from ilk.encoders import PRECOMPUTED, Baseline, Encoder, Pieces, tokenize_all
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.fitted import Finder, Lane, Model, Traffic, as_points
from ilk.model.fold_groups import Kinship, tuned_on
from ilk.model.label_counts import distinct, label_matrix, tally
from ilk.parallel import map_threads, serial_blas
from ilk.records import Example, Progress, no_progress
from ilk.storage.embedding_cache import Embeddings
from ilk.storage.examples import Sample
from ilk.text.keys import canonical_keys, text_keys

NEAR_COPY = 0.95  # a held-out text this near a training one is easier than new traffic will be
FEWEST_FOR_FAST = 300  # held-out texts; with fewer, the lookup model's rejection is a guess
CELLS_IN_PARALLEL = 10_000_000  # texts x labels; larger fits take turns, to hold memory down
PLAIN_HELD_OUT = 2_000  # knn, centroid and threshold calibrate when first used, so on fewer
REACH_PROBES, REACH_NEIGHBORS, REACH_QUANTILE = 500, 4, 0.2


@dataclass(frozen=True)
class _Fitted:
    """Heads fitted on some points, and how to judge texts with them."""

    points: Points
    heads: Heads
    expected: Sparse
    piece_vectors: Floats

    @classmethod
    def of(cls, points: Points, pieces: Pieces, names: Names, encoder: Encoder) -> "_Fitted":
        spread, piece_vectors = spread_of(points, encoder), encoder.piece_vectors
        heads = fit_heads(points, pieces, names, piece_vectors, spread)
        stored = Queries(points.index.segments[0].directions, pieces)
        return cls(points, heads, heads.expect_sparse(stored, piece_vectors), piece_vectors)

    @property
    def blend(self) -> Blend:
        return Blend(self.points, self.heads, self.piece_vectors, self.expected, {})

    def judge(self, queries: Queries) -> "_Verdict":
        glance = self.heads.lookup.glance(queries.pieces, self.piece_vectors)
        return _Verdict(self.blend.score_each(queries, DOUBTS), glance)


@dataclass(frozen=True)
class _Verdict:
    blend: list[Scores]
    """Under each of `DOUBTS`."""
    glance: Glance

    @classmethod
    def join(cls, parts: "Sequence[_Verdict]") -> "_Verdict":
        blend = [Scores.join(each) for each in zip(*(part.blend for part in parts), strict=True)]
        return cls(blend, Glance.join([part.glance for part in parts]))


def fit_model(
    examples: Sequence[Example],
    sample: Sample,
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
    sample: Sample,
    embeddings: Embeddings,
    encoder: Encoder,
    settings: dict[str, Any],
    progress: Progress,
) -> Model:
    keys, texts = distinct([example.text for example in examples])
    counted, segment = tally(examples, keys), Segment.of(keys, embeddings.at(keys))
    points = as_points(VectorIndex(segment), counted, settings["multi_label"])
    pieces, own_vectors = tokenize_all(encoder, texts), encoder.spec.name == PRECOMPUTED
    folds = Kinship.of(examples, keys, texts, encoder, settings["group"]).folds(encoder)
    fold_splits = list(splits(points, folds))
    whole, held_out = _fit_all(points, pieces, fold_splits, encoder, progress)

    rows = _held_out_rows(fold_splits)
    targets = points.targets[rows].toarray()
    novel = np.zeros(len(keys), bool)
    novel[rows] = 1 - held_out.blend[0].closeness > (1 - NEAR_COPY) * whole.heads.spread
    novel[rows] |= own_vectors  # how near is too near is known only for an encoder
    traffic = _traffic(sample, points, embeddings, encoder)
    sampled = whole.judge(traffic.queries)
    choice = _choose_doubt([_fold_trial(scores, targets, novel[rows]) for scores in held_out.blend])

    def calibrated(
        on_folds: Scores, on_sample: Scores, policy: Policy, sharpness: float, floor: float
    ) -> Calibration:
        trials = _fold_trial(on_folds, targets, novel[rows]), _sample_trial(on_sample, traffic)
        return calibrate(*trials, policy, points, sharpness, floor)

    policy, blend = Policy(**settings["policy"]), held_out.blend[choice]
    floor = encoder.baseline.cosine_floor
    calibration = calibrated(blend, sampled.blend[choice], policy, Blend.sharpness, floor)

    # With too few held-out texts the lookup model never answers, and needs no off-topic ones.
    unrelated = encoder.baseline.vectors[: None if len(rows) >= FEWEST_FOR_FAST else 0]
    off_topic = whole.judge(
        Queries(unrelated, encoder.tokenize(off_topic_texts()[: len(unrelated)]))
    )
    both = _Verdict.join([held_out, off_topic])
    estimate = Estimate.fit(both.glance.signals, both.blend[choice].familiarity)
    fast = estimate.scores(held_out.glance)
    fast_calibration = calibrated(
        fast, estimate.scores(sampled.glance), replace(policy, threshold=None), 1.0, floor
    )

    def compare(verdict: _Verdict, loss: Floats) -> Comparison:
        familiarity = estimate.scores(verdict.glance).familiarity
        rejected = ~passes(calibration, verdict.blend[choice])
        return Comparison(verdict.glance.signals[:, MARGIN], familiarity, rejected, loss)

    # The lane estimates familiarity and probability, so it cannot honor an exact limit on either.
    exact = policy.threshold is not None or policy.precision is not None
    gate = None
    if not exact and not points.multi_label and len(points.labels) > 1:
        right = [_fold_trial(scores, targets, novel[rows]).right for scores in (blend, fast)]
        gate = fit_gate(
            compare(held_out, right[0] - right[1]), compare(off_topic, np.zeros(len(unrelated)))
        )
    trusted = not own_vectors and novel.sum() >= FEWEST_FOR_FAST
    lane = Lane(estimate, fast_calibration, bool(trusted), gate, _reach(whole, pieces))
    return Model(
        segment=segment,
        tally=counted,
        multi_label=points.multi_label,
        by_canonical_key=Finder.of(canonical_keys(texts)),
        folds=folds,
        novel=novel,
        traffic=traffic,
        heads=whole.heads,
        expected=whole.expected,
        doubt=DOUBTS[choice],
        calibration=calibration,
        lane=lane,
    )


def fit_alone(points: Points, pieces: Pieces, encoder: Encoder) -> Blend:
    """`blend` with no folds, and so with no calibration."""
    return _Fitted.of(points, pieces, label_names(points, encoder), encoder).blend


def _fit_all(
    points: Points,
    pieces: Pieces,
    fold_splits: Sequence[Split],
    encoder: Encoder,
    progress: Progress,
) -> tuple[_Fitted, _Verdict]:
    """The model of all points, and what each fold's model makes of the points held out of it."""
    names = label_names(points, encoder)
    steps = itertools.count(1)

    def fit(split: Split | None) -> tuple[_Fitted | None, _Verdict]:
        fitted = _Fitted.of(split.train if split else points, pieces, names, encoder)
        rows = split.held_out if split else np.arange(0)
        verdict = fitted.judge(Queries(points.index.directions(rows), pieces.take(rows)))
        progress("Fitting", next(steps), 1 + len(fold_splits))
        return None if split else fitted, verdict

    progress("Fitting", 0, 1 + len(fold_splits))
    jobs = [None, *fold_splits]
    large = len(pieces) * len(points.labels) > CELLS_IN_PARALLEL
    results = list(map(fit, jobs)) if large else map_threads(fit, jobs)
    whole = next(fitted for fitted, _ in results if fitted)
    return whole, _Verdict.join([verdict for _, verdict in results])


def calibrate_plain(
    model: Model, method: Method, policy: Policy, baseline: Baseline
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
        _fold_trial(Scores.join(parts), points.targets[rows].toarray(), model.novel[rows]),
        _sample_trial(classifier.score(model.traffic.queries), model.traffic),
        replace(policy, threshold=None),
        points,
        classifier.sharpness,
        baseline.cosine_floor if method.metric == "cosine" else -baseline.distance_floor,
    )


def _held_out_rows(fold_splits: Sequence[Split]) -> Ints:
    return np.concatenate([np.arange(0), *(split.held_out for split in fold_splits)])


def _fold_trial(scores: Scores, targets: Floats, novel: Mask) -> Trial:
    return Trial(scores, targets, np.ones_like(novel), novel, np.zeros_like(novel))


def _sample_trial(scores: Scores, traffic: Traffic) -> Trial:
    return Trial(
        scores, traffic.targets.toarray(), traffic.judged, traffic.typical, traffic.outside
    )


def _choose_doubt(trials: Sequence[Trial]) -> int:
    """The most accurate of `DOUBTS`, unless it beats the first by less than a standard error."""
    best = int(np.argmax([trial.right.sum() for trial in trials]))
    gain = trials[best].right - trials[0].right
    return best if gain.sum() > np.sqrt((gain**2).sum() + 1) else 0


def spread_of(points: Points, encoder: Encoder) -> float:
    """`Baseline.spread`; of the user's own vectors, it is that of the examples."""
    if encoder.spec.name != PRECOMPUTED:
        return encoder.baseline.spread
    return Baseline(points.index.directions(np.arange(min(len(points.index), 2_000)))).spread


def label_names(points: Points, encoder: Encoder) -> Names:
    meaningless = points.is_unlabelled or encoder.spec.name == PRECOMPUTED
    named = [label for label in points.labels if label_phrase(label) and not meaningless]
    phrases = [label_phrase(label) for label in named]
    pieces = encoder.tokenize(phrases)
    vectors = encoder.embed(phrases, pieces) if named else points.index.directions(np.arange(0))
    label_sets = [(label,) for label in named]
    targets = label_matrix(label_sets, points.labels, np.arange(len(named)), len(named))
    return Names(Queries(vectors, pieces), targets)


def _traffic(sample: Sample, points: Points, embeddings: Embeddings, encoder: Encoder) -> Traffic:
    texts = sample.texts
    label_sets = [example.labels for example in sample.in_scope] + [()] * len(sample.out_of_scope)
    targets = label_matrix(label_sets, points.labels, np.arange(len(texts)), len(texts))
    inside = np.arange(len(texts)) < len(sample.in_scope)
    unseen = (points.index.locate(text_keys(texts)) < 0) & ~tuned_on(encoder, texts)
    judged = unseen & (targets.sum(axis=1) > 0)
    # A text under a label that the collection lacks is not in-scope traffic.
    unlabelled = np.array([not labels for labels in label_sets], bool)
    typical = judged | (unseen & inside & unlabelled)
    queries = Queries(embeddings.of(texts), encoder.tokenize(texts))
    return Traffic(queries, targets, judged, typical, unseen & ~inside)


def _reach(whole: _Fitted, pieces: Pieces) -> float:
    """How far apart, to the lookup model, a text and its nearest examples can be."""
    index = whole.points.index
    probes = index.directions(np.arange(min(len(index), REACH_PROBES)))
    found = index.search(probes, 1 + REACH_NEIGHBORS, "cosine", whole.points.present).points
    static = whole.heads.lookup.glance(pieces.take(found.ravel()), whole.piece_vectors).static
    static = static.reshape(*found.shape, static.shape[1])
    cosines = np.einsum("qd,qkd->qk", static[:, 0], static[:, 1:])
    return float(np.quantile(cosines, REACH_QUANTILE)) if cosines.size else -1.0
