"""The studies' networks as plain weights. Keras trains them; answering needs only NumPy."""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints, Sparse, sigmoid, softmax
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.tfidf import Tfidf
from ilk.errors import plural
from ilk.parallel import slices

ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Architecture:
    """A network's shape, and how it is trained."""

    hidden: tuple[tuple[int, bool], ...]
    """Each dense layer's width, and whether a ReLU follows it."""
    optimizer: str
    epochs: int
    batch: int
    validates: bool = False
    """It holds out a validation set, and keeps the weights of its best epoch there."""
    adaptive_rate: float = 0.001
    """The learning rate of Adam and RMSProp."""


_DEEP_LAYERS = ((2000, False), (750, False), (250, False), (50, True))
ARCHITECTURES = {
    "mlp": Architecture(((128, True), (64, True)), "adam", epochs=10, batch=32),
    "shallow": Architecture(((32, True),), "adam", epochs=10, batch=32),
    # These two rates were chosen on validation rows of the MBTI study.
    "deep": Architecture(
        _DEEP_LAYERS, "sgd", epochs=300, batch=100, validates=True, adaptive_rate=0.0001
    ),
    "lstm": Architecture(
        ((1024, True),), "adam", epochs=50, batch=32, validates=True, adaptive_rate=0.003
    ),
}
EMBEDDING_DIM, LSTM_UNITS = 64, 64  # the study's 256 and 512 take 48 times the work for each word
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
            input_gate, forget_gate, candidate, output_gate = np.split(gates, 4, axis=1)
            cell = sigmoid(forget_gate) * cell + sigmoid(input_gate) * np.tanh(candidate)
            hidden = sigmoid(output_gate) * np.tanh(cell)
        state: Floats = hidden
        return state


@dataclass(frozen=True)
class History:
    """The loss after each epoch. The epoch of the lowest validation loss is the one kept."""

    training: tuple[float, ...]
    validation: tuple[float, ...]


@dataclass(frozen=True)
class Network:
    """The input is a text's vector; with `vectorizer`, its TF-IDF; with `lstm` too, word ids."""

    vectorizer: Tfidf | None
    lstm: Lstm | None
    layers: tuple[Layer, ...]
    multi_label: bool
    history: History

    def predict_proba(self, queries: Queries) -> Floats:
        parts = slices(len(queries), ROWS_AT_ONCE, ROWS_AT_ONCE)
        logits = np.vstack([self._logits(queries.take(rows)) for rows in parts])
        if self.multi_label:
            return sigmoid(logits)
        if logits.shape[1] == 1:  # two labels share one sigmoid
            return sigmoid(np.hstack([-logits, logits]))
        return softmax(logits)

    def describe(self) -> str:
        text = plural(len(self.history.training), "epoch")
        if self.history.validation:
            text += f" (best: {1 + int(np.argmin(self.history.validation))})"
        return f"{text}, {plural(self.lstm.length, 'word')}" if self.lstm else text

    def _logits(self, queries: Queries) -> Floats:
        values: Floats | Sparse = queries.vectors
        if self.vectorizer and self.lstm:
            values = self.lstm(self.vectorizer.sequences(queries.texts, self.lstm.length))
        elif self.vectorizer:
            values = self.vectorizer(queries.texts)
        for layer in self.layers:
            values = values @ layer.kernel + layer.bias
            values = np.maximum(values, 0) if layer.relu else values
        return values
