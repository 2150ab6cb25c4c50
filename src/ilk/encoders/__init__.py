"""Text to vectors."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakValueDictionary

from ilk.blocking import may_block
from ilk.encoders.base import (
    Baseline,
    Encoder,
    EncoderSpec,
    FittedEncoder,
    Pieces,
    encode,
    tokenize_all,
)
from ilk.encoders.cache import cache_folder, is_prepared, note_revision, noted_revision
from ilk.encoders.failures import as_encoder_error, explained
from ilk.encoders.language import language_warning
from ilk.encoders.layout import Layout
from ilk.encoders.precomputed import PRECOMPUTED, PrecomputedEncoder, precomputed_spec
from ilk.encoders.prepared import PreparedEncoder
from ilk.encoders.recipe import read_recipe
from ilk.encoders.source import DEFAULT_MODEL, PINNED, Source, folder_source, hub_name, hub_source
from ilk.encoders.tuned import TUNED, TunedEncoder
from ilk.encoders.word2vec import WORD2VEC, Word2VecEncoder, fit_word2vec
from ilk.errors import EncoderError, InputError

__all__ = [
    "DEFAULT_MODEL",
    "PRECOMPUTED",
    "WORD2VEC",
    "Baseline",
    "Encoder",
    "EncoderChangedError",
    "EncoderSpec",
    "FittedEncoder",
    "Pieces",
    "PrecomputedEncoder",
    "TunedEncoder",
    "base_name",
    "cache_folder",
    "encode",
    "encoder_for",
    "is_fitted",
    "language_warning",
    "load_encoder",
    "open_fitted",
    "precomputed_spec",
    "reopen_encoder",
    "tokenize_all",
]

# Part of every fingerprint. A change to how vectors are computed must change it, and then needs a
# migration for the stores that hold the old vectors.
VECTOR_RECIPE = "1"

_in_use: WeakValueDictionary[tuple[EncoderSpec, Path], PreparedEncoder] = WeakValueDictionary()


class EncoderChangedError(EncoderError):
    """The encoder's files are no longer those that a collection's vectors came from."""


def load_encoder(name: str = DEFAULT_MODEL, revision: str | None = None) -> Encoder:
    """The encoder for a hub name, a shorthand or a folder; downloaded and prepared once."""
    if name == PRECOMPUTED:
        raise InputError(f"{name!r} is not a model; pass vectors= in Python, or choose another")
    if name.startswith(TUNED):
        raise InputError(f"a tuned encoder belongs to its collection; name {name[len(TUNED) :]}")
    with explained(f"cannot use the encoder {name}", "restore its files, or choose another"):
        full_name = hub_name(name, revision)
        spec = _from_hub(full_name, revision) if full_name else _prepared(folder_source(name))
    return _open(spec, cache_folder() / spec.fingerprint)


def encoder_for(name: str, training_texts: Iterable[str]) -> Encoder:
    """Any encoder by name. Word2Vec is fitted on the texts."""
    return fit_word2vec(training_texts) if name.casefold() == WORD2VEC else load_encoder(name)


def is_fitted(spec: EncoderSpec) -> bool:
    """Whether the encoder has learned from a collection's examples."""
    return spec.name == WORD2VEC or spec.name.startswith(TUNED)


def base_name(spec: EncoderSpec) -> str:
    """The name under which `encoder_for` gives its like, untouched by the collection."""
    return spec.name.removeprefix(TUNED)


def open_fitted(spec: EncoderSpec, archive: bytes) -> Encoder:
    with as_encoder_error(f"cannot open the encoder {spec.name}", "run `ilk reembed`"):
        return (Word2VecEncoder if spec.name == WORD2VEC else TunedEncoder)(spec, archive)


def reopen_encoder(spec: EncoderSpec) -> Encoder:
    """The very encoder that `spec` was taken from, unless that `is_fitted`."""
    if spec.name == PRECOMPUTED:
        return PrecomputedEncoder(spec)
    if (loaded := _in_use.get((spec, cache_folder() / spec.fingerprint))) and loaded.is_warm:
        return loaded
    may_block()
    with as_encoder_error(f"cannot open the encoder {spec.name}", "restore its files"):
        encoder = load_encoder(spec.name, spec.revision)
    if encoder.spec.fingerprint != spec.fingerprint:
        raise EncoderChangedError(
            f"the encoder {spec.name} has changed since the collection's vectors were made; "
            f"restore it, or run: ilk reembed NAME --encoder {spec.name}"
        )
    return encoder


def source_of(spec: EncoderSpec) -> Source:
    """The files that a prepared encoder was made from."""
    return hub_source(spec.name, spec.revision) if spec.revision else folder_source(spec.name)


def _from_hub(name: str, revision: str | None) -> EncoderSpec:
    revision = revision or PINNED.get(name)
    if known := revision or noted_revision(name):
        spec = _hub_spec(name, known)
        if is_prepared(cache_folder() / spec.fingerprint):
            return spec
    spec = _prepared(hub_source(name, revision))
    if spec.revision and not revision:
        note_revision(name, spec.revision)
    return spec


def _prepared(source: Source) -> EncoderSpec:
    layout = Layout(source)
    recipe = read_recipe(layout)
    if source.revision:
        spec = _hub_spec(source.name, source.revision)
    else:
        # The prompt is the one setting that can come from outside these files.
        digest = source.digest({*layout.torch_files(), *layout.onnx_files()})
        spec = EncoderSpec(source.name, None, _fingerprint(f"{digest}:{recipe.prompt}"))
    if not is_prepared(folder := cache_folder() / spec.fingerprint):
        from ilk.encoders.preparation import prepare

        prepare(layout, recipe, folder)
    return spec


def _hub_spec(name: str, revision: str) -> EncoderSpec:
    return EncoderSpec(name, revision, _fingerprint(f"{name}@{revision}"))


def _fingerprint(identity: str) -> str:
    return hashlib.sha256(f"{VECTOR_RECIPE}:{identity}".encode()).hexdigest()[:32]


@functools.lru_cache(maxsize=4)
def _open(spec: EncoderSpec, folder: Path) -> Encoder:
    """One copy of a model serves all collections. The latest few outlive their last user."""
    return _in_use.get((spec, folder)) or _in_use.setdefault(
        (spec, folder), PreparedEncoder(spec, folder)
    )
