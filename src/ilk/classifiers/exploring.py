"""Finding structure in unlabelled vectors: clusters, and the few that stand for the most.

The constants were chosen on validation splits of several data sets together.
"""

import heapq

import numpy as np

from ilk.arrays import Floats, Ints

MOST_PAIRED = 5_000  # vectors that are compared pair by pair: 100 MB of cosines
LINK = 1.15  # texts cluster while they are about as near each other as they are to the examples
GAPS = (0.1, 0.5)  # a wider gap would join all that is far off; unrelated texts are 1 apart


def cluster(directions: Floats, gaps: Floats, spread: float) -> Ints:
    """A cluster number for each vector, by average linkage.

    `gaps` are the cosine distances to the nearest examples, and are the yardstick: a missing label
    among close ones is a tight cluster, and one in open country a loose one. Vectors past the first
    `MOST_PAIRED` join a cluster of those, or get -1.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(directions) < 2:
        return np.zeros(len(directions), int)
    gaps = gaps.clip(GAPS[0] * spread, GAPS[1] * spread)
    first, numbers = slice(MOST_PAIRED), np.full(len(gaps), -1)

    def apart(rows: slice, centers: Floats, center_gaps: Floats) -> Floats:
        distances: Floats = np.maximum(1 - directions[rows] @ centers.T, 0)
        distances /= (gaps[rows, None] + center_gaps) / 2
        return distances

    pairs = squareform(apart(first, directions[first], gaps[first]), checks=False)
    numbers[first] = fcluster(linkage(pairs, "average"), LINK, "distance")
    shared = np.flatnonzero(np.bincount(numbers[first]) > 1)
    members = [np.flatnonzero(numbers[first] == number) for number in shared]
    centers = np.array([directions[rows].mean(axis=0) for rows in members])
    center_gaps = np.array([gaps[rows].mean() for rows in members])
    for start in range(MOST_PAIRED, len(gaps) if members else 0, MOST_PAIRED):
        late = slice(start, start + MOST_PAIRED)
        distances = apart(late, centers, center_gaps)
        nearest = shared[distances.argmin(axis=1)]
        numbers[late] = np.where(distances.min(axis=1) <= LINK, nearest, -1)
    return numbers


def representatives(directions: Floats, covered: Floats, doubts: Floats, count: int) -> Ints:
    """Up to `count` rows, each the one that brings the most doubtful vectors nearer to a label.

    `covered` is each vector's cosine with its nearest example. This is greedy facility location:
    a pick lowers the gain of its neighbors, so the picks vary, and a lone oddity gains little.
    """
    rows = np.sort(np.argsort(-doubts, kind="stable")[:MOST_PAIRED])
    cosines, covered, doubts = directions[rows] @ directions[rows].T, covered[rows], doubts[rows]

    def entry(row: int) -> tuple[float, int]:
        return -float(np.maximum(cosines[row] - covered, 0) @ doubts), row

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
