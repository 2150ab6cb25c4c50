"""An encoder behind a collection's preprocessing."""

from collections.abc import Sequence

from ilk.arrays import Floats
from ilk.encoders.base import Encoder, OffTopicVectors, TokenBatch
from ilk.text.preprocessing import AS_TYPED, Preprocessing


class PreprocessedEncoder:
    """It tokenizes the whole preprocessed text, and embeds the tokens within the budget."""

    def __init__(self, bare: Encoder, preprocessing: Preprocessing) -> None:
        self.bare, self.spec = bare, bare.spec.with_preprocessing(preprocessing)

    @property
    def token_embeddings(self) -> Floats:
        return self.bare.token_embeddings

    @property
    def off_topic(self) -> OffTopicVectors:
        return self.bare.off_topic

    def warm(self) -> None:
        self.bare.warm()

    def tokenize(self, texts: Sequence[str]) -> TokenBatch:
        return self.bare.tokenize(self.spec.preprocessing(texts))

    def embed(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        return self.bare.embed(texts, tokens.head(self.spec.preprocessing.max_tokens))


def bare(encoder: Encoder) -> Encoder:
    """The encoder with no preprocessing."""
    return encoder.bare if isinstance(encoder, PreprocessedEncoder) else encoder


def preprocessed(encoder: Encoder, preprocessing: Preprocessing) -> Encoder:
    """The encoder with this preprocessing, in place of any that it has."""
    plain = bare(encoder)
    return plain if preprocessing == AS_TYPED else PreprocessedEncoder(plain, preprocessing)
