"""Suspect labels: every example is judged by its neighbors and by heads fitted without it."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Ints, Mask, sigmoid, unit
from ilk.classifiers.base import Queries
from ilk.classifiers.folds import FOLDS, without
from ilk.classifiers.heads import Names, fit_heads
from ilk.classifiers.label_issues import Doubts, doubt_label, doubt_tags, votes
from ilk.index.vectors import Neighbors
from ilk.model.fit import CELLS_IN_PARALLEL, label_names
from ilk.model.fold_groups import FoldGroups
from ilk.parallel import map_threads, serial_blas, slices
from ilk.pipelines.audit.findings import Nearby, Suspect
from ilk.pipelines.audit.neighbor_graph import NeighborGraph
from ilk.records import Example, Progress

MAX_IN_FIVE_FOLDS = 25_000  # texts; with more, two fits judge as well as five
EXAMPLES_PER_TASK = 2_048
WELL_TAUGHT = 8  # texts of a label; with fewer, a low probability says less
WITNESSES = 3


def doubt_all(survey: NeighborGraph, progress: Progress) -> Doubts:
    """One row per example. Those that cannot be judged have nothing suggested."""
    snapshot, points, count = survey.snapshot, survey.points, len(survey.examples)
    nothing = Doubts(
        np.full(count, -np.inf), sp.csr_array(survey.stored.shape), np.zeros(count, bool)
    )
    if points.is_unlabelled or (len(points.labels) < 2 and not points.multi_label):
        return nothing
    texts = [survey.first(row).text for row in range(len(survey.own))]
    keys = points.index.keys[survey.own]
    group = snapshot.entry.settings["group"]
    folds = FoldGroups.of(survey.examples, keys, texts, snapshot.encoder, group).families % FOLDS
    if len(folds) > MAX_IN_FIVE_FOLDS:
        folds = folds % 2
    names, numbers = label_names(points, snapshot.encoder), np.unique(folds).tolist()
    judged: list[tuple[Ints, Doubts]] = []

    def judge(fold: int) -> None:
        judged.extend(_judge(survey, folds == fold, names))
        progress("Judging", sum(len(places) for places, _ in judged), count)

    progress("Judging", 0, count)
    with serial_blas():
        large = len(folds) * len(points.labels) > CELLS_IN_PARALLEL
        for together in [[number] for number in numbers] if large else [numbers]:
            map_threads(judge, together)
    # Each example takes its row among the parts, or else the one that suggests nothing.
    order, parts = np.arange(count), [nothing, *(doubts for _, doubts in judged)]
    places = np.concatenate([order[:0], *(places for places, _ in judged)])
    order[places] = count + np.arange(len(places))
    return Doubts(
        np.concatenate([part.log_odds for part in parts])[order],
        sp.vstack([part.suggested for part in parts], "csr", np.float32)[order],
        np.concatenate([part.disputed for part in parts])[order],
    )


def _judge(survey: NeighborGraph, held_out: Mask, names: Names) -> list[tuple[Ints, Doubts]]:
    """The examples of the `held_out` rows, but for those whose label has no other example."""
    points, token_embeddings = survey.points, survey.snapshot.encoder.token_embeddings
    taught = without(points, held_out[survey.row_at])
    if not taught.can_answer:
        return []
    heads = fit_heads(
        taught,
        survey.tokens.take(survey.row_at),
        names,
        token_embeddings,
        survey.mean_cosine_distance,
    )
    teaching = (survey.stored.sum(axis=1) > 0) | points.multi_label
    orphaned = survey.stored @ (taught.sizes == 0) > 0
    places = np.flatnonzero(held_out[survey.rows] & teaching & ~orphaned)
    allowance = np.log(taught.sizes.clip(1, WELL_TAUGHT) / WELL_TAUGHT)
    centers = unit(points.index.weighted_sums(taught.targets)) / survey.mean_cosine_distance
    at_least_one = survey.snapshot.always_labelled

    def judge(part: slice) -> tuple[Ints, Doubts]:
        rows, stored = survey.rows[places[part]], survey.stored[places[part]].toarray()
        queries = Queries(points.index.unit_vectors(survey.own[rows]), survey.tokens.take(rows))
        expected = heads.predict_proba(queries, token_embeddings)
        near = Neighbors(survey.near.points[rows], survey.near.similarity[rows])
        voted = votes(points, survey.own[rows], stored, near, survey.mean_cosine_distance)
        if points.multi_label:
            doubts = doubt_tags(expected, voted, stored, at_least_one)
        else:
            doubts = doubt_label(expected, voted, queries.vectors @ centers.T, stored)
        return places[part], replace(doubts, log_odds=doubts.log_odds + stored @ allowance)

    return map_threads(judge, slices(len(places), EXAMPLES_PER_TASK, EXAMPLES_PER_TASK))


def suspects(survey: NeighborGraph, doubts: Doubts, top: int) -> list[Suspect]:
    places = np.argsort(-doubts.log_odds, kind="stable")[:top]
    places = places[np.isfinite(doubts.log_odds[places])]
    labels, suggested = survey.points.labels, doubts.suggested[places].tolil().rows
    examples = [survey.examples[place] for place in places.tolist()]
    mended = [
        replace(example, labels=tuple(labels[column] for column in columns))
        for example, columns in zip(examples, suggested, strict=True)
    ]
    # The label in dispute: one that the example would gain, else one that it would lose.
    disputes = defaultdict(list)
    for rank, (old, new) in enumerate(zip(examples, mended, strict=True)):
        gained, lost = {*new.labels} - {*old.labels}, {*old.labels} - {*new.labels}
        disputes[min(gained or lost), bool(gained)].append(rank)
    neighbors: dict[int, list[Nearby]] = {}
    for (label, applies), ranks in disputes.items():
        found = _witnesses(survey, survey.rows[places[ranks]], label, applies)
        neighbors.update(zip(ranks, found, strict=True))
    scores = sigmoid(doubts.log_odds[places].astype(float)).tolist()
    return [
        Suspect(*survey.shown(old), survey.shown(new)[2], score, score > 0.5, neighbors[rank])
        for rank, (old, new, score) in enumerate(zip(examples, mended, scores, strict=True))
    ]


def _witnesses(
    survey: NeighborGraph, rows: Ints, label: str, applies: bool
) -> Iterator[list[Nearby]]:
    """For each row, the nearest examples that have the label, or else that lack it."""
    points = survey.points
    has = points.counts @ (np.array(points.labels, object) == label).astype(np.float32) > 0
    agrees = points.labelled & (has == applies)

    @functools.cache
    def witness(point: int) -> Example:
        return next(
            e for e in survey.copies(survey.row_at[point]) if (label in e.labels) == applies
        )

    near, similarity = survey.near.points[rows], survey.near.similarity[rows]
    if len(far := np.flatnonzero(~agrees[near].any(axis=1))) and agrees.any():
        queries = points.index.unit_vectors(survey.own[rows[far]])
        found = points.index.search(queries, 1, "cosine", agrees)
        near[far, :1], similarity[far, :1] = found.points, found.similarity
    for candidates, values in zip(near, similarity, strict=True):
        places = np.flatnonzero(agrees[candidates])[:WITNESSES]
        yield [survey.nearby(witness(candidates[place]), values[place]) for place in places]
