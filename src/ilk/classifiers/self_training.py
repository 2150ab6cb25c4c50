"""Guessing the labels of unlabelled texts, by label propagation over their neighbor graph.

The constants were chosen on validation splits of three intent sets together.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ilk.arrays import TINY, Floats, Ints, Mask, Sparse, ranks_within, softmax
from ilk.classifiers.base import scale_rows
from ilk.index.vectors import Segment, VectorIndex

NEIGHBORS, CANDIDATES = 10, 24
MAX_DIMENSIONS = 128  # the principal ones, in which the candidates are sought
EDGE_POWER = 3  # of the cosine
NEIGHBOR_SHARE, STEPS = 0.7, 5
SUREST_SHARE = 0.85  # of each label's texts
# With about one example a label, as from label names alone, each label's center first moves to
# where its texts are: soft k-means.
MAX_EXAMPLES_TO_CLUSTER, CLUSTER_STEPS = 2, 6
EXAMPLE_WEIGHT, CLUSTER_TEMPERATURE = 6.0, 5.0


@dataclass(frozen=True)
class Graph:
    """Its nodes are the labelled texts, then the unlabelled ones."""

    unit_vectors: Floats
    edges: Sparse

    @classmethod
    def of(cls, unit_vectors: Floats, tfidf: Sparse) -> "Graph":
        """Texts are near by the mean of two cosines: of their vectors, and of their wording."""
        count, centered = len(unit_vectors), unit_vectors - unit_vectors.mean(axis=0)
        axes = np.linalg.eigh(centered.T @ centered)[1][:, -MAX_DIMENSIONS:]
        reduced = centered @ axes
        index = VectorIndex(Segment.exact(np.arange(count), reduced))
        found = index.search(reduced, 1 + CANDIDATES, "cosine", np.ones(count, bool))
        others = found.points[:, 1:]
        by_wording = np.reshape(
            [(tfidf * tfidf[each]).sum(axis=1) for each in others.T], (-1, count)
        )
        cosines = (found.similarity[:, 1:] + by_wording.T) / 2
        nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :NEIGHBORS]
        weights = np.maximum(np.take_along_axis(cosines, nearest, 1), 0) ** EDGE_POWER
        ends, starts = (
            np.take_along_axis(others, nearest, 1),
            nearest.shape[1] * np.arange(count + 1),
        )
        edges = sp.csr_array((weights.ravel(), ends.ravel(), starts), (count, count))
        return cls(unit_vectors, (edges + edges.T).tocsr())

    def take(self, nodes: Ints) -> "Graph":
        return Graph(self.unit_vectors[nodes], self.edges[nodes][:, nodes])


def propagate(graph: Graph, targets: Floats, probabilities: Floats) -> Floats:
    """The unlabelled nodes' `probabilities`, smoothed. The labelled ones keep their `targets`."""
    edges = graph.edges[len(targets) :]
    edges = scale_rows(edges, NEIGHBOR_SHARE / (edges.sum(axis=1) + TINY))
    fixed = edges[:, : len(targets)] @ targets + (1 - NEIGHBOR_SHARE) * probabilities
    among_unlabelled = edges[:, len(targets) :]
    for _ in range(STEPS):
        probabilities = fixed + among_unlabelled @ probabilities
    return probabilities


def guess_labels(graph: Graph, targets: Floats, probabilities: Floats) -> tuple[Ints, Floats]:
    """The unlabelled texts whose guess is worth learning from, by their place, and the guesses.

    `probabilities` are a classifier's. Where examples have several labels, the guesses stay soft.
    """
    if not np.allclose(targets.sum(axis=1), 1):
        return np.arange(len(probabilities)), propagate(graph, targets, probabilities)
    probabilities = probabilities / (probabilities.sum(axis=1, keepdims=True) + TINY)
    if np.median(targets.sum(axis=0)) <= MAX_EXAMPLES_TO_CLUSTER:
        probabilities = _cluster(graph, targets, probabilities)
    probabilities = propagate(graph, targets, probabilities)
    rows, labels = np.flatnonzero(_surest(probabilities)), probabilities.argmax(axis=1)
    return rows, np.eye(targets.shape[1], dtype=np.float32)[labels[rows]]


def _cluster(graph: Graph, targets: Floats, probabilities: Floats) -> Floats:
    vectors = graph.unit_vectors - graph.unit_vectors.mean(axis=0)
    total = float(np.vdot(vectors, vectors)) / len(vectors)
    for _ in range(CLUSTER_STEPS):
        members = np.vstack([EXAMPLE_WEIGHT * targets, propagate(graph, targets, probabilities)])
        sizes = members.sum(axis=0) + TINY
        centers = members.T @ vectors / sizes[:, None]
        squares = np.vecdot(centers, centers)
        variance = max(total - float(np.average(squares, weights=sizes)), TINY) / vectors.shape[1]
        logits = (vectors[len(targets) :] @ centers.T - squares / 2) / variance
        probabilities = softmax(logits / CLUSTER_TEMPERATURE)
    return probabilities


def _surest(probabilities: Floats) -> Mask:
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    labels, surest = probabilities.argmax(axis=1)[order], np.zeros(len(order), bool)
    surest[order] = ranks_within(labels) < SUREST_SHARE * np.bincount(labels)[labels]
    return surest
