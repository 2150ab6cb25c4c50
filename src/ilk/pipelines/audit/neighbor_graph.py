"""A collection laid out for an audit: each distinct text with its examples and its neighbors."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints, Sparse
from ilk.classifiers.base import Points
from ilk.encoders import TokenBatch, tokenize_all
from ilk.index.vectors import Neighbors
from ilk.model.label_counts import label_matrix
from ilk.model.snapshot import Snapshot
from ilk.parallel import slices
from ilk.pipelines.audit.findings import Nearby
from ilk.records import Example, Label, Progress
from ilk.text.keys import text_keys

NEIGHBORS = 20
SEARCH_BATCH = 8_192


@dataclass(frozen=True)
class NeighborGraph:
    """A row is a distinct text. Rows are sorted by hash, so the examples' order cannot matter."""

    snapshot: Snapshot
    examples: Sequence[Example]
    """Sorted by row."""
    starts: Ints
    """Row r has `examples[starts[r]:starts[r + 1]]`."""
    point_of: Ints
    """Each row's point."""
    tokens: TokenBatch
    neighbors: Neighbors
    """Each row's nearest points, its own among them."""

    @classmethod
    def of(
        cls, snapshot: Snapshot, examples: Sequence[Example], progress: Progress
    ) -> "NeighborGraph":
        keys = text_keys(example.text for example in examples)
        examples = [examples[place] for place in np.argsort(keys, kind="stable").tolist()]
        keys, first = np.unique(np.sort(keys), return_index=True)
        own, points = snapshot.locate(keys), snapshot.points
        shape = len(own), min(1 + NEIGHBORS, len(own))
        near = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32))
        for rows in slices(len(own), SEARCH_BATCH, SEARCH_BATCH):
            progress("Finding neighbors", rows.start, len(own))
            queries = points.index.unit_vectors(own[rows])
            found = points.index.search(queries, shape[1], "cosine", points.present)
            near.points[rows], near.similarity[rows] = found.points, found.similarity
        tokens = tokenize_all(snapshot.encoder, [examples[place].text for place in first.tolist()])
        return cls(snapshot, examples, np.append(first, len(examples)), own, tokens, near)

    @property
    def points(self) -> Points:
        return self.snapshot.points

    @property
    def mean_cosine_distance(self) -> float:
        return self.snapshot.model.heads.mean_cosine_distance

    @functools.cached_property
    def rows(self) -> Ints:
        """Each example's row."""
        return np.arange(len(self.point_of)).repeat(np.diff(self.starts))

    @functools.cached_property
    def row_at(self) -> Ints:
        """Each point's row; -1 for one that is gone."""
        rows = np.full(len(self.points.index), -1)
        rows[self.point_of] = np.arange(len(self.point_of))
        return rows

    @functools.cached_property
    def label_matrix(self) -> Sparse:
        """(examples, labels), 0 or 1."""
        label_sets, count = [example.labels for example in self.examples], len(self.examples)
        return label_matrix(label_sets, self.points.labels, np.arange(count), count)

    def copies(self, row: int) -> Sequence[Example]:
        return self.examples[self.starts[row] : self.starts[row + 1]]

    def first(self, row: int) -> Example:
        return self.examples[int(self.starts[row])]

    def others(self, k: int) -> Neighbors:
        """Each row's `k` nearest points, other than its own."""
        points = self.neighbors.points[:, : k + 1]
        similarity = self.neighbors.similarity[:, : k + 1]
        order = np.argsort(points == self.point_of[:, None], axis=1, kind="stable")[:, :-1]
        return Neighbors(
            np.take_along_axis(points, order, 1), np.take_along_axis(similarity, order, 1)
        )

    def finding_fields(self, example: Example) -> tuple[str, str, Label]:
        return example.id or "", example.text, example.label(self.points.multi_label)

    def nearby(self, example: Example, similarity: float | Floats) -> Nearby:
        return Nearby(*self.finding_fields(example), float(similarity))
