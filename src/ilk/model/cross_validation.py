"""Fitting the heads on all points, and on each fold, to score texts that they have not seen."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints, Sparse
from ilk.classifiers.base import Points, Queries, Scores
from ilk.classifiers.blend import RIDGES, Blend
from ilk.classifiers.folds import Split
from ilk.classifiers.heads import Heads, LabelNames, fit_heads, label_phrase
from ilk.classifiers.token_classifier import TokenPrediction
from ilk.encoders import Encoder, OffTopicVectors, TokenBatch
from ilk.model.label_counts import label_matrix
from ilk.parallel import map_threads
from ilk.records import Progress

MAX_CELLS_IN_PARALLEL = 10_000_000  # texts x labels; larger fits take turns, to hold memory down
DISTANCE_SAMPLE = 2_000


@dataclass(frozen=True)
class FoldScores:
    """What both models make of the same texts."""

    blend: list[Scores]
    """Under each of `RIDGES`."""
    by_tokens: TokenPrediction

    @classmethod
    def join(cls, parts: "Sequence[FoldScores]") -> "FoldScores":
        by_ridge = zip(*(part.blend for part in parts), strict=True)
        by_tokens = TokenPrediction.join([part.by_tokens for part in parts])
        return cls([Scores.join(each) for each in by_ridge], by_tokens)


@dataclass(frozen=True)
class FittedHeads:
    """The heads of some points, and what they predict at each point."""

    points: Points
    heads: Heads
    head_proba: Sparse
    token_embeddings: Floats

    @classmethod
    def fit(
        cls, points: Points, tokens: TokenBatch, names: LabelNames, encoder: Encoder
    ) -> "FittedHeads":
        table = encoder.token_embeddings
        heads = fit_heads(points, tokens, names, table, mean_cosine_distance(points, encoder))
        stored = Queries(points.index.segments[0].unit_vectors, tokens)
        return cls(points, heads, heads.predict_proba_sparse(stored, table), table)

    @property
    def blend(self) -> Blend:
        return Blend(self.points, self.heads, self.token_embeddings, self.head_proba, {})

    def score(self, queries: Queries) -> FoldScores:
        by_tokens = self.heads.token_classifier.predict(queries.tokens, self.token_embeddings)
        return FoldScores(self.blend.score_each(queries, RIDGES), by_tokens)


def cross_validate(
    points: Points,
    tokens: TokenBatch,
    splits: Sequence[Split],
    encoder: Encoder,
    progress: Progress,
) -> tuple[FittedHeads, FoldScores]:
    """The heads of all points, and the scores of `held_out_rows` by the other folds' heads."""
    names = label_names(points, encoder)
    everything = Split(points, held_out=np.arange(0))
    jobs, steps = [everything, *splits], itertools.count(1)

    def fit(split: Split) -> tuple[FittedHeads | None, FoldScores]:
        fitted, rows = FittedHeads.fit(split.train, tokens, names, encoder), split.held_out
        scores = fitted.score(Queries(points.index.unit_vectors(rows), tokens.take(rows)))
        progress("Fitting", next(steps), len(jobs))
        return fitted if split is everything else None, scores  # a fold's heads only take memory

    progress("Fitting", 0, len(jobs))
    large = len(tokens) * len(points.labels) > MAX_CELLS_IN_PARALLEL
    results = list(map(fit, jobs)) if large else map_threads(fit, jobs)
    whole = next(fitted for fitted, _ in results if fitted)
    return whole, FoldScores.join([scores for _, scores in results])


def held_out_rows(splits: Sequence[Split]) -> Ints:
    return np.concatenate([np.arange(0), *(split.held_out for split in splits)])


def mean_cosine_distance(points: Points, encoder: Encoder) -> float:
    """That of unrelated texts; with the user's own vectors, that of the examples."""
    if not encoder.spec.is_precomputed:
        return encoder.off_topic.mean_cosine_distance
    sample = points.index.unit_vectors(np.arange(min(len(points.index), DISTANCE_SAMPLE)))
    return OffTopicVectors(sample).mean_cosine_distance


def label_names(points: Points, encoder: Encoder) -> LabelNames:
    meaningless = points.is_unlabelled or encoder.spec.is_precomputed
    named = [label for label in points.labels if label_phrase(label) and not meaningless]
    phrases = [label_phrase(label) for label in named]
    tokens = encoder.tokenize(phrases)
    vectors = encoder.embed(phrases, tokens) if named else points.index.unit_vectors(np.arange(0))
    label_sets = [(label,) for label in named]
    targets = label_matrix(label_sets, points.labels, np.arange(len(named)), len(named))
    return LabelNames(Queries(vectors, tokens), targets)
