"""Texts to vectors with any backend: split into chunks, run, and average."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints, unit
from ilk.encoders.base import TokenBatch
from ilk.encoders.model_config import ModelConfig
from ilk.encoders.tokenizer import TextTokenizer

Runner = Callable[[Sequence[Ints]], Floats]
"""Takes chunks from `TextTokenizer.chunks`, and gives one pooled vector for each."""


@dataclass(frozen=True)
class Embedder:
    tokenizer: TextTokenizer
    config: ModelConfig
    runner: Runner

    def __call__(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        """The mean of each text's chunk vectors."""
        chunked = [self.tokenizer.chunks(tokens.of(row)) for row in range(len(tokens))]
        counts = np.array([len(chunks) for chunks in chunked])
        vectors = self.runner([chunk for chunks in chunked for chunk in chunks])
        if len(vectors) > len(texts):
            sums = np.add.reduceat(vectors, np.cumsum(counts) - counts)
            vectors = sums / counts[:, None].astype(np.float32)
        for row in np.flatnonzero(tokens.all_unknown).tolist():
            vectors[row] = _hashed_direction(texts[row], vectors[row])
        vectors = unit(vectors) if self.config.normalize else vectors
        return np.ascontiguousarray(vectors[:, : self.config.truncate_dim])


def _hashed_direction(text: str, vector: Floats) -> Floats:
    """For a text of unknown tokens only. The model would give all such texts one vector."""
    noise = np.frombuffer(hashlib.shake_128(text.strip().encode()).digest(len(vector)), np.uint8)
    direction: Floats = unit(noise.astype(np.float32) - 127.5) * np.linalg.norm(vector)
    return direction
