"""What the rest of ilk knows about an encoder."""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from ilk.arrays import Floats, Ints, Mask, lengths, unit
from ilk.parallel import batches
from ilk.text.preprocessing import AS_TYPED, Preprocessing

PRECOMPUTED = "precomputed"

# Of the unrelated texts, this share has a nearest neighbor below the floor among FLOOR_EXAMPLES
# others, which is about the largest collection that is too small to calibrate.
FLOOR_QUANTILE = 0.95
FLOOR_EXAMPLES = 20
UNMEASURED_COSINE_FLOOR = 0.5  # a guess, for vectors from an encoder that ilk cannot run


@dataclass(frozen=True)
class EncoderSpec:
    """How a collection names its encoder. Vectors with different fingerprints never mix."""

    name: str
    revision: str | None
    fingerprint: str
    """The model's own, and after a "+" that of any preprocessing."""
    preprocessing: Preprocessing = AS_TYPED

    @property
    def bare(self) -> "EncoderSpec":
        """That of the model alone."""
        return EncoderSpec(self.name, self.revision, self.fingerprint.partition("+")[0])

    def with_preprocessing(self, preprocessing: Preprocessing) -> "EncoderSpec":
        steps = json.dumps([preprocessing.clean, preprocessing.max_tokens, preprocessing.template])
        digest = hashlib.sha256(steps.encode()).hexdigest()[:16]
        fingerprint = f"{self.bare.fingerprint}+{digest}"
        return EncoderSpec(self.name, self.revision, fingerprint, preprocessing)

    @property
    def is_precomputed(self) -> bool:
        """Whether the user supplies the vectors, so that there is no model to run."""
        return self.name == PRECOMPUTED


@dataclass(frozen=True)
class TokenBatch:
    """The tokens of several texts, end to end: text i has `ids[starts[i]:starts[i + 1]]`."""

    ids: Ints
    starts: Ints
    all_unknown: Mask
    """Per text: the encoder knows none of its words."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @classmethod
    def join(cls, parts: "Sequence[TokenBatch]") -> "TokenBatch":
        sizes = np.concatenate([[0], *(part.sizes for part in parts)])
        ids = np.concatenate([part.ids for part in parts])
        return cls(ids, sizes.cumsum(), np.concatenate([part.all_unknown for part in parts]))

    def of(self, row: int) -> Ints:
        return self.ids[self.starts[row] : self.starts[row + 1]]

    def take(self, rows: Ints | slice) -> "TokenBatch":
        return self.spans(rows, self.sizes[rows])

    def head(self, count: int | None) -> "TokenBatch":
        """Each text's first `count` tokens; with None, all."""
        return self if count is None else self.spans(slice(None), np.minimum(self.sizes, count))

    def spans(self, rows: Ints | slice, sizes: Ints) -> "TokenBatch":
        """So many tokens from the start of each of these texts."""
        starts = np.concatenate([[0], np.cumsum(sizes)])
        source = np.arange(starts[-1]) + np.repeat(self.starts[:-1][rows] - starts[:-1], sizes)
        return TokenBatch(self.ids[source], starts, self.all_unknown[rows])


@dataclass(frozen=True)
class OffTopicVectors:
    """How alike unrelated texts look to an encoder. It puts all encoders on one scale.

    With no vectors, unrelated texts are taken to be orthogonal, and no distance is too far.
    """

    vectors: Floats

    @functools.cached_property
    def mean_cosine_distance(self) -> float:
        """One minus the mean cosine of unrelated texts: near 1 for MiniLM, near 0.25 for e5."""
        if not len(vectors := self.vectors[self.vectors.any(axis=1)]):
            return 1.0
        return max(1.0 - float(lengths(unit(vectors).mean(axis=0))) ** 2, 1e-3)

    @functools.cached_property
    def cosine_floor(self) -> float:
        """The cosine that an unrelated text seldom reaches with any of a few examples."""
        if not len(self.vectors):
            return UNMEASURED_COSINE_FLOOR
        unit_vectors = unit(self.vectors)
        return _floor(unit_vectors @ unit_vectors.T)

    @functools.cached_property
    def distance_floor(self) -> float:
        """The same for Euclidean distance."""
        if not len(self.vectors):
            return float("inf")
        squared_norms = lengths(self.vectors) ** 2
        squared = squared_norms[:, None] + squared_norms - 2 * self.vectors @ self.vectors.T
        return -_floor(-np.sqrt(np.maximum(squared, 0)))


def _floor(similarity: Floats) -> float:
    pairs = similarity[np.triu_indices(len(similarity), 1)]
    return round(float(np.quantile(pairs, FLOOR_QUANTILE ** (1 / FLOOR_EXAMPLES))), 2)


class Encoder(Protocol):
    """Turns texts into tokens and vectors. Safe to call from several threads."""

    @property
    def spec(self) -> EncoderSpec: ...

    @property
    def token_embeddings(self) -> Floats:
        """A short context-free vector per token, (vocabulary, width). Width may be 0."""

    @property
    def off_topic(self) -> OffTopicVectors:
        """The vectors of `ilk.data.off_topic_texts()`, in order."""

    def tokenize(self, texts: Sequence[str]) -> TokenBatch: ...

    def embed(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        """One float32 vector per text, of any norm. It never depends on the other texts."""

    def warm(self) -> None:
        """Load every part now, or raise `EncoderError`. From then on it needs none of its files."""


@runtime_checkable
class FittedEncoder(Protocol):
    """An encoder that has learned from a collection's examples, and so is kept in the store."""

    archive: bytes


def fitted_spec(name: str, revision: str | None, archive: bytes) -> EncoderSpec:
    return EncoderSpec(name, revision, hashlib.sha256(archive).hexdigest()[:32])


def tokenize_all(encoder: Encoder, texts: Sequence[str]) -> TokenBatch:
    """`tokenize` for any number of texts: in batches, to bound the memory that it uses."""
    return TokenBatch.join([encoder.tokenize(batch) for batch in batches(texts, 16_384)])


def encode(encoder: Encoder, texts: Sequence[str]) -> Floats:
    return encoder.embed(texts, encoder.tokenize(texts))
