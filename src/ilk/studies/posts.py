"""A person as the mean of their posts' vectors."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ilk.arrays import Floats, unit
from ilk.encoders import Encoder, EncoderSpec, TokenBatch
from ilk.pipelines.compare.experiment import RunContext


class MeanOfPosts:
    """An `Encoder` that takes each line of a text for a text of its own.

    Masking changes few posts, so the masked and unmasked people share most of the work.
    """

    def __init__(self, context: RunContext, encoder: Encoder) -> None:
        self._context, self._encoder = context, encoder
        fingerprint = hashlib.sha256(f"lines of {encoder.spec.fingerprint}".encode()).hexdigest()
        self.spec = EncoderSpec("mean of posts", None, fingerprint[:32])
        self.token_embeddings, self.off_topic = encoder.token_embeddings, encoder.off_topic

    def warm(self) -> None:
        self._encoder.warm()

    def tokenize(self, texts: Sequence[str]) -> TokenBatch:
        return self._encoder.tokenize(texts)

    def embed(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        posts = [[line for line in text.split("\n") if line.strip()] or [text] for text in texts]
        known = self._context.embed(self._encoder, [post for own in posts for post in own])
        return unit(np.array([known.of(own).mean(axis=0) for own in posts]))
