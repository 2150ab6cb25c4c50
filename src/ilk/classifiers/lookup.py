"""The lookup model: a linear classifier over a text's wording. It never runs the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ilk.arrays import Floats, unit
from ilk.classifiers.lexical import Vocabulary
from ilk.classifiers.logistic import Lessons, Linear, fit_logistic, link
from ilk.encoders import Pieces

PENALTY = 1 / 30
STATIC_WEIGHT = 0.6  # the static vector's length beside the TF-IDF vector's 1
MARGIN = 0  # its column among the signals


@dataclass(frozen=True)
class Glance:
    """What the lookup model makes of some texts."""

    logits: Floats
    probabilities: Floats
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
    prototypes: Floats
    """Each label's mean static vector."""
    multi_label: bool

    @classmethod
    def fit(cls, texts: Pieces, piece_vectors: Floats, lessons: Lessons) -> "Lookup":
        vocabulary = Vocabulary.fit(texts, len(piece_vectors), lessons.targets.shape[1])
        wording = vocabulary.read(texts, piece_vectors)
        linear = fit_logistic(STATIC_WEIGHT * wording.static, wording.tfidf, lessons, PENALTY)
        prototypes = unit(lessons.targets.T @ wording.static)
        return cls(vocabulary, linear, prototypes, lessons.multi_label)

    def glance(self, texts: Pieces, piece_vectors: Floats) -> Glance:
        wording = self.vocabulary.read(texts, piece_vectors)
        logits = self.linear.logits(STATIC_WEIGHT * wording.static, wording.tfidf)
        probabilities = link(logits, self.multi_label)
        rows, best = np.arange(len(logits)), logits.argmax(axis=1)
        top = logits[rows, best]
        logits[rows, best] = -np.inf
        margin = top - logits.max(axis=1) if logits.shape[1] > 1 else np.zeros_like(top)
        logits[rows, best] = top
        likeness = np.einsum("td,td->t", wording.static, self.prototypes[best])
        signals = np.column_stack(
            [margin, top, probabilities[rows, best], likeness, wording.coverage]
        )
        return Glance(logits, probabilities, wording.static, signals)
