"""The default classifier: what the trained heads predict, corrected by the nearest examples.

A kernel regression over a text's nearest examples predicts the heads' residual there, and adds it.
Those examples are the live ones, so an edit counts at once, and a text next to an example
gets that example's label whatever the heads say.

The constants were chosen on training and validation splits of several data sets together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Sparse
from ilk.classifiers.base import Points, Queries, Scores, combine
from ilk.classifiers.heads import Heads
from ilk.classifiers.kernel import NEIGHBORS, RIDGE, Neighborhood
from ilk.parallel import map_threads, slices

HEAD_WEIGHT = 0.75
SELF_TRAINED_SHARE = 0.7  # of the scores, where heads have also learned from traffic
SCORE_SHARE = 1 / 3  # of its support, what a text loses in familiarity when no label scores
QUERIES_PER_TASK = 256

# A label with few examples covers little ground, so each of them must count for more.
SCARCITY_DECAY = 0.5
SCARCE_GAIN = 2.0
SCARCE_VOTE = 0.6
UNTRAINED_GAIN = 0.2  # for a label that is newer than the heads
UNRELATED, PARAPHRASE = 0.25, 0.4  # cosines, on the scale where unrelated texts average 0


@dataclass(frozen=True)
class Mix:
    """How much the parts of `blend` count. Held-out folds choose one of `mixes`."""

    ridge: float = RIDGE
    """The kernel's, for the fitted examples. The larger, the less their labels count."""
    token_share: float = 0.55
    """The token classifier's share in the heads' mean."""


def mixes(multi_label: bool) -> list[Mix]:
    """The first is the default. The ridges run from clean labels to very noisy ones."""
    ridges = (RIDGE, 1.5, 100.0)
    if multi_label:
        return [Mix(ridge, token_share=0.7) for ridge in ridges]
    lopsided = [Mix(RIDGE, 0.2), Mix(1.5, 0.2), Mix(RIDGE, 0.8), Mix(100.0, 0.8), Mix(100.0, 1.0)]
    return [*map(Mix, ridges), *lopsided]


def projection(
    source: tuple[str, ...], target: tuple[str, ...], renamed: Mapping[str, str]
) -> Sparse:
    """The 0/1 matrix that carries columns of `source` labels to those of `target` labels."""
    column = {label: place for place, label in enumerate(target)}
    places = np.array([column.get(renamed.get(label, label), -1) for label in source], np.int32)
    starts = np.concatenate([[0], np.cumsum(places >= 0)]).astype(np.int32)
    ones = np.ones(starts[-1], np.float32)
    return sp.csr_array((ones, places[places >= 0], starts), (len(source), len(target)))


class Blend:
    """`head_proba` has, by token share, what the heads predict at every point.

    `renamed` maps renamed labels. Examples edited since the fit always get the smallest ridge.
    """

    sharpness = 6.0

    def __init__(
        self,
        points: Points,
        heads: Heads,
        token_embeddings: Floats,
        head_proba: Mapping[float, Sparse],
        renamed: Mapping[str, str],
        mix: Mix,
    ) -> None:
        self._points, self._heads, self._token_embeddings = points, heads, token_embeddings
        self._head_proba, self._mix = head_proba, mix
        self._to_live = projection(heads.labels, points.labels, renamed)
        self._scarcity = scarcity(points.sizes) * (not points.multi_label)
        untrained = self._to_live.sum(axis=0) == 0
        self._fewer_labels = self._to_live.nnz < len(heads.labels) and not points.multi_label
        self._gain = SCARCE_GAIN * self._scarcity + UNTRAINED_GAIN * untrained.astype(np.float32)

    def score(self, queries: Queries) -> Scores:
        return self.score_each(queries, [self._mix])[0]

    def score_each(self, queries: Queries, mixes: Sequence[Mix]) -> list[Scores]:
        """The scores under each of several mixes, from one search."""
        parts = slices(len(queries), QUERIES_PER_TASK) or [slice(0)]
        scored = map_threads(lambda rows: list(self._score(queries.take(rows), mixes)), parts)
        return [Scores.join(each) for each in zip(*scored, strict=True)]

    def _score(self, queries: Queries, mixes: Sequence[Mix]) -> Iterator[Scores]:
        points, heads = self._points, self._heads
        found = points.index.search(queries.vectors, NEIGHBORS, "cosine", points.labelled)
        neighborhood, nearest = (
            Neighborhood.of(points.index, found, heads.mean_cosine_distance),
            found.similarity[:, 0],
        )
        default_weights = neighborhood.weights()
        support = neighborhood.support(default_weights)
        fitted = found.points < len(points.index.segments[0].keys)
        shares = list(self._head_proba)
        by_share = heads.predict_proba(queries, self._token_embeddings, shares)
        by_ridge = {RIDGE: default_weights}
        vote = combine(found.points[:, :1], np.ones((len(queries), 1)), points.targets)
        for mix in mixes:
            if mix.ridge not in by_ridge:
                by_ridge[mix.ridge] = neighborhood.weights(np.where(fitted, mix.ridge, RIDGE))
            weights, head_proba = by_ridge[mix.ridge], by_share[shares.index(mix.token_share)]
            at_points = self._head_proba[mix.token_share]
            residual = head_proba - combine(found.points, weights, at_points)
            votes, width = combine(found.points, weights, points.targets), len(heads.labels)
            scores = self._by_label(votes, residual[:, :width], vote)
            familiarity = self._familiarity(scores, support, nearest)
            if heads.self_trained:
                self_trained = self._by_label(votes, residual[:, width:], vote)
                scores += SELF_TRAINED_SHARE * (self_trained - scores)
            if self._fewer_labels:
                # What the heads gave to absent labels counts against familiarity. Their second
                # choices are noise, so the neighbors then share it among the labels that are left.
                freed = 1 - (head_proba[:, :width] @ self._to_live).sum(axis=1, keepdims=True)
                scores += (
                    HEAD_WEIGHT * freed * combine(found.points, default_weights, points.targets)
                )
            yield Scores(scores, familiarity, nearest)

    def _by_label(self, votes: Floats, residual: Floats, nearest_vote: Floats) -> Floats:
        scores: Floats = votes + HEAD_WEIGHT * (residual @ self._to_live)
        scores += self._gain * np.maximum(scores, 0) + SCARCE_VOTE * self._scarcity * nearest_vote
        return scores

    def _familiarity(self, scores: Floats, support: Floats, nearest: Floats) -> Floats:
        if self._points.none >= 0:  # a good score for "none" makes nothing familiar
            scores = np.where(np.arange(scores.shape[1]) == self._points.none, -np.inf, scores)
        # A lone example cannot support a text as many do. So near a scarce label, being as close
        # as a paraphrase makes up for the missing support.
        cosine = 1 - (1 - nearest) / self._heads.mean_cosine_distance
        closeness = ((cosine - UNRELATED) / (PARAPHRASE - UNRELATED)).clip(0, 1)
        missing = np.maximum(self._heads.usual_support - support, 0)
        support = support + self._scarcity[scores.argmax(axis=1)] * closeness * missing
        familiarity: Floats = support * (1 - SCORE_SHARE * (1 - scores.max(axis=1).clip(0, 1)))
        return familiarity


def scarcity(sizes: Floats) -> Floats:
    """Per label, from 0 at the size of the median example's label to nearly 1 for one example."""
    ordered = np.sort(sizes)
    usual = ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)]
    shortfall = np.maximum(sizes, 1) ** -SCARCITY_DECAY - max(usual, 1) ** -SCARCITY_DECAY
    result: Floats = np.maximum(shortfall, 0).astype(np.float32)
    return result
