"""A transformer as an `Encoder`: chunking, framing and pooling around any runner of the model."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from ilk.arrays import Floats, Ints, unit
from ilk.encoders.base import TokenBatch
from ilk.encoders.model_config import ModelConfig
from ilk.encoders.tokenizer import TextTokenizer

Runner = Callable[[Sequence[Ints]], Floats]
"""Token ids of chunks, each framed and within the model's limit, to one pooled vector each."""


def chunks_of(tokenizer: TextTokenizer, model_config: ModelConfig, ids: Ints) -> list[Ints]:
    """A text's tokens in the fewest even chunks that fit the model."""
    before, after = tokenizer.prefix, tokenizer.suffix
    if (room := model_config.max_tokens - len(before) - len(after)) < 1:
        raise ValueError(f"its limit of {model_config.max_tokens} tokens leaves no room for a text")
    parts = np.array_split(ids, -(-len(ids) // room)) if len(ids) > room else [ids]
    framed = (np.concatenate([before, part, after]) for part in parts)
    # A model with no special tokens cannot run on an empty text, whose vector is not kept.
    return [chunk if len(chunk) else np.zeros(1, np.int64) for chunk in framed]


class Embedder:
    def __init__(self, tokenizer: TextTokenizer, model_config: ModelConfig, runner: Runner) -> None:
        self._tokenizer, self._config, self._runner = tokenizer, model_config, runner

    def __call__(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        """The mean of each text's chunk vectors."""
        chunked = [
            chunks_of(self._tokenizer, self._config, tokens.of(row)) for row in range(len(tokens))
        ]
        counts = np.array([len(chunks) for chunks in chunked])
        vectors = self._runner([chunk for chunks in chunked for chunk in chunks])
        if len(vectors) > len(texts):
            sums = np.add.reduceat(vectors, np.cumsum(counts) - counts)
            vectors = sums / counts[:, None].astype(np.float32)
        for row in np.flatnonzero(tokens.all_unknown).tolist():
            vectors[row] = _hashed_direction(texts[row], vectors[row])
        vectors = unit(vectors) if self._config.normalize else vectors
        return np.ascontiguousarray(vectors[:, : self._config.truncate_dim])


def _hashed_direction(text: str, vector: Floats) -> Floats:
    """The model sees all unreadable texts as one. This makes each like itself and nothing else."""
    noise = np.frombuffer(hashlib.shake_128(text.strip().encode()).digest(len(vector)), np.uint8)
    direction: Floats = unit(noise.astype(np.float32) - 127.5) * np.linalg.norm(vector)
    return direction
