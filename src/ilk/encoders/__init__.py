"""Text to vectors."""

import functools
import hashlib
from pathlib import Path

from ilk.encoders.base import Baseline, Encoder, EncoderSpec, Pieces, encode
from ilk.encoders.prepared import PreparedEncoder, cache_folder, is_prepared, prepare
from ilk.encoders.source import DEFAULT_MODEL, PINNED, SHORTHANDS, find_source
from ilk.errors import IlkError

__all__ = [
    "DEFAULT_MODEL",
    "Baseline",
    "Encoder",
    "EncoderChangedError",
    "EncoderSpec",
    "Pieces",
    "encode",
    "load_encoder",
    "reopen_encoder",
]

# Part of every fingerprint. A change to how vectors are computed must change it, and then needs a
# migration for the stores that hold the old vectors.
VECTOR_RECIPE = "1"


class EncoderChangedError(IlkError):
    """The encoder's files are no longer those that a collection's vectors came from."""


def load_encoder(name: str = DEFAULT_MODEL, revision: str | None = None) -> Encoder:
    """The encoder for a hub name, a shorthand or a folder; downloaded and prepared once."""
    name = SHORTHANDS.get(name, name)
    if revision := revision or PINNED.get(name):
        spec = EncoderSpec(name, revision, _fingerprint(f"{name}@{revision}"))
        if is_prepared(cache_folder() / spec.fingerprint):
            return _open(spec, cache_folder() / spec.fingerprint)
    source = find_source(name, revision)
    identity = f"{source.name}@{source.revision}" if source.revision else source.digest()
    spec = EncoderSpec(source.name, source.revision, _fingerprint(identity))
    if not is_prepared(cache_folder() / spec.fingerprint):
        prepare(source, spec, cache_folder() / spec.fingerprint)
    return _open(spec, cache_folder() / spec.fingerprint)


def reopen_encoder(spec: EncoderSpec) -> Encoder:
    """The very encoder that `spec` was taken from."""
    encoder = load_encoder(spec.name, spec.revision)
    if encoder.spec.fingerprint != spec.fingerprint:
        raise EncoderChangedError(f"the encoder {spec.name} has changed")
    return encoder


def _fingerprint(identity: str) -> str:
    return hashlib.sha256(f"{VECTOR_RECIPE}:{identity}".encode()).hexdigest()[:32]


@functools.lru_cache(maxsize=4)
def _open(spec: EncoderSpec, folder: Path) -> Encoder:
    return PreparedEncoder(spec, folder)
