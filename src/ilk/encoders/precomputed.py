"""The stand-in encoder of a collection that is built from the user's own vectors."""

import secrets
from collections.abc import Sequence

import numpy as np

from ilk.arrays import Floats
from ilk.encoders.base import PRECOMPUTED, EncoderSpec, OffTopicVectors, TokenBatch
from ilk.errors import InputError, parameter


def precomputed_spec(dimension: int) -> EncoderSpec:
    """A new spec each time: nothing says that two sets of vectors came from one model."""
    if dimension < 1:
        raise InputError(f"the vectors have {dimension} dimensions; they need at least 1")
    return EncoderSpec(PRECOMPUTED, str(dimension), secrets.token_hex(16))


class PrecomputedEncoder:
    """Gives no vectors, and no tokens either: a text may be a mere name such as "doc 17"."""

    def __init__(self, spec: EncoderSpec) -> None:
        self.spec = spec
        self.token_embeddings: Floats = np.zeros((1, 0), np.float32)
        self.off_topic = OffTopicVectors(np.zeros((0, int(spec.revision or 0)), np.float32))

    def warm(self) -> None:
        """It has nothing to load."""

    def tokenize(self, texts: Sequence[str]) -> TokenBatch:
        return TokenBatch(
            np.zeros(0, np.int32), np.zeros(len(texts) + 1, int), np.zeros(len(texts), bool)
        )

    def embed(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        if not len(texts):
            return self.off_topic.vectors
        raise InputError(
            "this collection was built from your own vectors, so it cannot encode text; "
            f"pass {parameter('vectors')} with one vector for each text"
        )
