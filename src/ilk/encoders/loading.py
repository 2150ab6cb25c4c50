"""From a model's name or a stored spec to its fingerprint and its prepared encoder."""

import dataclasses
import functools
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from ilk.blocking import may_block
from ilk.encoders import cache
from ilk.encoders.base import EncoderSpec
from ilk.encoders.layout import Layout
from ilk.encoders.model_config import (
    ModelConfig,
    adjust_model_config,
    read_model_config,
    split_prompt,
    with_prompt,
)
from ilk.encoders.prepared import PreparedEncoder
from ilk.encoders.source import (
    PINNED,
    ModelFiles,
    PartialCacheError,
    folder_source,
    hub_name,
    hub_source,
)
from ilk.errors import EncoderError, IlkError, parameter

# Part of every fingerprint. A change to how all vectors are computed must change it, and then needs
# a migration for the stores that hold the old vectors. To change only some models' vectors, use
# `adjust_model_config`.
VECTOR_VERSION = "1"

_in_use: WeakValueDictionary[tuple[EncoderSpec, Path], PreparedEncoder] = WeakValueDictionary()


class EncoderChangedError(EncoderError):
    """The encoder's files are no longer those that a collection's vectors came from."""


@dataclass(frozen=True)
class Identity:
    spec: EncoderSpec
    layout: Layout
    model_config: ModelConfig


def recognize(spec: EncoderSpec) -> Identity:
    """The encoder that has `spec`'s fingerprint, whether its config was adjusted or not."""
    found = _unadjusted(source_of(spec))
    if found.spec.fingerprint != spec.fingerprint:
        found = _adjusted(found, split_prompt(spec.name)[1])
    if found.spec.fingerprint != spec.fingerprint:
        raise EncoderChangedError(
            f"the encoder {spec.name} has changed since the collection's vectors were made; "
            f"restore it, or run `reembed` with {parameter('encoder', spec.name)}"
        )
    return found


def source_of(spec: EncoderSpec) -> ModelFiles:
    """The files that a prepared encoder was made from."""
    name = split_prompt(spec.name)[0]
    return hub_source(name, spec.revision) if spec.revision else folder_source(name)


def _hub_spec(name: str, revision: str) -> EncoderSpec:
    """For a hub model whose config is as its files state it."""
    return EncoderSpec(name, revision, _fingerprint(f"{name}@{revision}"))


def _unadjusted(source: ModelFiles) -> Identity:
    layout = Layout(source)
    model_config = read_model_config(layout)
    if source.revision:
        return Identity(_hub_spec(source.name, source.revision), layout, model_config)
    # The prompt is the one setting that can come from outside these files.
    digest = source.digest({*layout.torch_files(), *layout.onnx_files()})
    spec = EncoderSpec(source.name, None, _fingerprint(f"{digest}:{model_config.prompt}"))
    return Identity(spec, layout, model_config)


def _adjusted(stated: Identity, prompt: str | None) -> Identity:
    spec, model_config = stated.spec, stated.model_config
    if (spec.name, spec.revision) not in PINNED.items():  # pinned models need no adjusting
        model_config = adjust_model_config(model_config, stated.layout)
    if prompt is not None:
        model_config = dataclasses.replace(model_config, prompt=prompt)
    fingerprint = spec.fingerprint
    if changes := model_config.to_stored().items() - stated.model_config.to_stored().items():
        fingerprint = _fingerprint(f"{fingerprint}:{json.dumps(sorted(changes))}")
    spec = EncoderSpec(with_prompt(spec.name, prompt), spec.revision, fingerprint)
    return Identity(spec, stated.layout, model_config)


def _fingerprint(identity: str) -> str:
    return hashlib.sha256(f"{VECTOR_VERSION}:{identity}".encode()).hexdigest()[:32]


def load_prepared(name: str, revision: str | None) -> PreparedEncoder:
    model, prompt = split_prompt(name)
    if full_name := hub_name(model, revision):
        spec = _from_hub(full_name, revision, prompt)
    else:
        spec = _ensure_prepared(folder_source(model), prompt)
    return _open(spec, _folder(spec))


def reopen_prepared(spec: EncoderSpec, bundled: Path | None = None) -> PreparedEncoder:
    """A copy in the folder `bundled` comes first. It needs neither the cache nor the model."""
    folder = cached = _folder(spec)
    if bundled and (bundled / spec.fingerprint).is_dir():
        folder = bundled / spec.fingerprint
    if (loaded := _in_use.get((spec, folder))) and loaded.is_warm:
        return loaded
    may_block()
    if folder == cached and spec.revision is None:  # a folder's files may change; a commit's cannot
        recognize(spec)
    return _open(spec, folder)


def _from_hub(name: str, revision: str | None, prompt: str | None) -> EncoderSpec:
    """Prepare a hub model if need be. The hub is asked only when the cache cannot answer."""
    revision = revision or PINNED.get(name)
    known = revision or cache.read_lookup(name, "revision")
    full_name = with_prompt(name, prompt)
    unadjusted = _hub_spec(name, known) if known and prompt is None else None
    if fingerprint := cache.read_lookup(f"{full_name}@{known}", "fingerprint"):
        spec = EncoderSpec(full_name, known, fingerprint)
        if cache.is_prepared(_folder(spec)):
            return spec
    usable = unadjusted if unadjusted and cache.is_prepared(_folder(unadjusted)) else None
    if usable and known == PINNED.get(name):
        return usable
    try:
        spec = _ensure_prepared(hub_source(name, known if usable else revision), prompt)
    except IlkError:
        if usable:  # the cache was copied here without the model's files
            return usable
        raise
    if spec.revision and not revision:
        cache.write_lookup(name, "revision", spec.revision)
    cache.write_lookup(f"{full_name}@{spec.revision}", "fingerprint", spec.fingerprint)
    return spec


def _ensure_prepared(source: ModelFiles, prompt: str | None) -> EncoderSpec:
    """Prepare the encoder that a new collection gets from these files."""
    found = _adjusted(_unadjusted(source), prompt)
    if not cache.is_prepared(folder := _folder(found.spec)):
        with cache.locked(folder):
            if not cache.is_prepared(folder):
                _prepare(found, folder)
    return found.spec


def _repair(spec: EncoderSpec, folder: Path) -> None:
    try:
        with cache.locked(folder):
            if not cache.is_intact(folder):  # another process may have been first
                _prepare(recognize(spec), folder)
    except IlkError as error:
        # A complete folder with no checksums is trusted if the model's files are gone, unless
        # it may have been prepared without the model's list of modules.
        may_be_wrong = isinstance(error, PartialCacheError) and error.file == "modules.json"
        if may_be_wrong or not cache.is_unchecked(folder):
            raise
        with suppress(OSError):
            cache.write_checksums(folder)


def _prepare(found: Identity, folder: Path) -> None:
    from ilk.encoders.preparation import prepare  # it imports onnx, which is slow

    with cache.replacing(folder) as new:
        prepare(found.layout, found.model_config, new)


def _folder(spec: EncoderSpec) -> Path:
    return cache.cache_folder() / spec.fingerprint


@functools.lru_cache(maxsize=4)
def _open(spec: EncoderSpec, folder: Path) -> PreparedEncoder:
    """One copy of a model serves all collections. The latest few stay loaded when unused."""
    repair = functools.partial(_repair, spec, folder) if folder == _folder(spec) else None
    return _in_use.get((spec, folder)) or _in_use.setdefault(
        (spec, folder), PreparedEncoder(spec, folder, repair)
    )
