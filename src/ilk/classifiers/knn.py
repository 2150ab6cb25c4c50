"""Votes of the nearest examples, and the test of being near any example at all."""

from dataclasses import dataclass

import numpy as np

from ilk.classifiers.base import Points, Queries, Scores, combine
from ilk.records import Metric

TIE_BREAK = 1e-4  # too small to outweigh a vote, large enough for float32


@dataclass(frozen=True)
class Knn:
    """The `k` nearest examples vote, copies of a text each for itself.

    A weighted vote counts the cosine, or the inverse distance. A tie goes to the label with the
    nearer examples. Examples under `min_similarity` abstain, unless all `k` are.
    """

    points: Points
    k: int
    metric: Metric
    weighted: bool
    min_similarity: float = -np.inf
    sharpness = 3.0

    def score(self, queries: Queries) -> Scores:
        points = self.points
        found = points.index.search(queries.vectors, self.k, self.metric, points.labelled)
        copies = points.n_votes[found.points]
        votes = np.clip(self.k - (copies.cumsum(axis=1) - copies), 0, copies)
        if self.weighted and self.metric == "cosine":
            votes *= np.maximum(found.similarity, 1e-6)
        elif self.weighted:
            votes /= np.maximum(-found.similarity, 1e-9)
        votes *= 1 + TIE_BREAK / (1 + np.arange(votes.shape[1]))
        votes /= votes.sum(axis=1, keepdims=True)
        passing = found.similarity >= self.min_similarity
        votes *= passing | ~passing[:, :1]
        nearest = found.similarity[:, 0]
        return Scores(combine(found.points, votes, points.targets), nearest, nearest)


@dataclass(frozen=True)
class Threshold:
    """Is the text near any example, labelled or not? Its label is the nearest labelled one's."""

    points: Points
    metric: Metric
    sharpness = Knn.sharpness

    def score(self, queries: Queries) -> Scores:
        points = self.points
        scores = Knn(points, 1, self.metric, weighted=False).score(queries)
        if np.array_equal(points.present, points.labelled):
            return scores
        found = points.index.search(queries.vectors, 1, self.metric, points.present)
        return Scores(scores.by_label, found.similarity[:, 0], found.similarity[:, 0])
