"""The lookup model: a linear classifier over a text's wording. It never runs the encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from ilk.arrays import Floats, Ints, Sparse, unit
from ilk.classifiers.logistic import Lessons, Linear, fit_logistic
from ilk.classifiers.token_features import Vocabulary, Wording
from ilk.encoders import Pieces

PENALTY = 1 / 30
STATIC_WEIGHT = 0.6  # the static vector's length beside the TF-IDF vector's 1
EXEMPLARS = 128  # per label
LONE_MARGIN = 30.0  # the lead of a label that has no rival
MARGIN = 0  # its column among the signals


@dataclass(frozen=True)
class Glance:
    """What the lookup model makes of some texts."""

    logits: Floats
    best: Ints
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
        tfidf = wording.tfidf.matrix(len(vocabulary.idf))
        linear = fit_logistic(STATIC_WEIGHT * wording.static, tfidf, lessons, PENALTY)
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
        best, top = logits.argmax(axis=1), logits.max(axis=1)
        behind = logits - top[:, None]
        behind[np.arange(len(best)), best] = -LONE_MARGIN
        signals = np.empty((len(best), 10), np.float32)
        signals[:, MARGIN] = -behind.max(axis=1)
        signals[:, 1] = top
        signals[:, 2] = 1 / (1 + np.exp(behind, out=behind).sum(axis=1))
        signals[:, 3] = self.tightness.take(best)
        signals[:, 4] = (texts.starts[1:] - texts.starts[:-1] + 1) ** -0.5
        signals[:, 5:8] = wording.energy[:, 1:]
        # The static cosine with the best label's mean, and with its nearest landmark.
        for label, rows in _by_value(best):
            landmarks = self.landmarks[self.starts[label] : self.starts[label + 1]]
            cosines = wording.static[rows] @ landmarks.T
            signals[rows, 8], signals[rows, 9] = cosines[:, 0], cosines.max(axis=1)
        return Glance(logits, best, wording.static, signals)


def _by_value(values: Ints) -> Iterator[tuple[int, Ints | slice]]:
    """Each distinct value, with the places that hold it."""
    if len(values) == 1:
        yield values[0], slice(None)
        return
    order, start = np.argsort(values), 0
    for value, count in enumerate(np.bincount(values).tolist()):
        if count:
            yield value, order[start : start + count]
            start += count
