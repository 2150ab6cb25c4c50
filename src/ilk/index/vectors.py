"""Nearest-neighbor search over distinct texts. However found, their scores are exact."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import faiss
import numpy as np

from ilk.arrays import Floats, Ints, Mask, lengths, unit
from ilk.index.ivf import IvfIndex, build_ivf, one_thread
from ilk.parallel import map_threads, slices
from ilk.records import Metric

MAX_EXACT_POINTS = 30_000  # points; past it, scanning them all takes longer than encoding the text
# FAISS's scores vary in the last digits with the batch. Fetching a few more than asked and
# scoring them again keeps the batch from changing who is a neighbor.
SPARE_CANDIDATES = 8
CANDIDATES_PER_TASK = 16_384
# By default FAISS multiplies matrices only from 128,000 query values up, though that is the
# faster way from a handful of queries.
faiss.cvar.distance_compute_blas_threshold = 2_000


@dataclass(frozen=True)
class Neighbors:
    """Each query's nearest points, (queries, k), nearest first, ties by text hash."""

    points: Ints
    similarity: Floats
    """Cosine similarity, or minus the Euclidean distance: either way, higher is nearer."""


@dataclass(frozen=True)
class Segment:
    """Points that never change, sorted by key. `norms` restore the vectors' lengths."""

    keys: Ints
    unit_vectors: Floats
    norms: Floats
    ivf: IvfIndex | None = None
    """None where search is exact."""

    @classmethod
    def exact(cls, keys: Ints, vectors: Floats) -> "Segment":
        return cls(keys, np.ascontiguousarray(unit(vectors), np.float32), lengths(vectors))

    @classmethod
    def of(cls, keys: Ints, vectors: Floats) -> "Segment":
        """With the structure that suits its size."""
        exact = cls.exact(keys, vectors)
        return (
            exact
            if len(keys) <= MAX_EXACT_POINTS
            else replace(exact, ivf=build_ivf(exact.unit_vectors))
        )

    @functools.cached_property
    def _one_length(self) -> bool:
        """Then cosines already give the Euclidean order."""
        return bool(np.ptp(self.norms) <= 1e-5 * self.norms.max())

    @functools.cached_property
    def _vectors(self) -> Floats:
        return self.unit_vectors * self.norms[:, None]

    def candidates(self, queries: Floats, k: int, metric: Metric, allowed: Mask) -> Ints:
        """Equally many allowed points for each query, among them its `k` nearest."""
        available = int(np.count_nonzero(allowed))
        hidden, by_cosine = len(allowed) - available, metric == "cosine" or self._one_length
        ivf = self.ivf if by_cosine and available > MAX_EXACT_POINTS // 2 else None
        k = min(ivf.depth(k) if ivf else k + SPARE_CANDIDATES, available)

        def scan(rows: Floats, count: int, only: Any = None) -> Ints:
            return _scan(
                rows, self.unit_vectors if by_cosine else self._vectors, count, by_cosine, only
            )

        def probe(rows: Floats, count: int, only: Any = None) -> Ints:
            assert ivf
            return ivf.search(rows, count, available / len(allowed), only)

        found: Ints = np.full((len(queries), k + min(hidden, k)), -1, np.int64)
        with one_thread():
            # A selector makes FAISS scan query by query, so first try just fetching more.
            if k and hidden <= available:
                found = (probe if ivf else scan)(queries, found.shape[1])
                found[~allowed[found]] = -1
            for search in (probe, scan) if ivf else (scan,):
                if len(short := np.flatnonzero((found >= 0).sum(axis=1) < k)):
                    bits = np.packbits(allowed, bitorder="little")
                    only = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
                    found[short] = -1
                    found[short, :k] = search(queries[short], k, only)
        return np.take_along_axis(found, np.argsort(found < 0, axis=1, kind="stable")[:, :k], 1)


