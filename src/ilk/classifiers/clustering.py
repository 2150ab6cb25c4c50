"""Finding structure in unlabelled vectors: clusters, and representative texts.

The constants were chosen on validation splits of several data sets together.
"""

import heapq
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Sparse
from ilk.classifiers.base import scale_rows
from ilk.parallel import slices

MAX_PAIRED = 5_000  # texts that are compared pair by pair: 100 MB of cosines
ROWS_AT_ONCE = 500
LINK_DISTANCE = 1.1  # texts join while they are about as near each other as to the examples
MIN_GAP, MAX_GAP = 0.1, 0.55  # where unrelated texts are 1 apart; wider would join all far texts


@dataclass(frozen=True)
class _Texts:
    unit_vectors: Floats
    tfidf: Sparse
    gaps: Floats

    def take(self, rows: slice) -> "_Texts":
        return _Texts(self.unit_vectors[rows], self.tfidf[rows], self.gaps[rows])

    def means(self, members: Sparse) -> "_Texts":
        shares = scale_rows(members, 1 / members.sum(axis=1))
        return _Texts(shares @ self.unit_vectors, shares @ self.tfidf, shares @ self.gaps)

    def distances(self, others: "_Texts") -> Floats:
        """Shared wording counts too: "define X" and "define Y" have little meaning in common."""
        distances: Floats = 1 - self.unit_vectors @ others.unit_vectors.T
        distances *= 1 - (self.tfidf @ others.tfidf.T).toarray()
        return np.maximum(distances, 0) / ((self.gaps[:, None] + others.gaps) / 2)


def cluster(unit_vectors: Floats, tfidf: Sparse, gaps: Floats, mean_cosine_distance: float) -> Ints:
    """A cluster number for each text, by average linkage. `tfidf` is L2-normalized.

    Distances are relative to `gaps`, each text's cosine distance to its nearest examples. So a
    cluster must be tight among known labels, and may be loose far from them. Texts past the first
    `MAX_PAIRED` join a cluster of those, or get -1.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(gaps) < 2:
        return np.zeros(len(gaps), int)
    gaps = gaps.clip(MIN_GAP * mean_cosine_distance, MAX_GAP * mean_cosine_distance)
    texts = _Texts(unit_vectors, tfidf, gaps)
    first, rest = texts.take(slice(MAX_PAIRED)), texts.take(slice(MAX_PAIRED, None))
    blocks = slices(len(first.gaps), ROWS_AT_ONCE)
    pairs = np.vstack([first.take(rows).distances(first) for rows in blocks])
    pairs = squareform(pairs, checks=False)
    numbers = fcluster(linkage(pairs, "average"), LINK_DISTANCE, "distance") - 1

    centers = first.means(sp.csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers))))))
    found = [numbers]
    for rows in slices(len(rest.gaps), ROWS_AT_ONCE):
        distances = rest.take(rows).distances(centers)
        found.append(np.where(distances.min(axis=1) <= LINK_DISTANCE, distances.argmin(axis=1), -1))
    return np.concatenate(found)


def representatives(unit_vectors: Floats, covered: Floats, uncertainty: Floats, count: int) -> Ints:
    """Up to `count` rows, each the one that brings the most uncertain vectors nearer to a label.

    `covered` is each vector's cosine with its nearest example. This is greedy facility location:
    a pick lowers the gain of its neighbors, so the picks vary, and an outlier gains little.
    """
    rows = np.sort(np.argsort(-uncertainty, kind="stable")[:MAX_PAIRED])
    cosines = unit_vectors[rows] @ unit_vectors[rows].T
    covered, uncertainty = covered[rows], uncertainty[rows]

    def entry(row: int) -> tuple[float, int]:
        return -float(np.maximum(cosines[row] - covered, 0) @ uncertainty), row

    # Gains only fall, so a stale one is an upper bound, and few need working out again.
    heap, picks = sorted(map(entry, range(len(rows)))), list[int]()
    while heap and len(picks) < count:
        stale = heapq.heappop(heap)
        if (fresh := entry(stale[1])) == stale:
            picks.append(stale[1])
            covered = np.maximum(covered, cosines[stale[1]])
        else:
            heapq.heappush(heap, fresh)
    return rows[picks]
