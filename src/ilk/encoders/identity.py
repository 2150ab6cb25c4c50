"""Which encoder a name or a stored spec stands for: its files, its recipe and its fingerprint."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass

from ilk.encoders.base import EncoderSpec
from ilk.encoders.layout import Layout
from ilk.encoders.model_config import ModelConfig, adjust_model_config, read_model_config
from ilk.encoders.prompts import split_prompt, with_prompt
from ilk.encoders.source import PINNED, ModelFiles, folder_source, hub_source
from ilk.errors import EncoderError

# Part of every fingerprint. A change to how all vectors are computed must change it, and then needs
# a migration for the stores that hold the old vectors.
# For only some models, see `adjust_model_config`.
VECTOR_VERSION = "1"


class EncoderChangedError(EncoderError):
    """The encoder's files are no longer those that a collection's vectors came from."""


@dataclass(frozen=True)
class Identity:
    spec: EncoderSpec
    layout: Layout
    model_config: ModelConfig


def identify(source: ModelFiles, prompt: str | None) -> Identity:
    """The encoder that a new collection gets from these files."""
    return _adjusted(_as_stated(source), prompt)


def recognize(spec: EncoderSpec) -> Identity:
    """The encoder that has `spec`'s fingerprint, whether its recipe was adjusted or not."""
    found = _as_stated(source_of(spec))
    if found.spec.fingerprint != spec.fingerprint:
        found = _adjusted(found, split_prompt(spec.name)[1])
    if found.spec.fingerprint != spec.fingerprint:
        raise EncoderChangedError(
            f"the encoder {spec.name} has changed since the collection's vectors were made; "
            f"restore it, or run: ilk reembed NAME --encoder {spec.name}"
        )
    return found


def source_of(spec: EncoderSpec) -> ModelFiles:
    """The files that a prepared encoder was made from."""
    name = split_prompt(spec.name)[0]
    return hub_source(name, spec.revision) if spec.revision else folder_source(name)


def hub_spec(name: str, revision: str) -> EncoderSpec:
    """For a hub model whose recipe is as its files state it."""
    return EncoderSpec(name, revision, _fingerprint(f"{name}@{revision}"))


def _as_stated(source: ModelFiles) -> Identity:
    layout = Layout(source)
    model_config = read_model_config(layout)
    if source.revision:
        return Identity(hub_spec(source.name, source.revision), layout, model_config)
    # The prompt is the one setting that can come from outside these files.
    digest = source.digest({*layout.torch_files(), *layout.onnx_files()})
    spec = EncoderSpec(source.name, None, _fingerprint(f"{digest}:{model_config.prompt}"))
    return Identity(spec, layout, model_config)


def _adjusted(stated: Identity, prompt: str | None) -> Identity:
    spec, model_config = stated.spec, stated.model_config
    if (spec.name, spec.revision) not in PINNED.items():  # those are known to need nothing
        model_config = adjust_model_config(model_config, stated.layout)
    if prompt is not None:
        model_config = dataclasses.replace(model_config, prompt=prompt)
    fingerprint = spec.fingerprint
    if changes := vars(model_config).items() - vars(stated.model_config).items():
        fingerprint = _fingerprint(f"{fingerprint}:{json.dumps(sorted(changes))}")
    spec = EncoderSpec(with_prompt(spec.name, prompt), spec.revision, fingerprint)
    return Identity(spec, stated.layout, model_config)


def _fingerprint(identity: str) -> str:
    return hashlib.sha256(f"{VECTOR_VERSION}:{identity}".encode()).hexdigest()[:32]
