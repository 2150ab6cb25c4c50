"""From a model's name or a stored spec to its prepared encoder, preparing it where need be."""

import functools
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from ilk.blocking import may_block
from ilk.encoders import cache
from ilk.encoders.base import EncoderSpec
from ilk.encoders.identity import Identity, hub_spec, identify, recognize
from ilk.encoders.prepared import PreparedEncoder
from ilk.encoders.prompts import split_prompt, with_prompt
from ilk.encoders.source import PINNED, PartialCacheError, folder_source, hub_name, hub_source
from ilk.errors import IlkError

_in_use: WeakValueDictionary[tuple[EncoderSpec, Path], PreparedEncoder] = WeakValueDictionary()


def load_prepared(name: str, revision: str | None) -> PreparedEncoder:
    model, prompt = split_prompt(name)
    if full_name := hub_name(model, revision):
        spec = _from_hub(full_name, revision, prompt)
    else:
        spec = _prepared(identify(folder_source(model), prompt))
    return _open(spec, _folder(spec))


def reopen_prepared(spec: EncoderSpec) -> PreparedEncoder:
    if (loaded := _in_use.get((spec, _folder(spec)))) and loaded.is_warm:
        return loaded
    may_block()
    if spec.revision is None:  # a folder's files may have changed; a commit's cannot
        recognize(spec)
    return _open(spec, _folder(spec))


def _from_hub(name: str, revision: str | None, prompt: str | None) -> EncoderSpec:
    revision = revision or PINNED.get(name)
    known, full_name = revision or cache.read_note(name, "revision"), with_prompt(name, prompt)
    as_stated = hub_spec(name, known) if known and prompt is None else None
    if fingerprint := cache.read_note(f"{full_name}@{known}", "fingerprint"):
        spec = EncoderSpec(full_name, known, fingerprint)
        if cache.is_prepared(_folder(spec)):
            return spec
    usable = as_stated if as_stated and cache.is_prepared(_folder(as_stated)) else None
    if usable and known == PINNED.get(name):
        return usable
    try:
        spec = _prepared(identify(hub_source(name, known if usable else revision), prompt))
    except IlkError:
        if usable:  # the cache was copied here without the model's files
            return usable
        raise
    if spec.revision and not revision:
        cache.write_note(name, "revision", spec.revision)
    cache.write_note(f"{full_name}@{spec.revision}", "fingerprint", spec.fingerprint)
    return spec


def _prepared(found: Identity) -> EncoderSpec:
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
        # A whole folder with no checksums is trusted when there is nothing to compare it with;
        # but not when it may have been prepared without knowing the model's modules.
        doubtful = isinstance(error, PartialCacheError) and error.file == "modules.json"
        if doubtful or not cache.is_unchecked(folder):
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
    """One copy of a model serves all collections. The latest few outlive their last user."""
    return _in_use.get((spec, folder)) or _in_use.setdefault(
        (spec, folder), PreparedEncoder(spec, folder, functools.partial(_repair, spec, folder))
    )
