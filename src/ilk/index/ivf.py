"""Approximate search in a large index: inverted lists of 4-bit product codes.

It only proposes candidates. `VectorIndex` scores them again from the full vectors.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import faiss
import numpy as np

from ilk.arrays import Floats, Ints
from ilk.parallel import map_threads, slices

POINTS_PER_CENTROID, CLUSTERING_STEPS = 32, 8  # rough lists do, since the search effort is measured
POINTS_PER_TASK = 65_536
PROBES, RECALL_AT = 512, 10
WANTED_RECALL = 0.987  # 0.98, and two standard errors of its measurement
NPROBE_SHARES = np.geomspace(1 / 16, 1, 17).tolist()  # of the lists, to scan
RERANK_FACTORS = (2, 4, 8)
MIN_CANDIDATES = 32  # however few are asked for, the codes may misplace the nearest by this much


@contextmanager
def one_thread() -> Iterator[None]:
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


@dataclass(frozen=True)
class IvfIndex:
    codes: Any
    """The FAISS index."""
    nprobe: int
    """How many of the lists a search scans."""
    rerank_factor: int
    """Candidates per wanted neighbor."""
    recall: float
    """Of the ten nearest points, the share that it finds, measured against exact search."""

    def depth(self, k: int) -> int:
        return self.rerank_factor * max(k, MIN_CANDIDATES)

    def search(self, queries: Floats, count: int, share: float, selector: Any = None) -> Ints:
        """`count` points a query, padded with -1, where only `share` of the points will do.

        A filter may leave out just the lists nearest to a query, so the search widens steeply.
        """
        nprobe = min(self.codes.nlist, round(self.nprobe / share**2))
        parameters = faiss.SearchParametersIVF(nprobe=nprobe, sel=selector)
        found: Ints = self.codes.search(queries, count, params=parameters)[1]
        return found


def build_ivf(unit_vectors: Floats) -> IvfIndex | None:
    """The cheapest search that reaches `WANTED_RECALL`; None if only an exact one does.

    The points must be in random order, as those sorted by their hashes are.
    """
    index = _filled(unit_vectors)
    probes = np.arange(len(unit_vectors))[-PROBES:]  # the clustering has not seen these

    @one_thread()
    def kth_cosine(part: slice) -> Floats:
        queries = unit_vectors[probes[part]]
        cosines, _ = faiss.knn(queries, unit_vectors, 1 + RECALL_AT, faiss.METRIC_INNER_PRODUCT)
        return np.asarray(cosines[:, -1])

    kth_cosines = np.concatenate(map_threads(kth_cosine, slices(len(probes), PROBES)))
    for share in NPROBE_SHARES:
        candidate = IvfIndex(index, max(round(share * index.nlist), 1), 0, 0.0)
        with one_thread():
            found = candidate.search(
                unit_vectors[probes], 1 + RERANK_FACTORS[-1] * MIN_CANDIDATES, 1.0
            )
        # Counting by cosine lets equal vectors stand in for each other.
        cosines = np.vecdot(unit_vectors[found], unit_vectors[probes, None])
        hits = (cosines >= kth_cosines[:, None] - 1e-6) & (found >= 0) & (found != probes[:, None])
        for rerank_factor in RERANK_FACTORS:
            counts = hits[:, : 1 + rerank_factor * MIN_CANDIDATES].sum(axis=1).clip(0, RECALL_AT)
            if (recall := float(counts.mean()) / RECALL_AT) >= WANTED_RECALL:
                return replace(candidate, rerank_factor=rerank_factor, recall=recall)
    return None


def _filled(unit_vectors: Floats) -> Any:
    count, dimension = unit_vectors.shape
    lists, codes = int(2 * count**0.5), dimension if dimension % 2 else dimension // 2
    empty = faiss.index_factory(dimension, f"IVF{lists},PQ{codes}x4fsr", faiss.METRIC_INNER_PRODUCT)
    empty.cp.niter, empty.cp.min_points_per_centroid = CLUSTERING_STEPS, 1
    empty.pq.cp.min_points_per_centroid = 1
    with one_thread():
        empty.train(unit_vectors[: POINTS_PER_CENTROID * lists])
    trained = faiss.serialize_index(empty)

    @one_thread()
    def fill(part: slice) -> Any:
        index = faiss.deserialize_index(trained)
        index.add_with_ids(unit_vectors[part], np.arange(count)[part])
        return index

    parts = [slice(start, start + POINTS_PER_TASK) for start in range(0, count, POINTS_PER_TASK)]
    whole, *others = map_threads(fill, parts)
    for other in others:
        whole.merge_from(other, 0)
    return whole
