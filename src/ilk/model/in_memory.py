"""A fitted collection with no store behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ilk.classifiers.methods import Method
from ilk.config import CalibrationSample, Entry, Settings
from ilk.encoders import (
    Encoder,
    FittedEncoder,
    bare,
    encode,
    language_warning,
    open_fitted,
    reopen_encoder,
)
from ilk.encoders.embeddings import Embeddings
from ilk.errors import warn
from ilk.model.fit import fit_model
from ilk.model.fitted import CLASSES
from ilk.model.label_counts import distinct
from ilk.model.predict import Answers, answer
from ilk.model.preprocessing import load_for
from ilk.model.snapshot import Snapshot
from ilk.parallel import batches
from ilk.records import Example
from ilk.serialization import from_bytes, to_bytes

BATCH = 2_048
MAX_CACHED_VECTORS = 100_000

# The latest encoder's vectors, because cross-validation fits on the same texts again and again.
_remembered: dict[str, Embeddings] = {}


@dataclass(frozen=True)
class InMemoryModel:
    snapshot: Snapshot

    @classmethod
    def fit(cls, examples: Sequence[Example], name: str, settings: Settings) -> "InMemoryModel":
        texts = [example.text for example in examples]
        encoder = load_for(name, examples, settings)
        if message := language_warning(encoder, texts):
            warn(message)
        model = fit_model(examples, CalibrationSample(), _embed(encoder, texts), encoder, settings)
        return cls(Snapshot(Entry(encoder.spec, settings), encoder, model))

    def answer(self, texts: Sequence[str], method: Method) -> Answers:
        parts = [answer(self.snapshot, batch, method) for batch in [*batches(texts, BATCH)] or [[]]]
        columns = ([getattr(part, field.name) for part in parts] for field in fields(Answers))
        return Answers(*map(np.concatenate, columns))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle names its encoder, unless that was fitted on the examples."""
        encoder = bare(self.snapshot.encoder)
        archive = encoder.archive if isinstance(encoder, FittedEncoder) else None
        return _restore, (self.snapshot.entry, archive, to_bytes(self.snapshot.model))


def _restore(entry: Entry, archive: bytes | None, model: bytes) -> InMemoryModel:
    encoder = open_fitted(entry.encoder, archive) if archive else reopen_encoder(entry.encoder)
    return InMemoryModel(Snapshot(entry, encoder, from_bytes(model, CLASSES)))


def _embed(encoder: Encoder, texts: Sequence[str]) -> Embeddings:
    keys, texts = distinct(texts)
    nothing = Embeddings(keys[:0], encoder.off_topic.vectors[:0])
    known = _remembered.get(encoder.spec.fingerprint, nothing)
    new = np.flatnonzero(~np.isin(keys, known.keys))
    encoded = (encode(encoder, part) for part in batches((texts[row] for row in new), BATCH))
    keys = np.concatenate([known.keys, keys[new]])
    order = np.argsort(keys)
    embeddings = Embeddings(keys[order], np.concatenate([known.vectors, *encoded])[order])
    _remembered.clear()
    if len(keys) <= MAX_CACHED_VECTORS:
        _remembered[encoder.spec.fingerprint] = embeddings
    return embeddings
