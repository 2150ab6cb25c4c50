"""Edits since the last fit, laid over the fitted points.

An edited text's fitted point is hidden and the text joins a second, small segment, so an edit
copies none of the fitted vectors. A text that is back as it was fitted leaves no trace.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Sparse
from ilk.classifiers.base import Points, Queries
from ilk.classifiers.blend import projection
from ilk.classifiers.folds import only_rows
from ilk.encoders import Encoder
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.fitted import KeyIndex, Model, as_points
from ilk.model.label_counts import LabelCounts, tally
from ilk.records import Example
from ilk.storage.embedding_cache import Embeddings
from ilk.text.keys import canonical_keys


@dataclass(frozen=True)
class Edits:
    """Texts that have been edited, sorted by key, as they stand now."""

    tally: LabelCounts
    canonical_keys: Ints
    vectors: Floats
    """Zero for a text that has no example left."""
    static: Floats
    head_proba: Sparse

    @classmethod
    def of(
        cls,
        texts: Mapping[int, str],
        examples: Sequence[Example],
        embeddings: Embeddings,
        model: Model,
        encoder: Encoder,
    ) -> "Edits":
        """`texts` are by key. `examples` are all their copies that are left, with `embeddings`."""
        keys = np.array(sorted(texts), np.int64)
        ordered, counted = [texts[key] for key in keys.tolist()], tally(examples, keys)
        vectors = np.zeros((len(keys), model.points.index.dimension), np.float32)
        vectors[counted.copies > 0] = embeddings.at(keys[counted.copies > 0])
        queries = Queries(vectors, encoder.tokenize(ordered))
        static = model.heads.token_classifier.vocabulary.read(
            queries.tokens, encoder.token_embeddings
        ).static
        head_proba = model.heads.predict_proba_sparse(queries, encoder.token_embeddings)
        return cls(counted, canonical_keys(ordered), vectors, static, head_proba)

    def then(self, newer: "Edits") -> "Edits":
        parts = (newer, self)
        labels = tuple(sorted({*newer.tally.labels, *self.tally.labels}))
        counts = [part.tally.counts @ projection(part.tally.labels, labels, {}) for part in parts]
        keys = np.concatenate([part.tally.keys for part in parts])
        copies = np.concatenate([part.tally.copies for part in parts])
        both = Edits(
            LabelCounts(keys, labels, sp.vstack(counts, "csr"), copies),
            np.concatenate([part.canonical_keys for part in parts]),
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.static for part in parts]),
            sp.vstack([part.head_proba for part in parts], "csr"),
        )
        return both._take(np.unique(keys, return_index=True)[1])

    def differing_from(self, model: Model) -> "Edits | None":
        """Without the texts that are back as they were fitted, or came and went since."""
        fitted, edited = model.tally, self.tally
        places = model.points.index.locate(edited.keys)
        every = tuple(sorted({*fitted.labels, *edited.labels}))
        before = only_rows(fitted.counts[places], places >= 0) @ projection(
            fitted.labels, every, {}
        )
        differs = abs(edited.counts @ projection(edited.labels, every, {}) - before).sum(axis=1) > 0
        differs |= edited.copies != fitted.copies[places] * (places >= 0)
        return self._take(np.flatnonzero(differs)) if differs.any() else None

    def _take(self, rows: Ints) -> "Edits":
        counted = self.tally
        return Edits(
            LabelCounts(
                counted.keys[rows], counted.labels, counted.counts[rows], counted.copies[rows]
            ),
            self.canonical_keys[rows],
            self.vectors[rows],
            self.static[rows],
            self.head_proba[rows],
        )


@dataclass(frozen=True)
class Live:
    """The points as they stand now."""

    points: Points
    head_proba: Sparse
    moved: dict[str, str]
    """Fitted labels that none of their examples has any more: to the heir, or to ""."""
    changed: Floats
    """The static vectors of the texts that differ from the fit."""
    by_canonical_key: KeyIndex | None = None
    """Of the points of the second segment."""


def overlay(model: Model, edits: Edits | None) -> Live:
    if edits is None:
        return Live(model.points, model.head_proba, {}, model.heads.token_classifier.prototypes[:0])
    fitted, edited = model.tally, edits.tally
    places = model.points.index.locate(edited.keys)
    known = places >= 0

    every = tuple(sorted({*fitted.labels, *edited.labels}))
    widen = projection(fitted.labels, every, {})
    before = only_rows(fitted.counts[places], known) @ widen
    after = edited.counts @ projection(edited.labels, every, {})
    totals = fitted.counts.sum(axis=0) @ widen
    remaining = totals - before.sum(axis=0) + after.sum(axis=0)
    labels = tuple(label for label, count in zip(every, remaining, strict=True) if count > 0)
    left = (before - after).maximum(0).sum(axis=0)
    moved = _moves(every, before, after, np.flatnonzero((left == totals) & (totals > 0)), totals)

    after = after @ projection(every, labels, {})
    differs = abs(after - before @ projection(every, labels, moved)).sum(axis=1) > 0
    differs |= after.sum(axis=1) != before.sum(axis=1)
    differs |= edited.copies != fitted.copies[places] * known
    shown = np.ones(len(fitted.keys), bool)
    shown[places[known & differs]] = False
    extra = np.flatnonzero(differs & (edited.copies > 0))

    index = VectorIndex(model.segment, Segment.exact(edited.keys[extra], edits.vectors[extra]))
    counts = only_rows(fitted.counts, shown) @ projection(fitted.labels, labels, moved)
    copies = np.concatenate([fitted.copies * shown, edited.copies[extra]])
    now = LabelCounts(index.keys, labels, sp.vstack([counts, after[extra]], "csr"), copies)
    head_proba = sp.vstack([model.head_proba, edits.head_proba[extra]], "csr")
    finder = KeyIndex.of(edits.canonical_keys[extra]) if len(extra) else None
    points = as_points(index, now, model.multi_label)
    return Live(points, head_proba, moved, edits.static[differs], finder)


def _moves(
    labels: tuple[str, ...], before: Sparse, after: Sparse, gone: Ints, totals: Floats
) -> dict[str, str]:
    """A label's heir is the one that most of its examples now have in its place."""
    gained = (after - before).maximum(0)
    flows = before[:, gone].T @ (gained > 0).astype(np.float32)
    return {
        labels[source]: labels[int(flow.argmax())] if flow.max() > totals[source] / 2 else ""
        for source, flow in zip(gone.tolist(), flows.toarray(), strict=True)
    }
