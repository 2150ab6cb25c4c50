"""Fitting a collection again, while queries and edits go on.

`fit_and_commit` is the one way to replace a fit. Calibrating, re-embedding, tuning and purging
each give it what to fit with, and what else to write in the same transaction.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ilk.config import CalibrationSample, Entry, RejectionPolicy
from ilk.encoders import Encoder
from ilk.encoders.embeddings import Embeddings
from ilk.errors import warn
from ilk.model.fit import fit_model
from ilk.records import Progress
from ilk.runtime.handle import FitReplacedError, Handle
from ilk.storage import Transaction
from ilk.storage.embedding_cache import embed
from ilk.text.keys import text_keys


@dataclass(frozen=True)
class FitInputs:
    """What a fit takes beside the examples."""

    policy: RejectionPolicy
    sample: CalibrationSample
    new_encoder: Encoder | None = None
    vectors: Embeddings | None = None
    """Any that the store may lack."""


Adjust = Callable[[FitInputs], FitInputs]
"""From the stored inputs to the new ones. It runs again if another fit commits first."""
Record = Callable[[Transaction, Entry], Entry]
"""It gets the entry as it is at the commit, still with the old fit, and returns it amended."""


def refit(handle: Handle, progress: Progress) -> None:
    fit_and_commit(handle, lambda inputs: inputs, progress)


def refit_if_due(handle: Handle, progress: Progress) -> bool:
    """True if enough had changed, and no other process did the refit first."""
    snapshot = handle.snapshot()
    if snapshot.changes_until_refit > 0:
        return False
    try:
        _attempt(handle, snapshot.entry, lambda inputs: inputs, None, progress)
    except FitReplacedError:
        return False
    return True


def reembed(handle: Handle, encoder: Encoder, progress: Progress) -> None:
    """Earlier tunings can then no longer be undone."""
    change_encoder(handle, encoder, lambda _, entry: replace(entry, tunings={}), progress)


def change_encoder(
    handle: Handle,
    encoder: Encoder,
    record: Record,
    progress: Progress,
    vectors: Embeddings | None = None,
) -> None:
    def adjust(inputs: FitInputs) -> FitInputs:
        return FitInputs(replace(inputs.policy, threshold=None), inputs.sample, encoder, vectors)

    old = fit_and_commit(handle, adjust, progress, record)
    if old.settings.policy.threshold is not None:
        warn("the threshold set by hand fit the old encoder; it is now calibrated")


def fit_and_commit(
    handle: Handle, adjust: Adjust, progress: Progress, record: Record | None = None
) -> Entry:
    """Edits made during the fit become its overlay. It returns the entry that it started from."""
    while True:
        with handle.reading() as (entry, _):
            pass
        with contextlib.suppress(FitReplacedError):
            _attempt(handle, entry, adjust, record, progress)
            return entry


def _attempt(
    handle: Handle, seen: Entry, adjust: Adjust, record: Record | None, progress: Progress
) -> None:
    """It gives up if the fit of `seen` is no longer the collection's."""
    with handle.reading() as (start, table):
        handle.check_fit(seen)
        examples, old_sample = table.all(), table.on_damage("skip").sample()
    stored = FitInputs(start.settings.policy, old_sample)
    inputs = adjust(stored)
    encoder = inputs.new_encoder or handle.encoder(start)
    settings = replace(start.settings, policy=inputs.policy)
    texts = [example.text for example in examples] + inputs.sample.texts
    resumable = inputs.new_encoder is not None
    embeddings = handle.embed(
        start, encoder, texts, given=inputs.vectors, resumable=resumable, progress=progress
    )
    model = fit_model(examples, inputs.sample, embeddings, encoder, settings, progress)

    with handle.storage.writing() as transaction:
        handle.check_fit(seen)
        entry = handle.entry(transaction)
        if record:
            entry = record(transaction, entry)
        entry = replace(entry, encoder=encoder.spec, settings=settings)
        entry = transaction.save(entry.with_new_fit(start.revision))
        table, fingerprint = transaction.table(entry), encoder.spec.fingerprint
        if inputs is not stored:
            table.set_sample(inputs.sample)
            sample_keys = np.unique(text_keys(inputs.sample.texts))
            transaction.save_vectors(
                fingerprint, Embeddings(sample_keys, embeddings.at(sample_keys))
            )
            transaction.release_vectors(text_keys(old_sample.texts).tolist(), fingerprint)
        if inputs.new_encoder:
            added_meanwhile = [each.example.text for each in table.born_after(start.revision)]
            transaction.save_vectors(fingerprint, embed(handle.storage, encoder, added_meanwhile))
            transaction.save_vectors(fingerprint, embeddings)
            transaction.save_encoder(encoder)
            old_keys = [*table.keys(), *text_keys(old_sample.texts).tolist()]
            transaction.release_vectors(old_keys, start.encoder.fingerprint)
        transaction.release_encoders()
        handle.save_fit(entry, model)
    handle.adopt(entry, encoder, model)
