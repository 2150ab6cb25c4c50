"""Exact nearest-neighbor search over distinct texts."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np

from ilk.arrays import Floats, Ints, Mask, lengths, unit
from ilk.parallel import map_threads, slices
from ilk.records import Metric

# FAISS's scores vary in the last digits with the batch. Fetching a few more than asked and
# scoring them again keeps the batch from changing who is a neighbor.
SPARE_CANDIDATES = 8
CANDIDATES_PER_TASK = 16_384
# By default FAISS multiplies matrices only from 128,000 query values up, though that is the
# faster way from a handful of queries.
faiss.cvar.distance_compute_blas_threshold = 2_000


@dataclass(frozen=True)
class Found:
    """Each query's nearest points, (queries, k), nearest first, ties by text hash."""

    points: Ints
    closeness: Floats
    """Cosine similarity, or minus the Euclidean distance: either way, higher is nearer."""


@dataclass
class Segment:
    """Points that never change, sorted by key. `directions` have length 1, `norms` restore them."""

    keys: Ints
    directions: Floats
    norms: Floats

    def __post_init__(self) -> None:
        self._cosine = faiss.IndexFlatIP(self.directions.shape[1])
        self._cosine.add(self.directions)
        if len(self.keys):  # a view of FAISS's copy, so that the vectors are held once
            flat = faiss.rev_swig_ptr(self._cosine.get_xb(), self.directions.size)
            self.directions = flat.reshape(self.directions.shape)

    @classmethod
    def of(cls, keys: Ints, vectors: Floats) -> "Segment":
        return cls(keys, unit(vectors), lengths(vectors))

    @functools.cached_property
    def _euclidean(self) -> Any:
        """Among vectors of one length, the cosine index already gives the Euclidean order."""
        if np.ptp(self.norms) <= 1e-5 * self.norms.max():
            return self._cosine
        index = faiss.IndexFlatL2(self.directions.shape[1])
        index.add(self.directions * self.norms[:, None])
        return index

    def candidates(self, queries: Floats, k: int, metric: Metric, allowed: Mask) -> Ints:
        """At least each query's `k` nearest allowed points, padded with -1."""
        available = int(np.count_nonzero(allowed))
        k, hidden = min(k, available), len(allowed) - available
        if k == 0:
            return np.empty((len(queries), 0), np.int64)
        index = self._cosine if metric == "cosine" else self._euclidean
        found = np.full((len(queries), k + min(hidden, k)), -1, np.int64)
        with _one_thread():
            # A selector makes FAISS scan query by query, so first try just fetching more.
            if hidden <= available:
                _, found = index.search(queries, found.shape[1])
                found[~allowed[found]] = -1
            short = np.flatnonzero((found >= 0).sum(axis=1) < k)
            if len(short):
                bits = np.packbits(allowed, bitorder="little")
                selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
                only = faiss.SearchParameters(sel=selector)
                found[short] = -1
                found[short, :k] = index.search(queries[short], k, params=only)[1]
        return np.take_along_axis(found, np.argsort(found < 0, axis=1, kind="stable")[:, :k], 1)


@contextmanager
def _one_thread() -> Iterator[None]:
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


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
        self.dimension: int = segments[0].directions.shape[1]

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

    def directions(self, points: Ints) -> Floats:
        """The points' vectors at length 1, with one more axis than `points`."""
        result: Floats = self.segments[0].directions.take(points, axis=0, mode="clip")
        for segment, start, end in self._parts():
            if start and (inside := (points >= start) & (points < end)).any():
                result[inside] = segment.directions[points[inside] - start]
        return result

    def vectors(self, points: Ints) -> Floats:
        return self.directions(points) * self.norms[points][..., None]

    def weighted_sums(self, weights: Any) -> Floats:
        """`weights.T @ directions`, for a sparse (points, columns) matrix."""
        sums: Floats = np.zeros((weights.shape[1], self.dimension), np.float32)
        for segment, start, end in self._parts():
            sums += weights[start:end].T @ segment.directions
        return sums

    def search(self, queries: Floats, k: int, metric: Metric, allowed: Mask) -> Found:
        """The `k` nearest among the allowed points; fewer when fewer are allowed."""
        queries = np.ascontiguousarray(unit(queries) if metric == "cosine" else queries, np.float32)
        parts = slices(len(queries), max(1, CANDIDATES_PER_TASK // (k + SPARE_CANDIDATES)))
        found: Sequence[Found] = map_threads(
            lambda part: self._search(queries[part], k, metric, allowed), parts or [slice(0)]
        )
        if len(found) == 1:
            return found[0]
        return Found(
            np.concatenate([part.points for part in found]),
            np.concatenate([part.closeness for part in found]),
        )

    def _search(self, queries: Floats, k: int, metric: Metric, allowed: Mask) -> Found:
        points = np.hstack(
            [
                start
                + segment.candidates(queries, k + SPARE_CANDIDATES, metric, allowed[start:end])
                for segment, start, end in self._parts()
            ]
        )
        if metric == "cosine":
            closeness = np.einsum("qkd,qd->qk", self.directions(points), queries).clip(-1, 1)
        else:
            closeness = -lengths(self.vectors(points) - queries[:, None])
        order = np.lexsort((self.keys[points], -closeness))[:, :k]
        return Found(np.take_along_axis(points, order, 1), np.take_along_axis(closeness, order, 1))
