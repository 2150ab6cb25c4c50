"""The overlay: how edits count at once, without a refit.

A fit is never changed. To edit a text, its fitted point is hidden, and its present labels and
vector join a second, small segment of the index. Searches cover both segments, so the neighbors
are always the live examples, while the heads stay as they were fitted.

Renaming or merging a label touches all its examples. Laying each over the fit would be slow, and
would leave the heads predicting the old name. So the overlay detects that case, and instead maps
the fitted label's column to the new one.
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
from ilk.encoders.embeddings import Embeddings
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.fitted import KeyIndex, Model, as_points
from ilk.model.label_counts import LabelCounts, count_labels
from ilk.records import Example
from ilk.text.keys import canonical_keys


@dataclass(frozen=True)
class Edits:
    """Texts that have been edited, sorted by key, as they stand now."""

    label_counts: LabelCounts
    canonical_keys: Ints
    vectors: Floats
    """Zero for a text that has no example left."""
    static: Floats
    head_proba: Sparse
    words: tuple[frozenset[str], ...]
    """Each text's words that the fit has not seen. They are no typos."""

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
        ordered, counted = [texts[key] for key in keys.tolist()], count_labels(examples, keys)
        vectors = np.zeros((len(keys), model.points.index.dimension), np.float32)
        vectors[counted.copies > 0] = embeddings.at(keys[counted.copies > 0])
        queries = Queries(vectors, encoder.tokenize(ordered))
        static = model.heads.lane_classifier.vocabulary.transform(
            queries.tokens, encoder.token_embeddings
        ).static
        (head_proba,) = model.heads.predict_proba_sparse(
            queries, encoder.token_embeddings, [model.mix.token_share]
        )
        speller, present = model.speller, (counted.copies > 0).tolist()
        words = tuple(
            speller.unknown_words(text) if speller and is_present else frozenset()
            for text, is_present in zip(encoder.spec.preprocessing(ordered), present, strict=True)
        )
        return cls(counted, canonical_keys(ordered), vectors, static, head_proba, words)

    def then(self, newer: "Edits") -> "Edits":
        """Both together. Where both have a text, the newer state counts."""
        parts = (newer, self)
        labels = tuple(sorted({*newer.label_counts.labels, *self.label_counts.labels}))
        counts = [
            part.label_counts.counts @ projection(part.label_counts.labels, labels, {})
            for part in parts
        ]
        keys = np.concatenate([part.label_counts.keys for part in parts])
        copies = np.concatenate([part.label_counts.copies for part in parts])
        both = Edits(
            LabelCounts(keys, labels, sp.vstack(counts, "csr"), copies),
            np.concatenate([part.canonical_keys for part in parts]),
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.static for part in parts]),
            sp.vstack([part.head_proba for part in parts], "csr"),
            newer.words + self.words,
        )
        return both._take(np.unique(keys, return_index=True)[1])

    def differing_from(self, model: Model) -> "Edits | None":
        """Without the texts that are back as they were fitted, or came and went since."""
        edited = self.label_counts
        places, _, before, after = _before_and_after(model, edited)
        differs = abs(after - before).sum(axis=1) > 0
        differs |= edited.copies != model.label_counts.copies[places] * (places >= 0)
        return self._take(np.flatnonzero(differs)) if differs.any() else None

    def _take(self, rows: Ints) -> "Edits":
        counted = self.label_counts
        return Edits(
            LabelCounts(
                counted.keys[rows], counted.labels, counted.counts[rows], counted.copies[rows]
            ),
            self.canonical_keys[rows],
            self.vectors[rows],
            self.static[rows],
            self.head_proba[rows],
            tuple(self.words[row] for row in rows.tolist()),
        )


@dataclass(frozen=True)
class Live:
    """The points as they stand now."""

    points: Points
    head_proba: Sparse
    renamed: dict[str, str]
    """Each fitted label that all its examples have lost: to its successor, or to "" if none."""
    changed: Floats
    """The static vectors of the texts that differ from the fit, renames apart."""
    by_canonical_key: KeyIndex | None = None
    """Of the points of the second segment."""


def overlay(model: Model, edits: Edits | None) -> Live:
    if edits is None:
        nothing = model.heads.lane_classifier.prototypes[:0]
        return Live(model.points, model.head_proba, {}, nothing)
    fitted, edited = model.label_counts, edits.label_counts

    # Which labels exist now, and which were renamed?
    places, all_labels, before, after = _before_and_after(model, edited)
    fitted_sizes = fitted.counts.sum(axis=0) @ projection(fitted.labels, all_labels, {})
    sizes = fitted_sizes - before.sum(axis=0) + after.sum(axis=0)
    labels = tuple(label for label, size in zip(all_labels, sizes, strict=True) if size > 0)
    renamed = _renames(all_labels, before, after, fitted_sizes)

    # Which edited texts differ from the fit by more than those renames?
    was_fitted = places >= 0
    after = after @ projection(all_labels, labels, {})
    differs = abs(after - before @ projection(all_labels, labels, renamed)).sum(axis=1) > 0
    differs |= after.sum(axis=1) != before.sum(axis=1)
    differs |= edited.copies != fitted.copies[places] * was_fitted

    # Hide their fitted points, and put those that still have an example in the second segment.
    shown = np.ones(len(fitted.keys), bool)
    shown[places[was_fitted & differs]] = False
    extra = np.flatnonzero(differs & (edited.copies > 0))
    index = VectorIndex(model.segment, Segment.exact(edited.keys[extra], edits.vectors[extra]))
    shown_counts = only_rows(fitted.counts, shown) @ projection(fitted.labels, labels, renamed)
    label_counts = LabelCounts(
        keys=index.keys,
        labels=labels,
        counts=sp.vstack([shown_counts, after[extra]], "csr"),
        copies=np.concatenate([fitted.copies * shown, edited.copies[extra]]),
    )
    return Live(
        points=as_points(index, label_counts, model.multi_label),
        head_proba=sp.vstack([model.head_proba, edits.head_proba[extra]], "csr"),
        renamed=renamed,
        changed=edits.static[differs],
        by_canonical_key=KeyIndex.of(edits.canonical_keys[extra]) if len(extra) else None,
    )


def _before_and_after(
    model: Model, edited: LabelCounts
) -> tuple[Ints, tuple[str, ...], Sparse, Sparse]:
    """The edited texts' fitted points or -1, all labels, and the texts' counts then and now."""
    fitted = model.label_counts
    places = model.points.index.locate(edited.keys)
    labels = tuple(sorted({*fitted.labels, *edited.labels}))
    before = only_rows(fitted.counts[places], places >= 0) @ projection(fitted.labels, labels, {})
    return places, labels, before, edited.counts @ projection(edited.labels, labels, {})


def _renames(
    labels: tuple[str, ...], before: Sparse, after: Sparse, fitted_sizes: Floats
) -> dict[str, str]:
    """A label's successor is the one that most of its examples have gained in its place."""
    lost = (before - after).maximum(0).sum(axis=0)
    emptied = np.flatnonzero((lost == fitted_sizes) & (fitted_sizes > 0))
    gained = ((after - before).maximum(0) > 0).astype(np.float32)
    moves = (before[:, emptied].T @ gained).toarray()  # (emptied labels, labels)
    return {
        labels[old]: labels[int(row.argmax())] if row.max() > fitted_sizes[old] / 2 else ""
        for old, row in zip(emptied.tolist(), moves, strict=True)
    }
