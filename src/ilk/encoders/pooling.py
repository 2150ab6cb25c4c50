"""From a transformer's vector per token to one vector, as sentence-transformers does it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints


def _weighted_mean(hidden: Floats, skipped: int) -> Floats:
    positions = np.arange(skipped + 1, skipped + len(hidden) + 1, dtype=np.float32)
    mean: Floats = (hidden * positions[:, None]).sum(axis=0) / positions.sum()
    return mean


POOLINGS: dict[str, Callable[[Floats, int], Floats]] = {
    "cls": lambda hidden, _: hidden[0],
    "max": lambda hidden, _: hidden.max(axis=0),
    "mean": lambda hidden, _: hidden.mean(axis=0),
    "mean_sqrt_len_tokens": lambda hidden, _: hidden.sum(axis=0) / len(hidden) ** 0.5,
    "weightedmean": _weighted_mean,
    "lasttoken": lambda hidden, _: hidden[-1],
}
ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "Identity": lambda vector: vector,
    "ReLU": lambda vector: np.maximum(vector, 0),
    "Tanh": np.tanh,
}


@dataclass(frozen=True)
class Dense:
    weight: Floats
    bias: Floats
    activation: str


@dataclass(frozen=True)
class Pooler:
    """Concatenates poolings of all but the first `skipped` tokens, then applies dense layers."""

    poolings: Sequence[str]
    skipped: int
    layers: Sequence[Dense]

    def __call__(self, hidden: Floats) -> Floats:
        """(tokens, width) to one vector."""
        skipped = min(self.skipped, len(hidden) - 1)
        kept = hidden[skipped:]
        vector = np.concatenate([POOLINGS[name](kept, skipped) for name in self.poolings])
        for layer in self.layers:
            vector = ACTIVATIONS[layer.activation](layer.weight @ vector + layer.bias)
        return vector


@dataclass(frozen=True)
class StaticModel:
    """A `Runner` for static models, such as model2vec's: it pools rows of a table."""

    table: Floats
    pooler: Pooler

    def __call__(self, chunks: Sequence[Ints]) -> Floats:
        return np.stack([self.pooler(self.table[chunk]) for chunk in chunks])
