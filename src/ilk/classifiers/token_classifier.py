"""The token classifier: a linear model of a text's tokens. It never runs the encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ilk.arrays import Floats, Ints, Sparse, unit
from ilk.classifiers.logistic import Linear, WeightedTargets, fit_logistic
from ilk.classifiers.token_features import TokenFeatures, Vocabulary, is_long
from ilk.encoders import TokenBatch

PENALTY = 1 / 30
STATIC_WEIGHT = 0.6  # the static vector's length beside the TF-IDF vector's 1
LONG_PENALTY, LONG_STATIC_WEIGHT = 1 / 100, 0.4  # long texts have enough words to go by
PROTOTYPES_PER_LABEL = 128
MAX_MARGIN = 30.0  # the margin where there is only one label

# The columns of the gate features: cheap signs of how familiar a text is.
MARGIN, TOP_LOGIT, TOP_PROBABILITY, COHESION, SHORTNESS = range(5)
NORM_SHARES = slice(5, 8)
MEAN_COSINE, NEAREST_COSINE, GATE_FEATURES = range(8, 11)


@dataclass(frozen=True)
class TokenPrediction:
    """The token classifier's output for some texts."""

    logits: Floats
    best: Ints
    static: Floats
    gate_features: Floats

    @property
    def margin(self) -> Floats:
        """By how much the best label's logit exceeds the next."""
        return self.gate_features[:, MARGIN]

    @classmethod
    def join(cls, parts: "Sequence[TokenPrediction]") -> "TokenPrediction":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))

    def take(self, rows: Ints | slice) -> "TokenPrediction":
        return TokenPrediction(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class TokenClassifier:
    vocabulary: Vocabulary
    linear: Linear
    class_cohesion: Floats
    """Per label, how closely its examples' sentence vectors agree."""
    prototypes: Floats
    """Per label, its mean static vector and then those of some examples."""
    starts: Ints
    """Where each label's prototypes start."""

    @classmethod
    def fit(
        cls,
        texts: TokenBatch,
        targets: Sparse,
        known: slice,
        training: WeightedTargets,
        class_cohesion: Floats,
        token_embeddings: Floats,
        opening: int | None,
        penalty_factor: float,
    ) -> "TokenClassifier":
        """`targets` are the texts' own labels; those of `training` may be soft.

        Only the `known` rows, whose labels are no guesses, give prototypes.
        """
        vocabulary = Vocabulary.fit(texts, token_embeddings, targets.shape[1], opening)
        vocabulary = vocabulary.supervised(texts, targets)
        if known.stop < len(texts):
            vocabulary = vocabulary.with_examples(texts.take(known))
        features = vocabulary.transform(texts, token_embeddings)
        tfidf = features.tfidf.matrix(len(vocabulary.idf))
        penalty, weight = (
            (LONG_PENALTY, LONG_STATIC_WEIGHT) if is_long(texts) else (PENALTY, STATIC_WEIGHT)
        )
        linear = fit_logistic(weight * features.static, tfidf, training, penalty_factor * penalty)
        linear = replace(linear, dense=weight * linear.dense)
        by_label, means = targets[known].tocsc(), targets[known].T @ features.static[known]
        members = np.split(by_label.indices, by_label.indptr[1:-1])
        blocks = [
            np.vstack([mean, features.static[rows[:PROTOTYPES_PER_LABEL]]])
            for mean, rows in zip(unit(means), members, strict=True)
        ]
        starts = np.cumsum([0, *map(len, blocks)])
        return cls(vocabulary, linear, class_cohesion, np.vstack(blocks), starts)

    def _logits(self, features: TokenFeatures) -> Floats:
        return self.linear.logits(features.static, features.tfidf)

    def logits(self, texts: TokenBatch, token_embeddings: Floats) -> Floats:
        return self._logits(self.vocabulary.transform(texts, token_embeddings))

    def predict(self, texts: TokenBatch, token_embeddings: Floats) -> TokenPrediction:
        features = self.vocabulary.transform(texts, token_embeddings)
        logits = self._logits(features)
        best, top = logits.argmax(axis=1), logits.max(axis=1)
        behind = logits - top[:, None]
        behind[np.arange(len(best)), best] = -MAX_MARGIN
        gate_features = np.empty((len(best), GATE_FEATURES), np.float32)
        gate_features[:, MARGIN] = -behind.max(axis=1)
        gate_features[:, TOP_LOGIT] = top
        gate_features[:, TOP_PROBABILITY] = 1 / (1 + np.exp(behind, out=behind).sum(axis=1))
        gate_features[:, COHESION] = self.class_cohesion.take(best)
        gate_features[:, SHORTNESS] = (texts.sizes + 1) ** -0.5
        gate_features[:, NORM_SHARES] = features.norm_shares[:, 1:]
        # The static cosine with the best label's mean, and with its nearest prototype.
        for label, rows in _by_value(best):
            prototypes = self.prototypes[self.starts[label] : self.starts[label + 1]]
            cosines = features.static[rows] @ prototypes.T
            gate_features[rows, MEAN_COSINE] = cosines[:, 0]
            gate_features[rows, NEAREST_COSINE] = cosines.max(axis=1)
        return TokenPrediction(logits, best, features.static, gate_features)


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
