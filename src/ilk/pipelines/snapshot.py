"""A collection at one revision, in memory. A snapshot never changes, so threads share it freely."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ilk.arrays import Ints, Mask, Sparse
from ilk.classifiers.base import Points
from ilk.classifiers.blend import Blend, projection
from ilk.classifiers.calibration import Calibration, Policy
from ilk.classifiers.methods import Method
from ilk.encoders import Encoder, Pieces
from ilk.index.catalog import Entry
from ilk.index.keys import text_keys
from ilk.pipelines.fitting import calibrate_plain
from ilk.pipelines.model import Model
from ilk.pipelines.overlay import Edits, Live, overlay

REFIT_SHARE = 0.2  # of the fitted texts
REFIT_TEXTS = 5_000  # in a large collection: past it, edits crowd the fast lane out


@dataclass(frozen=True)
class Snapshot:
    entry: Entry
    encoder: Encoder
    model: Model
    edits: Edits | None = None
    narrowed: Points | None = None
    """The points that a call's filters leave, if it has any."""
    fit_memo: dict[str, Any] = field(default_factory=dict)
    """Like `memo`, but shared by all the snapshots of one fit."""
    _calibrations: dict[Method, Calibration] = field(default_factory=dict)

    @classmethod
    def detached(cls, encoder: Encoder, settings: dict[str, Any], model: Model) -> "Snapshot":
        """Of a collection that is in no store."""
        return cls(Entry(0, "", encoder.spec, settings, 0, 0, "", 0, ""), encoder, model)

    def edited(self, entry: Entry, edits: Edits) -> "Snapshot":
        return replace(self, entry=entry, edits=self.edits.then(edits) if self.edits else edits)

    def narrow(self, points: Points) -> "Snapshot":
        narrow = replace(self, narrowed=points)
        narrow.__dict__["live"] = self.live  # no need to lay the edits over again
        return narrow

    @functools.cached_property
    def live(self) -> Live:
        return overlay(self.model, self.edits)

    @functools.cached_property
    def memo(self) -> dict[str, Any]:
        """Room for what callers derive from this snapshot."""
        return {}

    @property
    def points(self) -> Points:
        return self.narrowed or self.live.points

    @property
    def policy(self) -> Policy:
        return Policy(**self.entry.settings["policy"])

    @property
    def changes_until_refit(self) -> int:
        allowed = min(REFIT_TEXTS, int(np.ceil(REFIT_SHARE * len(self.model.tally.keys))))
        return max(allowed - len(self.live.changed), 0)

    @functools.cached_property
    def blend(self) -> Blend:
        model, live = self.model, self.live
        piece_vectors = self.encoder.piece_vectors
        return Blend(
            self.points, model.heads, piece_vectors, live.expected, live.moved, model.doubt
        )

    @functools.cached_property
    def to_live(self) -> Sparse:
        """From the fitted labels' columns to the present ones'."""
        return projection(self.model.heads.labels, self.points.labels, self.live.moved)

    @functools.cached_property
    def relabelled(self) -> bool:
        """The labels are not those that were fitted."""
        return self.points.labels != self.model.heads.labels or bool(self.live.moved)

    @functools.cached_property
    def surviving(self) -> Mask:
        """Per fitted label: it can still be answered, under its own name or another."""
        return np.asarray(self.to_live.sum(axis=1), bool)

    @functools.cached_property
    def always_labelled(self) -> bool:
        """Every example has a label, so "no label applies" is not an answer that they teach."""
        points = self.live.points
        return self.narrowed is None and bool(np.diff(points.counts.indptr)[points.present].all())

    def locate(self, keys: Ints) -> Ints:
        """Each text's point, or -1 if no example has that text."""
        points = self.points.index.locate(keys)
        return np.where(self.points.present[points], points, -1)

    def recognize(self, texts: Sequence[str], pieces: Pieces) -> Ints:
        """Each text's own point, else one with the same pieces ("Hi" for "hi "), else -1."""
        keys = pieces.keys()
        points = self.model.by_pieces(keys)
        if self.live.by_pieces:
            edited = self.live.by_pieces(keys)
            points = np.where(edited < 0, points, edited + len(self.model.tally.keys))
        if len(alike := (points >= 0).nonzero()[0]):
            exact = self.locate(text_keys([texts[row] for row in alike.tolist()]))
            telling = ~pieces.unreadable[alike] & (keys[alike] != 0)
            other = np.where(telling & self.points.present[points[alike]], points[alike], -1)
            points[alike] = np.where(exact < 0, other, exact)
        return points

    def calibration(self, method: Method) -> Calibration:
        if method.trained:
            fast = method.method == "fast"
            found = self.model.lane.calibration if fast else self.model.calibration
        else:
            k = method.k if method.method == "knn" else 1
            plain = Method(method.method, k, method.metric, method.weighted)
            if plain not in self._calibrations:
                baseline = self.encoder.baseline
                self._calibrations[plain] = calibrate_plain(
                    self.model, plain, self.policy, baseline
                )
            found = self._calibrations[plain]
        if method.min_familiarity is None:
            return found
        # With nothing to calibrate on, familiarity stays the plain cosine that results show.
        source = found.source if found.source == "encoder" else "hand"
        return replace(found, threshold=method.min_familiarity, source=source)
