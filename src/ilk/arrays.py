"""Array types, and the few operations on them that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # scipy.sparse.csr_array, which has no type stubs

TINY = 1e-12


def lengths(vectors: Floats) -> Floats:
    """The Euclidean length of each vector along the last axis."""
    result: Floats = np.sqrt(np.vecdot(vectors, vectors))
    return result


def unit(vectors: Floats) -> Floats:
    """Vectors scaled to length 1. A zero vector stays zero."""
    return vectors / np.maximum(lengths(vectors), TINY)[..., None]


def same_vectors(left: Floats, right: Floats) -> Mask:
    """Row by row, but for the noise of encoding one text twice."""
    return lengths(left - right) <= 0.02 * lengths(right)


def ranks_within(groups: Ints) -> Ints:
    """For each item, how many of its group come before it."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups[order]]
    return ranks


def softmax(scores: Floats) -> Floats:
    shares: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def sigmoid(scores: Floats) -> Floats:
    result: Floats = 0.5 + 0.5 * np.tanh(0.5 * scores)
    return result
