"""The lookup model: a linear classifier over a text's wording. It never runs the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ilk.arrays import Floats, Ints, Sparse, unit
from ilk.classifiers.lexical import Vocabulary, Wording
from ilk.classifiers.logistic import Lessons, Linear, fit_logistic
from ilk.encoders import Pieces

PENALTY = 1 / 30
STATIC_WEIGHT = 0.6  # the static vector's length beside the TF-IDF vector's 1
EXEMPLARS = 128  # per label
MARGIN = 0  # its column among the signals


@dataclass(frozen=True)
class Glance:
    """What the lookup model makes of some texts."""

    logits: Floats
    static: Floats
    signals: Floats
    """(texts, signals): the lead of the best label, then other hints of how familiar a text is."""

    @classmethod
    def join(cls, parts: "Sequence[Glance]") -> "Glance":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Lookup:
    vocabulary: Vocabulary
    linear: Linear
    tightness: Floats
    """Per label, how closely its examples' sentence vectors agree."""
    landmarks: Floats
    """Per label, its mean static vector and then those of some examples."""
    starts: Ints
    """Where each label's landmarks start."""

    @classmethod
    def fit(
        cls,
        texts: Pieces,
        targets: Sparse,
        lessons: Lessons,
        tightness: Floats,
        piece_vectors: Floats,
    ) -> "Lookup":
        """`targets` are the texts' own labels; the `lessons` may be softer."""
        vocabulary = Vocabulary.fit(texts, piece_vectors, targets.shape[1])
        wording = vocabulary.read(texts, piece_vectors)
        linear = fit_logistic(STATIC_WEIGHT * wording.static, wording.tfidf, lessons, PENALTY)
        by_label = targets.tocsc()
        members = np.split(by_label.indices, by_label.indptr[1:-1])
        blocks = [
            np.vstack([mean, wording.static[rows[:EXEMPLARS]]])
            for mean, rows in zip(unit(targets.T @ wording.static), members, strict=True)
        ]
        starts = np.cumsum([0, *map(len, blocks)])
        return cls(vocabulary, linear, tightness, np.vstack(blocks), starts)

    def _logits(self, wording: Wording) -> Floats:
        return self.linear.logits(STATIC_WEIGHT * wording.static, wording.tfidf)

    def logits(self, texts: Pieces, piece_vectors: Floats) -> Floats:
        return self._logits(self.vocabulary.read(texts, piece_vectors))

    def glance(self, texts: Pieces, piece_vectors: Floats) -> Glance:
        wording = self.vocabulary.read(texts, piece_vectors)
        logits = self._logits(wording)
        rows, best = np.arange(len(logits)), logits.argmax(axis=1)
        top = logits[rows, best]
        behind = logits - top[:, None]
        behind[rows, best] = -np.inf
        margin = -behind.max(axis=1) if logits.shape[1] > 1 else np.zeros_like(top)
        share = 1 / (1 + np.exp(behind, out=behind).sum(axis=1))
        likeness = self._likeness(wording.static, best)
        signals = np.column_stack(
            [margin, top, share, self.tightness[best], likeness, wording.coverage]
        )
        return Glance(logits, wording.static, signals)

    def _likeness(self, static: Floats, best: Ints) -> Floats:
        """(texts, 2): the static cosine with the best label's mean and its nearest landmark."""
        order = np.argsort(best)
        ordered, found = static[order], np.empty((len(best), 2), np.float32)
        ends = np.cumsum(np.bincount(best)).tolist()
        for label, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            if start < end:
                landmarks = self.landmarks[self.starts[label] : self.starts[label + 1]]
                cosines = ordered[start:end] @ landmarks.T
                found[start:end, 0], found[start:end, 1] = cosines[:, 0], cosines.max(axis=1)
        found[order] = found.copy()
        return found