def _scan(queries: Floats, points: Floats, k: int, by_cosine: bool, only: Any) -> Ints:
    """FAISS's flat search, on an array that it need not own: it may be mapped from a file."""
    queries = np.ascontiguousarray(queries, np.float32)
    scores, found = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)
    inputs = faiss.swig_ptr(queries), faiss.swig_ptr(points), points.shape[1], len(queries)
    shared = *inputs, len(points), k, faiss.swig_ptr(scores), faiss.swig_ptr(found)
    if by_cosine:
        faiss.knn_inner_product(*shared, only)
    else:
        faiss.knn_L2sqr(*shared, None, only)
    return found


class VectorIndex:
    """Segments end to end: the points of the last fit, then those edited since.

    A point is a position in that sequence. Nothing is changed in place, so threads need no lock
    and an edit costs no copy of the first segment.
    """

    def __init__(self, *segments: Segment) -> None:
        self.segments = segments
        self._starts = np.cumsum([0, *(len(segment.keys) for segment in segments)]).tolist()
        self.keys: Ints = np.concatenate([segment.keys for segment in segments])
        self.norms: Floats = np.concatenate([segment.norms for segment in segments])
        self.dimension: int = segments[0].unit_vectors.shape[1]

    def __len__(self) -> int:
        return len(self.keys)

    def _parts(self) -> Iterator[tuple[Segment, int, int]]:
        for segment, start in zip(self.segments, self._starts, strict=False):
            if len(segment.keys):
                yield segment, start, start + len(segment.keys)

    def locate(self, keys: Ints) -> Ints:
        """Each key's last point, or -1."""
        points = np.full(len(keys), -1)
        for segment, start, _ in self._parts():
            places = np.minimum(segment.keys.searchsorted(keys), len(segment.keys) - 1)
            points = np.where(segment.keys[places] == keys, places + start, points)
        return points

    def unit_vectors(self, points: Ints) -> Floats:
        """The points' vectors at length 1, with one more axis than `points`."""
        result: Floats = self.segments[0].unit_vectors.take(points, axis=0, mode="clip")
        for segment, start, end in self._parts():
            if start and (inside := (points >= start) & (points < end)).any():
                result[inside] = segment.unit_vectors[points[inside] - start]
        return result

    def vectors(self, points: Ints) -> Floats:
        return self.unit_vectors(points) * self.norms[points][..., None]

    def weighted_sums(self, weights: Any) -> Floats:
        """`weights.T @ unit_vectors`, for a sparse (points, columns) matrix."""
        sums: Floats = np.zeros((weights.shape[1], self.dimension), np.float32)
        for segment, start, end in self._parts():
            sums += weights[start:end].T @ segment.unit_vectors
        return sums

    def search(self, queries: Floats, k: int, metric: Metric, allowed: Mask) -> Neighbors:
        """The `k` nearest among the allowed points; fewer when fewer are allowed."""
        queries = np.ascontiguousarray(unit(queries) if metric == "cosine" else queries, np.float32)
        parts = slices(len(queries), max(1, CANDIDATES_PER_TASK // self._depth(k)))
        found: Sequence[Neighbors] = map_threads(
            lambda part: self._search(queries[part], k, metric, allowed), parts or [slice(0)]
        )
        if len(found) == 1:
            return found[0]
        return Neighbors(
            np.concatenate([part.points for part in found]),
            np.concatenate([part.similarity for part in found]),
        )

    def _depth(self, k: int) -> int:
        ivf = self.segments[0].ivf
        return ivf.depth(k) if ivf else k + SPARE_CANDIDATES

    def _search(self, queries: Floats, k: int, metric: Metric, allowed: Mask) -> Neighbors:
        points = np.hstack(
            [
                start + segment.candidates(queries, k, metric, allowed[start:end])
                for segment, start, end in self._parts()
            ]
        )
        if metric == "cosine":
            similarity = np.einsum("qkd,qd->qk", self.unit_vectors(points), queries).clip(-1, 1)
        else:
            similarity = -lengths(self.vectors(points) - queries[:, None])
        order = np.lexsort((self.keys[points], -similarity))[:, :k]
        return Neighbors(
            np.take_along_axis(points, order, 1), np.take_along_axis(similarity, order, 1)
        )
