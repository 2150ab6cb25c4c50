"""The studies' networks as plain weights. Keras trains them; answering needs only NumPy."""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints, Sparse, sigmoid, softmax
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.tfidf import Terms
from ilk.parallel import slices

ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Plan:
    """A network's shape, and how its study trained it."""

    hidden: tuple[tuple[int, bool], ...]
    """Each dense layer's width, and whether a ReLU follows it."""
    optimizer: str
    epochs: int
    batch: int
    validates: bool
    """It holds out a validation set, and keeps the weights of its best epoch there."""


PLANS = {
    "mlp": Plan(((128, True), (64, True)), "adam", 10, 32, False),
    "shallow": Plan(((32, True),), "adam", 10, 32, False),
    "deep": Plan(((2000, False), (750, False), (250, False), (50, True)), "sgd", 300, 100, True),
    "lstm": Plan(((1024, True),), "sgd", 50, 128, True),
}
EMBEDDING, MEMORY = 256, 512
LENGTH = 1_000  # words: nearly all that anyone wrote in the MBTI study's data


@dataclass(frozen=True)
class Layer:
    kernel: Floats
    bias: Floats
    relu: bool


@dataclass(frozen=True)
class Lstm:
    """The gates stand side by side in Keras's order: input, forget, cell, output."""

    embedding: Floats
    kernel: Floats
    recurrent: Floats
    bias: Floats
    length: int

    def __call__(self, ids: Ints) -> Floats:
        """Each row's last hidden state."""
        hidden, cell = np.zeros((2, len(ids), len(self.recurrent)), np.float32)
        for step in ids.T:
            gates = self.embedding[step] @ self.kernel + hidden @ self.recurrent + self.bias
            enter, keep, new, show = np.split(gates, 4, axis=1)
            cell = sigmoid(keep) * cell + sigmoid(enter) * np.tanh(new)
            hidden = sigmoid(show) * np.tanh(cell)
        state: Floats = hidden
        return state


@dataclass(frozen=True)
class History:
    """The loss after each epoch."""

    training: tuple[float, ...]
    validation: tuple[float, ...]


@dataclass(frozen=True)
class Network:
    """It reads a text's vector, or with `terms` its TF-IDF, or with `lstm` too its words."""

    terms: Terms | None
    lstm: Lstm | None
    layers: tuple[Layer, ...]
    multi_label: bool
    history: History

    def probabilities(self, queries: Queries) -> Floats:
        parts = slices(len(queries), ROWS_AT_ONCE, ROWS_AT_ONCE)
        logits = np.vstack([self._logits(queries.take(rows)) for rows in parts])
        if self.multi_label:
            return sigmoid(logits)
        if logits.shape[1] == 1:  # two labels share one sigmoid
            return sigmoid(np.hstack([-logits, logits]))
        return softmax(logits)

    def _logits(self, queries: Queries) -> Floats:
        values: Floats | Sparse = queries.vectors
        if self.terms and self.lstm:
            values = self.lstm(self.terms.sequences(queries.texts, self.lstm.length))
        elif self.terms:
            values = self.terms(queries.texts)
        for layer in self.layers:
            values = values @ layer.kernel + layer.bias
            values = np.maximum(values, 0) if layer.relu else values
        return values
