"""The two trained models behind `blend`: one reads a text's vector, the other its wording."""

import re
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Sparse, unit
from ilk.classifiers.base import Points, Queries
from ilk.classifiers.logistic import Lessons, Linear, fit_logistic, link
from ilk.classifiers.lookup import Lookup
from ilk.encoders import Pieces
from ilk.parallel import map_threads, slices

PENALTY = 1 / 15
NAME_WEIGHT = 2.0  # a label's name counts as this many examples
BALANCE = 0.5  # 0 leaves label sizes as they are; 1 makes all labels weigh the same
NEGLIGIBLE = 0.005  # smaller expectations at a stored point are dropped, which keeps them sparse
SPACING_SAMPLE = 256
ROWS_PER_TASK = 2048


def label_phrase(label: str) -> str:
    """A label as words, `cardArrival` and `CARD_ARRIVAL` alike; empty for a code such as `A7`."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)).strip().lower()
    return words if re.search(r"[^\W\d]{3}|[^\x00-\x7f]", words) else ""


@dataclass(frozen=True)
class Names:
    """The labels' names as texts. They teach the heads, but are nobody's neighbor."""

    queries: Queries
    targets: Sparse


@dataclass(frozen=True)
class Heads:
    labels: tuple[str, ...]
    semantic: Linear
    lookup: Lookup
    spread: float
    """The encoder's `Baseline.spread`."""
    spacing: float
    """The median cosine between an example and its nearest other."""

    def expect(self, queries: Queries, piece_vectors: Floats) -> Floats:
        """(queries, labels): the mean of the two heads' probabilities."""
        wording = self.lookup.glance(queries.pieces, piece_vectors).probabilities
        meaning = link(self.semantic.logits(unit(queries.vectors)), self.lookup.multi_label)
        return (wording + meaning) / 2

    def expect_sparse(self, queries: Queries, piece_vectors: Floats) -> Sparse:
        def part(rows: slice) -> Sparse:
            expected = self.expect(queries.take(rows), piece_vectors)
            return sp.csr_array(expected * (expected >= NEGLIGIBLE))

        parts = map_threads(part, slices(len(queries), ROWS_PER_TASK) or [slice(0)])
        return sp.vstack(parts, "csr")


def fit_heads(
    points: Points, pieces: Pieces, names: Names, piece_vectors: Floats, spread: float
) -> Heads:
    rows = np.flatnonzero(points.labelled)
    targets = sp.vstack([points.targets[rows], names.targets], "csr")
    weights = np.repeat([1.0, NAME_WEIGHT], [len(rows), len(names.queries)])
    if not points.multi_label:
        mass = targets.T @ weights
        weights = weights * (targets @ np.maximum(mass, 1) ** -BALANCE)
        weights *= mass.sum() / weights.sum()
    lessons = Lessons(targets, weights, points.multi_label)

    features = np.concatenate([points.index.directions(rows), unit(names.queries.vectors)])
    center, scale = features.mean(axis=0), spread**-0.5
    features -= center
    features *= scale
    fitted = fit_logistic(features, None, lessons, PENALTY)
    semantic = Linear(
        scale * fitted.dense, fitted.sparse, fitted.bias - scale * center @ fitted.dense
    )
    del features
    texts = _join(pieces.take(rows), names.queries.pieces)
    lookup = Lookup.fit(texts, piece_vectors, lessons)

    # Points are in the order of their hashes, so the first ones are a fair sample.
    probes = points.index.directions(rows[:SPACING_SAMPLE])
    nearest = points.index.search(probes, 2, "cosine", points.labelled).closeness[:, -1]
    return Heads(points.labels, semantic, lookup, spread, float(np.median(nearest)))


def _join(first: Pieces, second: Pieces) -> Pieces:
    return Pieces(
        np.concatenate([first.ids, second.ids]),
        np.concatenate([first.starts, first.starts[-1] + second.starts[1:]]),
        np.concatenate([first.unreadable, second.unreadable]),
    )
