"""Suspect labels: every example is scored by its neighbors and by heads fitted without it."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Ints, Mask, sigmoid, unit
from ilk.classifiers.base import Queries
from ilk.classifiers.folds import FOLDS, without
from ilk.classifiers.heads import TrainingTexts, fit_heads
from ilk.classifiers.label_issues import (
    LabelIssues,
    multi_label_issues,
    neighbor_votes,
    single_label_issues,
)
from ilk.index.vectors import Neighbors
from ilk.model.cross_validation import MAX_CELLS_IN_PARALLEL, label_names
from ilk.model.fold_groups import FoldGroups
from ilk.parallel import map_threads, serial_blas, slices
from ilk.pipelines.audit.findings import Nearby, Suspect
from ilk.pipelines.audit.neighbor_graph import NeighborGraph
from ilk.records import Example, Progress

MAX_IN_FIVE_FOLDS = 25_000  # texts; with more, two folds find errors as well as five
EXAMPLES_PER_TASK = 2_048
ENOUGH_TEXTS = 8  # texts of a label; with fewer, a low probability says less
EVIDENCE_NEIGHBORS = 3


def find_label_issues(graph: NeighborGraph, progress: Progress) -> LabelIssues:
    """One row per example. Those that cannot be scored have nothing suggested."""
    snapshot, points, count = graph.snapshot, graph.points, len(graph.examples)
    nothing = LabelIssues(
        np.full(count, -np.inf), sp.csr_array(graph.label_matrix.shape), np.zeros(count, bool)
    )
    if points.is_unlabelled or (len(points.labels) < 2 and not points.multi_label):
        return nothing
    texts = [graph.first(row).text for row in range(len(graph.point_of))]
    keys = points.index.keys[graph.point_of]
    group = snapshot.entry.settings.group
    folds = FoldGroups.of(graph.examples, keys, texts, snapshot.encoder, group).groups % FOLDS
    if len(folds) > MAX_IN_FIVE_FOLDS:
        folds = folds % 2
    names, numbers = label_names(points, snapshot.encoder), np.unique(folds).tolist()
    scored: list[tuple[Ints, LabelIssues]] = []

    def score_fold(fold: int) -> None:
        scored.extend(_score_fold(graph, folds == fold, names))
        progress("Judging", sum(len(places) for places, _ in scored), count)

    progress("Judging", 0, count)
    with serial_blas():
        large = len(folds) * len(points.labels) > MAX_CELLS_IN_PARALLEL
        for together in [[number] for number in numbers] if large else [numbers]:
            map_threads(score_fold, together)
    # Each example takes its row among the parts, or else the one that suggests nothing.
    order, parts = np.arange(count), [nothing, *(issues for _, issues in scored)]
    places = np.concatenate([order[:0], *(places for places, _ in scored)])
    order[places] = count + np.arange(len(places))
    return LabelIssues(
        np.concatenate([part.log_odds for part in parts])[order],
        sp.vstack([part.suggested for part in parts], "csr", np.float32)[order],
        np.concatenate([part.disputed for part in parts])[order],
    )


def _score_fold(
    graph: NeighborGraph, held_out: Mask, names: TrainingTexts
) -> list[tuple[Ints, LabelIssues]]:
    """The examples of the `held_out` rows, except those whose label has no other example."""
    points, token_embeddings = graph.points, graph.snapshot.encoder.token_embeddings
    training = without(points, held_out[graph.row_at] | ~points.present)
    if not training.can_answer:
        return []
    tokens, mean_distance = graph.tokens.take(graph.row_at), graph.mean_cosine_distance
    budget = graph.snapshot.entry.encoder.preprocessing.max_tokens
    factor = graph.snapshot.model.heads.penalty_factor
    heads = fit_heads(
        training, tokens, names, token_embeddings, mean_distance, budget, None, factor
    )
    token_share = graph.snapshot.model.mix.token_share
    has_label = (graph.label_matrix.sum(axis=1) > 0) | points.multi_label
    orphaned = graph.label_matrix @ (training.sizes == 0) > 0
    places = np.flatnonzero(held_out[graph.rows] & has_label & ~orphaned)
    size_offsets = np.log(training.sizes.clip(1, ENOUGH_TEXTS) / ENOUGH_TEXTS)
    centroids = unit(points.index.weighted_sums(training.targets)) / mean_distance
    at_least_one = graph.snapshot.always_labelled

    def score(part: slice) -> tuple[Ints, LabelIssues]:
        rows, stored = graph.rows[places[part]], graph.label_matrix[places[part]].toarray()
        queries = Queries(points.index.unit_vectors(graph.point_of[rows]), graph.tokens.take(rows))
        (head_proba,) = heads.predict_proba(queries, token_embeddings, [token_share])
        near = Neighbors(graph.neighbors.points[rows], graph.neighbors.similarity[rows])
        vote_shares = neighbor_votes(points, graph.point_of[rows], stored, near, mean_distance)
        if points.multi_label:
            issues = multi_label_issues(head_proba, vote_shares, stored, at_least_one)
        else:
            centrality = queries.vectors @ centroids.T
            issues = single_label_issues(head_proba, vote_shares, centrality, stored)
        return places[part], replace(issues, log_odds=issues.log_odds + stored @ size_offsets)

    return map_threads(score, slices(len(places), EXAMPLES_PER_TASK, EXAMPLES_PER_TASK))


def suspects(graph: NeighborGraph, issues: LabelIssues, top: int) -> list[Suspect]:
    places = np.argsort(-issues.log_odds, kind="stable")[:top]
    places = places[np.isfinite(issues.log_odds[places])]
    labels, suggested = graph.points.labels, issues.suggested[places].tolil().rows
    examples = [graph.examples[place] for place in places.tolist()]
    corrected = [
        replace(example, labels=tuple(labels[column] for column in columns))
        for example, columns in zip(examples, suggested, strict=True)
    ]
    # The label in dispute: one that the example would gain, else one that it would lose.
    disputes = defaultdict(list)
    for rank, (old, new) in enumerate(zip(examples, corrected, strict=True)):
        gained, lost = {*new.labels} - {*old.labels}, {*old.labels} - {*new.labels}
        disputes[min(gained or lost), bool(gained)].append(rank)
    neighbors: dict[int, list[Nearby]] = {}
    for (label, applies), ranks in disputes.items():
        found = _evidence(graph, graph.rows[places[ranks]], label, applies)
        neighbors.update(zip(ranks, found, strict=True))
    scores = sigmoid(issues.log_odds[places].astype(float)).tolist()
    proposed = [example.label(graph.points.multi_label) for example in corrected]
    return [
        Suspect(*graph.finding_fields(example), proposed[rank], score, score > 0.5, neighbors[rank])
        for rank, (example, score) in enumerate(zip(examples, scores, strict=True))
    ]


def _evidence(
    graph: NeighborGraph, rows: Ints, label: str, applies: bool
) -> Iterator[list[Nearby]]:
    """For each row, the nearest examples that have the label, or else that lack it."""
    points = graph.points
    has = points.counts @ (np.array(points.labels, object) == label).astype(np.float32) > 0
    agrees = points.labelled & (has == applies)

    @functools.cache
    def example_at(point: int) -> Example:
        return next(e for e in graph.copies(graph.row_at[point]) if (label in e.labels) == applies)

    near, similarity = graph.neighbors.points[rows], graph.neighbors.similarity[rows]
    if len(far := np.flatnonzero(~agrees[near].any(axis=1))) and agrees.any():
        queries = points.index.unit_vectors(graph.point_of[rows[far]])
        found = points.index.search(queries, 1, "cosine", agrees)
        near[far, :1], similarity[far, :1] = found.points, found.similarity
    for candidates, values in zip(near, similarity, strict=True):
        places = np.flatnonzero(agrees[candidates])[:EVIDENCE_NEIGHBORS]
        yield [graph.nearby(example_at(candidates[place]), values[place]) for place in places]
