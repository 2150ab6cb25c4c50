"""An audit: what is wrong with a collection's examples. Time and memory grow with their number."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np
import scipy.sparse as sp

from ilk import validation
from ilk.arrays import Ints, Mask, unit
from ilk.classifiers.base import scale_rows
from ilk.classifiers.label_issues import LabelIssues
from ilk.encoders import TunedEncoder, bare
from ilk.errors import warn
from ilk.pipelines.audit.findings import Audit, Duplicates, Finding, Outlier, Overlap, SmallLabel
from ilk.pipelines.audit.neighbor_graph import NeighborGraph
from ilk.pipelines.audit.suspects import find_label_issues, suspects
from ilk.records import Progress, no_progress
from ilk.runtime.handle import Handle

LISTED_SHARE, MIN_LISTED = 0.1, 20  # suspects, by default
NEAR_DUPLICATE = 0.98  # a cosine, on the scale where unrelated texts average 0
OUTLIER_NEIGHBORS = 3
OUTLIER_FENCE = 1.5  # interquartile ranges past the third quartile
OUTLIER_GAP = 0.4  # among near copies, the fence alone would stand too close
OVERLAP_SHARE, MIN_CONFUSED = 0.05, 4
SHARED_TOKENS = 0.8  # of the distinct tokens of two long near duplicates
MIN_TEXTS = 10  # accuracy climbs steeply up to about this many a label


class AuditOptions(TypedDict, total=False):
    top: int | None
    progress: Progress


def audit(handle: Handle, *, top: int | None = None, progress: Progress = no_progress) -> Audit:
    top = None if top is None else validation.as_count(top, "top")
    snapshot = handle.snapshot()
    if isinstance(bare(snapshot.encoder), TunedEncoder):
        warn(
            "the tuned encoder has learned the wrong labels too; an audit finds more before `tune`"
        )
    with handle.as_of(snapshot.entry) as table:
        examples = table.all()
    graph = NeighborGraph.of(snapshot, examples, progress)
    issues = find_label_issues(graph, progress)
    likely = int((issues.log_odds > 0).sum())
    if top is None:
        top = max(likely, MIN_LISTED, round(LISTED_SHARE * len(examples)))
    groups = sorted(_duplicates(graph), key=lambda group: (not group.exact, -len(group.examples)))
    return Audit(
        name=snapshot.entry.name,
        revision=snapshot.entry.revision,
        examples=len(examples),
        likely_errors=likely,
        suspect_labels=suspects(graph, issues, top),
        conflicts=[group for group in groups if _disagrees(group)],
        duplicates=[group for group in groups if not _disagrees(group)],
        outliers=list(_outliers(graph)),
        overlaps=_overlaps(graph, issues),
        small_labels=_small_labels(graph),
    )


def _duplicates(graph: NeighborGraph) -> Iterator[Duplicates]:
    from scipy.sparse.csgraph import connected_components

    min_similarity = 1 - (1 - NEAR_DUPLICATE) * graph.mean_cosine_distance
    rows, places = (graph.neighbors.similarity >= min_similarity).nonzero()
    others = graph.row_at[graph.neighbors.points[rows, places]]
    # Texts of which the encoder knows no word all get one vector, however they differ.
    readable = ~(graph.tokens.all_unknown[rows] | graph.tokens.all_unknown[others])
    readable &= _same_beyond_budget(graph, rows, others)
    links = np.ones(readable.sum()), (rows[readable], others[readable])
    adjacency = sp.coo_array(links, (len(graph.point_of),) * 2)
    groups = connected_components(adjacency, directed=False)[1][graph.rows]
    places = np.flatnonzero(np.bincount(groups)[groups] > 1)
    places = places[np.argsort(groups[places], kind="stable")]
    for members in np.split(places, np.flatnonzero(np.diff(groups[places])) + 1):
        if examples := [Finding(*graph.finding_fields(graph.examples[place])) for place in members]:
            yield Duplicates(examples[0].text == examples[-1].text, examples)


def _same_beyond_budget(graph: NeighborGraph, rows: Ints, others: Ints) -> Mask:
    """Equal vectors say only that two texts open alike. Past the budget, their tokens decide."""
    budget, tokens = graph.snapshot.entry.encoder.preprocessing.max_tokens, graph.tokens
    same = np.ones(len(rows), bool)
    if budget is not None:
        is_cut = np.maximum(tokens.sizes[rows], tokens.sizes[others]) > budget
        for pair in np.flatnonzero(is_cut & (rows != others)):
            one, other = {*tokens.of(rows[pair]).tolist()}, {*tokens.of(others[pair]).tolist()}
            same[pair] = len(one & other) >= SHARED_TOKENS * len(one | other)
    return same


def _disagrees(group: Duplicates) -> bool:
    labels = [example.label for example in group.examples if example.label]
    return any(label != labels[0] for label in labels)


def _outliers(graph: NeighborGraph) -> Iterator[Outlier]:
    """Examples much farther from their nearest others than the rest are."""
    points, others = graph.points, graph.others(OUTLIER_NEIGHBORS)
    if not others.points.size:
        return
    gaps = 1 - others.similarity.mean(axis=1)
    low, high = np.quantile(gaps, [0.25, 0.75])
    fence = max(high + OUTLIER_FENCE * (high - low), OUTLIER_GAP * graph.mean_cosine_distance)
    # The texts of so small a label are always isolated. It needs more examples, not fewer.
    in_tiny_label = points.counts[graph.point_of] @ (points.sizes <= OUTLIER_NEIGHBORS) > 0
    rows = np.flatnonzero((gaps > fence) & ~in_tiny_label)
    for row in rows[np.argsort(-gaps[rows], kind="stable")].tolist():
        nearest = graph.first(graph.row_at[others.points[row, 0]])
        nearby = graph.nearby(nearest, others.similarity[row, 0])
        yield from (Outlier(*graph.finding_fields(each), nearby) for each in graph.copies(row))


def _overlaps(graph: NeighborGraph, issues: LabelIssues) -> list[Overlap]:
    change = scale_rows(issues.suggested - graph.label_matrix, issues.disputed.astype(np.float32))
    taken_for = (-change).maximum(0).T @ change.maximum(0)
    pairs, labels = sp.triu(taken_for + taken_for.T).tocoo(), graph.points.labels
    sizes = graph.label_matrix.sum(axis=0)
    found = [
        Overlap(labels[one], labels[other], int(count), float(count / (sizes[one] + sizes[other])))
        for one, other, count in zip(pairs.row, pairs.col, pairs.data, strict=True)
        if count >= max(MIN_CONFUSED, OVERLAP_SHARE * (sizes[one] + sizes[other]))
    ]
    return sorted(found, key=lambda overlap: (-overlap.share, overlap.label, overlap.other))


def _small_labels(graph: NeighborGraph) -> list[SmallLabel]:
    points = graph.points
    small = np.setdiff1d(np.flatnonzero(points.sizes < MIN_TEXTS), [points.none])
    if points.is_unlabelled or not len(small):
        return []
    centroids = unit(points.index.weighted_sums(points.targets))
    cosines = centroids[small] @ centroids.T
    cosines[np.arange(len(small)), small] = -np.inf
    found = [
        SmallLabel(
            points.labels[column],
            int(points.sizes[column]),
            None if nearest == column else points.labels[nearest],
        )
        for column, nearest in zip(small, cosines.argmax(axis=1), strict=True)
    ]
    return sorted(found, key=lambda label: label.texts)
