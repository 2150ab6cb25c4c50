"""The lookup model: a linear classifier over a text's wording. It never runs the encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from ilk.arrays import Floats, Ints, Sparse, unit
from ilk.classifiers.logistic import Linear, WeightedTargets, fit_logistic
from ilk.classifiers.token_features import TokenFeatures, Vocabulary
from ilk.encoders import TokenBatch

PENALTY = 1 / 30
STATIC_WEIGHT = 0.6  # the static vector's length beside the TF-IDF vector's 1
EXEMPLARS = 128  # per label
LONE_MARGIN = 30.0  # the lead of a label that has no rival
MARGIN = 0  # its column among the signals


@dataclass(frozen=True)
class TokenPrediction:
    """What the lookup model makes of some texts."""

    logits: Floats
    best: Ints
    static: Floats
    gate_features: Floats
    """(texts, signals): the lead of the best label, then other hints of how familiar a text is."""

    @classmethod
    def join(cls, parts: "Sequence[TokenPrediction]") -> "TokenPrediction":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class TokenClassifier:
    vocabulary: Vocabulary
    linear: Linear
    class_cohesion: Floats
    """Per label, how closely its examples' sentence vectors agree."""
    prototypes: Floats
    """Per label, its mean static vector and then those of some examples."""
    starts: Ints
    """Where each label's landmarks start."""

    @classmethod
    def fit(
        cls,
        texts: TokenBatch,
        targets: Sparse,
        training: WeightedTargets,
        class_cohesion: Floats,
        token_embeddings: Floats,
    ) -> "TokenClassifier":
        """`targets` are the texts' own labels; the `training` may be softer."""
        vocabulary = Vocabulary.fit(texts, token_embeddings, targets.shape[1])
        wording = vocabulary.read(texts, token_embeddings)
        tfidf = wording.tfidf.matrix(len(vocabulary.idf))
        linear = fit_logistic(STATIC_WEIGHT * wording.static, tfidf, training, PENALTY)
        by_label = targets.tocsc()
        members = np.split(by_label.indices, by_label.indptr[1:-1])
        blocks = [
            np.vstack([mean, wording.static[rows[:EXEMPLARS]]])
            for mean, rows in zip(unit(targets.T @ wording.static), members, strict=True)
        ]
        starts = np.cumsum([0, *map(len, blocks)])
        return cls(vocabulary, linear, class_cohesion, np.vstack(blocks), starts)

    def _logits(self, wording: TokenFeatures) -> Floats:
        return self.linear.logits(STATIC_WEIGHT * wording.static, wording.tfidf)

    def logits(self, texts: TokenBatch, token_embeddings: Floats) -> Floats:
        return self._logits(self.vocabulary.read(texts, token_embeddings))

    def token_prediction(self, texts: TokenBatch, token_embeddings: Floats) -> TokenPrediction:
        wording = self.vocabulary.read(texts, token_embeddings)
        logits = self._logits(wording)
        best, top = logits.argmax(axis=1), logits.max(axis=1)
        behind = logits - top[:, None]
        behind[np.arange(len(best)), best] = -LONE_MARGIN
        gate_features = np.empty((len(best), 10), np.float32)
        gate_features[:, MARGIN] = -behind.max(axis=1)
        gate_features[:, 1] = top
        gate_features[:, 2] = 1 / (1 + np.exp(behind, out=behind).sum(axis=1))
        gate_features[:, 3] = self.class_cohesion.take(best)
        gate_features[:, 4] = (texts.starts[1:] - texts.starts[:-1] + 1) ** -0.5
        gate_features[:, 5:8] = wording.squared_norms[:, 1:]
        # The static cosine with the best label's mean, and with its nearest landmark.
        for label, rows in _by_value(best):
            prototypes = self.prototypes[self.starts[label] : self.starts[label + 1]]
            cosines = wording.static[rows] @ prototypes.T
            gate_features[rows, 8], gate_features[rows, 9] = cosines[:, 0], cosines.max(axis=1)
        return TokenPrediction(logits, best, wording.static, gate_features)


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
