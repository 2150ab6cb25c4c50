"""Text to tokens and vectors. Other packages import what they need from here."""

from collections.abc import Iterable
from pathlib import Path

from ilk.encoders.base import (
    PRECOMPUTED,
    Encoder,
    EncoderSpec,
    FittedEncoder,
    OffTopicVectors,
    TokenBatch,
    encode,
    tokenize_all,
)
from ilk.encoders.cache import cache_folder
from ilk.encoders.failures import as_encoder_error, explained
from ilk.encoders.language import language_warning
from ilk.encoders.loading import EncoderChangedError, load_prepared, reopen_prepared
from ilk.encoders.precomputed import PrecomputedEncoder, precomputed_spec
from ilk.encoders.prepared import PreparedEncoder
from ilk.encoders.preprocessed import bare, preprocessed
from ilk.encoders.source import DEFAULT_MODEL
from ilk.encoders.tuned import TUNED, TunedEncoder
from ilk.encoders.word2vec import WORD2VEC, Word2VecEncoder, fit_word2vec
from ilk.errors import InputError


def load_encoder(name: str = DEFAULT_MODEL, revision: str | None = None) -> Encoder:
    """The encoder for a hub name, a shorthand or a folder; downloaded and prepared once."""
    if name == PRECOMPUTED:
        raise InputError(f"{name!r} is not a model; pass vectors= in Python, or choose another")
    if name.startswith(TUNED):
        raise InputError(f"a tuned encoder belongs to its collection; name {name[len(TUNED) :]}")
    with explained(f"cannot use the encoder {name}", "restore its files, or choose another"):
        return load_prepared(name, revision)


def encoder_for(name: str, training_texts: Iterable[str]) -> Encoder:
    """Any encoder by name. Word2Vec is fitted on the texts."""
    return fit_word2vec(training_texts) if name.casefold() == WORD2VEC else load_encoder(name)


def is_fitted(spec: EncoderSpec) -> bool:
    """Whether the encoder has learned from a collection's examples."""
    return spec.name == WORD2VEC or spec.name.startswith(TUNED)


def is_transformer(encoder: Encoder) -> bool:
    """Whether it is slow to read a token, unlike a table of static vectors."""
    return isinstance(plain := bare(encoder), PreparedEncoder) and not plain.model_config.static


def base_name(spec: EncoderSpec) -> str:
    """The name that gives the same encoder from `encoder_for`, before any tuning."""
    return spec.name.removeprefix(TUNED)


def open_fitted(spec: EncoderSpec, archive: bytes) -> Encoder:
    kind = Word2VecEncoder if spec.name == WORD2VEC else TunedEncoder
    with as_encoder_error(f"cannot open the encoder {spec.name}", "run `ilk reembed`"):
        return preprocessed(kind(spec.bare, archive), spec.preprocessing)


def reopen_encoder(spec: EncoderSpec, bundled: Path | None = None) -> Encoder:
    """The encoder with this fingerprint. One that `is_fitted` needs `open_fitted` instead.

    bundled: a store's folder of prepared encoders, laid out like the cache.
    """
    if spec.is_precomputed:
        return PrecomputedEncoder(spec)
    with as_encoder_error(f"cannot open the encoder {spec.name}", "restore its files"):
        return preprocessed(reopen_prepared(spec.bare, bundled), spec.preprocessing)
