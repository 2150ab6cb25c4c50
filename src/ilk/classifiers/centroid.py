"""The label whose mean vector is nearest."""

import numpy as np

from ilk.arrays import lengths, unit
from ilk.classifiers.base import Points, Queries, Scores, scale_rows
from ilk.records import Metric


class Centroid:
    """Means are of the encoder's own vectors, with every copy of a text counted."""

    def __init__(self, points: Points, metric: Metric) -> None:
        self._metric = metric
        totals = points.counts.sum(axis=0)
        sums = points.index.weighted_sums(scale_rows(points.counts, points.index.norms))
        self._means = sums.astype(np.float64) / np.maximum(totals, 1)[:, None]
        self._absent = totals == 0
        scale = 1.0 if metric == "cosine" else float(points.index.norms.mean())
        self.sharpness = 30.0 / scale

    def score(self, queries: Queries) -> Scores:
        vectors = queries.vectors.astype(np.float64)
        if self._metric == "cosine":
            similarity = unit(vectors) @ unit(self._means).T
        else:
            squares = lengths(vectors)[:, None] ** 2 + lengths(self._means) ** 2
            similarity = -np.sqrt(np.maximum(squares - 2 * vectors @ self._means.T, 0))
        similarity[:, self._absent] = similarity.min(axis=1, keepdims=True) - 1
        similarity = similarity.astype(np.float32)
        return Scores(similarity, similarity.max(axis=1), similarity.max(axis=1))
