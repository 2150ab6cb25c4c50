"""A collection at one revision, in memory. A snapshot never changes, so threads share it freely."""

import copy
import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints, Mask, Sparse
from ilk.blocking import may_block
from ilk.classifiers.base import Classifier, Points
from ilk.classifiers.blend import Blend, projection, scarcity
from ilk.classifiers.calibration import Calibration
from ilk.classifiers.decision import probability_ceilings
from ilk.classifiers.methods import Method
from ilk.config import Entry
from ilk.encoders import Encoder
from ilk.model.calibrator import calibrate_plain
from ilk.model.fitted import VERSION, Model
from ilk.model.overlay import Edits, Live, overlay
from ilk.model.reading import QueryReader
from ilk.text.keys import canonical_keys, text_keys

REFIT_SHARE = 0.2  # of the fitted texts
REFIT_TEXTS = 5_000  # in a large collection: past it, edits crowd the fast lane out
# Edits that cancel out change no answer, but each process reads them all when it opens.
REFIT_CHURN, MIN_CHURN = 10, 1_000  # times the texts that may change; rows


def changes_allowed(fitted_texts: int) -> int:
    """How many texts may differ from a fit before a refit is due."""
    return min(REFIT_TEXTS, math.ceil(REFIT_SHARE * fitted_texts))


def fit_id(*names: str) -> str:
    """What an answer calls its fit. Another release may fit the same examples differently."""
    return hashlib.blake2b(":".join([VERSION, *names]).encode(), digest_size=6).hexdigest()


@dataclass(frozen=True)
class Snapshot:
    entry: Entry
    encoder: Encoder
    model: Model
    edits: Edits | None = None
    churn: int = 0
    """How many rows were written since the fit."""
    narrowed: Points | None = None
    """The points that a call's filters leave, if it has any."""
    fit_memo: dict[str, Any] = field(default_factory=dict)
    """Like `memo`, but shared by all the snapshots of one fit."""
    _calibrations: dict[Method, Calibration] = field(default_factory=dict)

    def edited(self, entry: Entry, edits: Edits, rows: int) -> "Snapshot":
        left = (self.edits.then(edits) if self.edits else edits).differing_from(self.model)
        return replace(self, entry=entry, edits=left, churn=self.churn + rows)

    def at(self, entry: Entry) -> "Snapshot":
        """The same examples under a later entry, with all that was derived from them."""
        later = copy.copy(self)
        later.__dict__["entry"] = entry
        later.__dict__.pop("fit_id", None)
        return later

    @functools.cached_property
    def fit_id(self) -> str:
        return fit_id(self.entry.fit)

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
    def changes_until_refit(self) -> int:
        allowed = changes_allowed(len(self.model.label_counts.keys))
        if self.churn >= max(REFIT_CHURN * allowed, MIN_CHURN):
            return 0
        return max(allowed - len(self.live.changed), 0)

    @functools.cached_property
    def blend(self) -> Blend:
        model, live = self.model, self.live
        table, head_proba = self.encoder.token_embeddings, {model.mix.token_share: live.head_proba}
        return Blend(self.points, model.heads, table, head_proba, live.renamed, model.mix)

    @functools.cached_property
    def reader(self) -> QueryReader:
        model, added = self.model, frozenset().union(*self.edits.words) if self.edits else ()
        estimator, rule = model.lane.estimator, model.passage_rule
        return QueryReader(self.encoder, model.heads, estimator, model.speller, rule, added)

    @functools.cached_property
    def to_live(self) -> Sparse:
        """From the fitted labels' columns to the present ones'."""
        return projection(self.model.heads.labels, self.points.labels, self.live.renamed)

    @functools.cached_property
    def relabelled(self) -> bool:
        """The labels are not those that were fitted."""
        return self.points.labels != self.model.heads.labels or bool(self.live.renamed)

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

    def recognize(self, texts: Sequence[str]) -> Ints:
        """Each text's labelled point, else one of the same text ("Hi" for "hi "), else -1."""
        labelled = self.points.labelled
        if self.entry.encoder.is_precomputed:
            points = self.locate(text_keys(texts))
            return np.where(labelled[points], points, -1)
        keys, fitted = canonical_keys(texts), len(self.model.label_counts.keys)
        points = self.model.by_canonical_key(keys, labelled)
        if self.live.by_canonical_key:
            edited = self.live.by_canonical_key(keys, labelled[fitted:])
            points = np.where(edited < 0, points, edited + fitted)
        if len(same := (points >= 0).nonzero()[0]):
            exact = self.locate(text_keys([texts[row] for row in same.tolist()]))
            points[same] = np.where((exact >= 0) & labelled[exact], exact, points[same])
        return points

    def plain(self, method: Method, min_similarity: float) -> Classifier:
        """The classifier of a method that needs no training."""
        if method.method != "centroid":
            return method.plain(self.points, min_similarity)
        if (key := f"centroid {method.metric}") not in self.memo:
            self.memo[key] = method.plain(self.points)
        centroid: Classifier = self.memo[key]
        return centroid

    @functools.cached_property
    def ceilings(self) -> Floats | None:
        sizes = self.points.sizes
        return None if self.points.multi_label else probability_ceilings(sizes, scarcity(sizes))

    @functools.cached_property
    def lane_calibration(self) -> Calibration:
        """What the gate admits is never rejected."""
        own = self.for_live_labels(self.model.lane.calibration)
        return replace(own, threshold=-math.inf, min_probability=0, bonus=None)

    def for_live_labels(self, fitted: Calibration) -> Calibration:
        if not self.relabelled:
            return fitted
        return fitted.over(self.model.heads.labels, self.points, self.live.renamed)

    def calibration(self, method: Method) -> Calibration:
        if method.trained:
            fast = method.method == "fast"
            found = self.model.lane.calibration if fast else self.model.calibration
        else:
            k = method.k if method.takes("k") else 1
            plain = Method(method.method, k, method.metric, method.weighted)
            if plain not in self._calibrations:
                may_block()
                self._calibrations[plain] = calibrate_plain(
                    self.model, plain, self.entry.settings.policy, self.encoder
                )
            found = self._calibrations[plain]
        found = self.for_live_labels(found)
        if method.min_familiarity is None:
            return found
        # With nothing to calibrate on, familiarity stays the plain cosine that results show.
        source = found.source if found.source == "encoder" else "hand"
        return replace(found, threshold=method.min_familiarity, source=source, bonus=None)
