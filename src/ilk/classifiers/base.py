"""The one protocol that every classifier implements, and the points that they share."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Mask, Sparse
from ilk.encoders import TokenBatch
from ilk.index.vectors import VectorIndex
from ilk.records import NONE

UNLABELLED = "match"
"""What a collection with no labels at all calls a text that it does not reject."""


@dataclass(frozen=True)
class Points:
    """The examples as classifiers see them: identical texts are one point with label counts."""

    index: VectorIndex
    labels: tuple[str, ...]
    counts: Sparse
    """(points, labels): how many examples give the point each label."""
    copies: Ints
    """Examples at each point. A point with none is gone, unless it has a label all the same:
    then it is an out-of-scope text of the calibration sample, which votes but is never shown."""
    multi_label: bool = False
    is_unlabelled: bool = False

    @functools.cached_property
    def none(self) -> int:
        """The column of the examples of "none of these", or -1."""
        return self.labels.index(NONE) if NONE in self.labels else -1

    @functools.cached_property
    def present(self) -> Mask:
        return self.copies > 0

    @functools.cached_property
    def n_votes(self) -> Floats:
        """The examples that count at each point. If multi-label, those with no label do too."""
        return np.asarray(self.copies if self.multi_label else self.counts.sum(axis=1), np.float32)

    @functools.cached_property
    def labelled(self) -> Mask:
        return self.n_votes > 0

    @functools.cached_property
    def can_answer(self) -> bool:
        return bool(self.labels and self.labels != (NONE,) and self.labelled.any())

    @functools.cached_property
    def targets(self) -> Sparse:
        """(points, labels): each label's share of the point's examples."""
        return scale_rows(self.counts, 1 / np.maximum(self.n_votes, 1))

    @functools.cached_property
    def sizes(self) -> Floats:
        """Distinct texts per label."""
        return np.bincount(self.counts.indices, minlength=len(self.labels)).astype(np.float32)

    def named(self) -> "Points":
        """These points, under the label `UNLABELLED` if they have no other but "none of these"."""
        if self.labels not in ((), (NONE,)):
            return self
        bare = np.maximum(self.copies - self.counts.sum(axis=1), 0)
        if self.labels and not bare.any():
            return self
        counts = sp.csr_array(np.column_stack([self.counts.toarray(), bare]).astype(np.float32))
        return replace(self, labels=(*self.labels, UNLABELLED), counts=counts, is_unlabelled=True)


def scale_rows(matrix: Sparse, factors: Floats | Mask) -> Sparse:
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sp.csr_array((data.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def combine(points: Ints, weights: Floats, rows: Sparse) -> Floats:
    """Per query, the weighted sum of its points' rows. `points` and `weights` are (queries, k)."""
    # By hand: for a few queries, making SciPy's matrices would take most of the time.
    (count, k), width, flat = points.shape, rows.shape[1], points.ravel()
    firsts = rows.indptr.take(flat)
    sizes = rows.indptr.take(flat + 1) - firsts
    sources = np.arange(len(flat)).repeat(sizes)
    cells = np.arange(len(sources)) + (firsts - sizes.cumsum() + sizes).take(sources)
    places = sources // max(k, 1) * width + rows.indices.take(cells)
    sums = np.bincount(places, rows.data.take(cells) * weights.take(sources), count * width)
    return sums.astype(np.float32).reshape(count, width)


@dataclass(frozen=True)
class Queries:
    vectors: Floats
    tokens: TokenBatch
    texts: Sequence[str] = ()
    """Only for the baselines that read words of their own."""
    token_logits: Floats | None = None
    """The token classifier's, if the fast lane has computed them already."""

    @classmethod
    def of(cls, texts: Sequence[str], vectors: Floats | None) -> "Queries":
        """For a baseline, which reads no tokens, and perhaps no vectors."""
        count = len(texts)
        tokens = TokenBatch(np.zeros(0, int), np.zeros(count + 1, int), np.zeros(count, bool))
        return cls(np.zeros((count, 0), np.float32) if vectors is None else vectors, tokens, texts)

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Ints | slice) -> "Queries":
        texts = [self.texts[row] for row in np.arange(len(self))[rows]] if self.texts else ()
        logits = None if self.token_logits is None else self.token_logits[rows]
        return Queries(self.vectors[rows], self.tokens.take(rows), texts, logits)


@dataclass(frozen=True)
class Scores:
    by_label: Floats
    """(queries, labels); the highest is the best label."""
    familiarity: Floats
    """Higher is more like the examples. Never a normalized vote: far texts win those too."""
    similarity: Floats
    """A plain cosine or minus a distance: what is thresholded when nothing can be calibrated."""

    @classmethod
    def join(cls, parts: "Sequence[Scores]") -> "Scores":
        return cls(
            np.concatenate([part.by_label for part in parts]),
            np.concatenate([part.familiarity for part in parts]),
            np.concatenate([part.similarity for part in parts]),
        )

    def take(self, rows: Ints | Mask | slice) -> "Scores":
        return Scores(self.by_label[rows], self.familiarity[rows], self.similarity[rows])


def is_right(scores: Scores, targets: Floats) -> Floats:
    """Per text, the target of its best label: 1 where that is right."""
    return np.take_along_axis(targets, scores.by_label.argmax(axis=1)[:, None], axis=1)[:, 0]


class Classifier(Protocol):
    """Bound to `Points`. A text's scores never depend on the other texts in the call."""

    @property
    def sharpness(self) -> float:
        """The slope of its `PlattScaler`, until held-out texts say better."""

    def score(self, queries: Queries) -> Scores: ...
