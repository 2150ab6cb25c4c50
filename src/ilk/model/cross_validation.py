"""Fitting the heads on all points, and on each fold, to score texts that they have not seen."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats, Ints, Sparse
from ilk.classifiers.base import Points, Queries, Scores, is_right
from ilk.classifiers.blend import Blend, Mix, mixes
from ilk.classifiers.decision import SCARCE_TEXTS, is_skewed, macro_f1
from ilk.classifiers.folds import Split, splits
from ilk.classifiers.heads import Heads, TrainingTexts, fit_heads, label_phrase
from ilk.classifiers.probability import log_losses
from ilk.classifiers.token_classifier import TokenPrediction
from ilk.classifiers.token_features import is_long
from ilk.encoders import Encoder, OffTopicVectors, TokenBatch
from ilk.model.label_counts import label_matrix
from ilk.parallel import map_threads
from ilk.records import Progress

MAX_CELLS_IN_PARALLEL = 10_000_000  # texts x labels; larger fits take turns, to hold memory down
DISTANCE_SAMPLE = 2_000
NOISY_PENALTY_FACTOR = 30.0
MAX_NOISY_LABELS, MIN_NOISY_TEXTS, NOISY_F1 = 10, 200, 0.75
MIX_STANDARD_ERRORS = 1.5


@dataclass(frozen=True)
class FoldScores:
    """What both models make of the same texts."""

    blend: Scores
    by_tokens: TokenPrediction

    @classmethod
    def join(cls, parts: "Sequence[FoldScores]") -> "FoldScores":
        by_tokens = TokenPrediction.join([part.by_tokens for part in parts])
        return cls(Scores.join([part.blend for part in parts]), by_tokens)

    def __len__(self) -> int:
        return len(self.by_tokens.best)

    def take(self, rows: Ints | slice) -> "FoldScores":
        return FoldScores(self.blend.take(rows), self.by_tokens.take(rows))


@dataclass(frozen=True)
class FittedHeads:
    """The heads of some points, and what they predict at each point."""

    points: Points
    tokens: TokenBatch
    heads: Heads
    head_proba: dict[float, Sparse]
    """By the token share of each mix."""
    token_embeddings: Floats

    @classmethod
    def fit(
        cls,
        points: Points,
        tokens: TokenBatch,
        names: TrainingTexts,
        encoder: Encoder,
        penalty_factor: float = 1.0,
    ) -> "FittedHeads":
        table = encoder.token_embeddings
        distance, budget = (
            mean_cosine_distance(points, encoder),
            encoder.spec.preprocessing.max_tokens,
        )
        heads = fit_heads(points, tokens, names, table, distance, budget, None, penalty_factor)
        return cls.of(points, tokens, heads, table)

    @classmethod
    def of(cls, points: Points, tokens: TokenBatch, heads: Heads, table: Floats) -> "FittedHeads":
        stored = Queries(points.index.segments[0].unit_vectors, tokens)
        shares = list({mix.token_share for mix in mixes(points.multi_label)})
        head_proba = heads.predict_proba_sparse(stored, table, shares)
        return cls(points, tokens, heads, dict(zip(shares, head_proba, strict=True)), table)

    def blend(self, mix: Mix) -> Blend:
        return Blend(self.points, self.heads, self.token_embeddings, self.head_proba, {}, mix)

    def score(self, queries: Queries, mixes: Sequence[Mix]) -> list[FoldScores]:
        by_tokens = self.heads.lane_classifier.predict(queries.tokens, self.token_embeddings)
        queries = replace(queries, token_logits=by_tokens.logits)
        by_mix = self.blend(mixes[0]).score_each(queries, mixes)
        return [FoldScores(scores, by_tokens) for scores in by_mix]


@dataclass(frozen=True)
class CrossValidated:
    """The heads of all points, with the settings that their folds have chosen."""

    whole: FittedHeads
    mix: Mix
    names: TrainingTexts
    splits: Sequence[Split]
    by_split: Sequence[FittedHeads]
    """Only if they were to be kept."""
    rows: Ints
    """The points that were held out, in the order of `targets` and `held_out`."""
    targets: Floats
    held_out: FoldScores


def fit_by_folds(
    points: Points,
    tokens: TokenBatch,
    folds: Ints,
    encoder: Encoder,
    progress: Progress,
    keep_folds: bool,
) -> CrossValidated:
    names, fold_splits = label_names(points, encoder), list(splits(points, folds))
    rows = held_out_rows(fold_splits)
    targets = points.targets[rows].toarray()
    fit_folds = functools.partial(
        _cross_validate, points, tokens, fold_splits, names, encoder, progress, keep_folds
    )
    fitted, scores = fit_folds()
    choices = [(fitted, mix) for mix in mixes(points.multi_label)]
    if _may_be_noisy(scores[0], targets, fitted[0]):
        smoother, their_scores = fit_folds(NOISY_PENALTY_FACTOR)
        choices += [(smoother, mix) for mix in mixes(points.multi_label)]
        scores += their_scores
    chosen = _choose_mix(scores, targets, points.multi_label)
    (whole, *by_split), mix = choices[chosen]
    return CrossValidated(whole, mix, names, fold_splits, by_split, rows, targets, scores[chosen])


def _cross_validate(
    points: Points,
    tokens: TokenBatch,
    splits: Sequence[Split],
    names: TrainingTexts,
    encoder: Encoder,
    progress: Progress,
    keep_folds: bool = False,
    penalty_factor: float = 1.0,
) -> tuple[list[FittedHeads], list[FoldScores]]:
    """The heads of all points and, to `keep_folds`, of each split. Then, per mix, the scores of
    the `held_out_rows`, each by heads that have not seen it."""
    everything = Split(points, held_out=np.arange(0))
    jobs, steps = [everything, *splits], itertools.count(1)

    def fit(split: Split) -> tuple[FittedHeads | None, list[FoldScores]]:
        fitted = FittedHeads.fit(split.train, tokens, names, encoder, penalty_factor)
        rows = split.held_out
        queries = Queries(points.index.unit_vectors(rows), tokens.take(rows))
        scores = fitted.score(queries, mixes(points.multi_label))
        progress("Fitting", next(steps), len(jobs))
        return fitted if keep_folds or split is everything else None, scores

    progress("Fitting", 0, len(jobs))
    large = len(tokens) * len(points.labels) > MAX_CELLS_IN_PARALLEL
    results = list(map(fit, jobs)) if large else map_threads(fit, jobs)
    by_mix = zip(*(scores for _, scores in results), strict=True)
    return [heads for heads, _ in results if heads], [FoldScores.join(parts) for parts in by_mix]


def _may_be_noisy(scores: FoldScores, targets: Floats, whole: FittedHeads) -> bool:
    """Whether a stronger penalty is worth a second round of folds: few labels, and hard to tell."""
    points = whole.points
    if points.multi_label or len(points.labels) > MAX_NOISY_LABELS or is_long(whole.tokens):
        return False
    best = scores.blend.by_label.argmax(axis=1)
    return len(best) >= MIN_NOISY_TEXTS and macro_f1(best, targets) < NOISY_F1


def _choose_mix(by_mix: Sequence[FoldScores], targets: Floats, multi_label: bool) -> int:
    """The place of the least log loss. It must beat the default by more than chance."""
    if not len(targets):
        return 0
    losses = map_threads(
        lambda scores: log_losses(scores.blend.by_label, targets, Blend.sharpness, multi_label),
        by_mix,
    )
    right = np.array([is_right(scores.blend, targets).sum() for scores in by_mix])
    gains = losses[0] - np.array(losses)
    if not multi_label and is_skewed(sizes := targets.sum(axis=0)):  # rare labels count for more
        weights = targets @ np.maximum(sizes, SCARCE_TEXTS) ** -0.5
        gains *= weights / weights.mean()
    errors = np.sqrt(len(targets) * gains.var(axis=1) + 1)
    better = (gains.sum(axis=1) > MIX_STANDARD_ERRORS * errors) & (
        right >= right[0] - np.sqrt(len(targets)) / 3
    )
    return int(np.argmax(np.where(better, gains.sum(axis=1), 0)))


def held_out_rows(splits: Sequence[Split]) -> Ints:
    return np.concatenate([np.arange(0), *(split.held_out for split in splits)])


def mean_cosine_distance(points: Points, encoder: Encoder) -> float:
    """That of unrelated texts; with the user's own vectors, that of the examples."""
    if not encoder.spec.is_precomputed:
        return encoder.off_topic.mean_cosine_distance
    sample = points.index.unit_vectors(np.arange(min(len(points.index), DISTANCE_SAMPLE)))
    return OffTopicVectors(sample).mean_cosine_distance


def label_names(points: Points, encoder: Encoder) -> TrainingTexts:
    meaningless = points.is_unlabelled or encoder.spec.is_precomputed
    named = [label for label in points.labels if label_phrase(label) and not meaningless]
    phrases = [label_phrase(label) for label in named]
    tokens = encoder.tokenize(phrases)
    vectors = encoder.embed(phrases, tokens) if named else points.index.unit_vectors(np.arange(0))
    label_sets = [(label,) for label in named]
    targets = label_matrix(label_sets, points.labels, np.arange(len(named)), len(named))
    return TrainingTexts(Queries(vectors, tokens), targets)
