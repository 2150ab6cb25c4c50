"""Fitting a collection again, while queries and edits go on.

After the build, every new fit goes through `_attempt`. Calibrating, re-embedding, tuning and
purging each give `fit_and_commit` what to fit with, and what else to write when it commits.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.config import CalibrationSample, Entry, RejectionPolicy, Settings
from ilk.encoders import DEFAULT_MODEL, Encoder, base_name
from ilk.encoders.embeddings import Embeddings
from ilk.errors import warn
from ilk.model.fit import fit_model
from ilk.model.preprocessing import load_for
from ilk.options import MaxTokens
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
    traffic: Sequence[str] = ()
    """Whoever changes it also stores it, in their `Record`."""
    new_encoder: Encoder | None = None
    vectors: Embeddings | None = None
    """Vectors that the caller has at hand, and that the store may not have yet."""


Adjust = Callable[[FitInputs], FitInputs]
"""From the stored inputs to the new ones. It runs again if another fit commits first."""
Record = Callable[[Transaction, Entry], Entry]
"""It gets the entry as it is at the commit, still with the old fit, and returns it amended.

The entry's fit, encoder and rejection policy are then replaced by those of the new fit.
"""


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


def reembed(
    handle: Handle,
    name: str | None,
    max_tokens: MaxTokens | None,
    raw: bool | None,
    progress: Progress,
) -> None:
    """What is None stays as it is. Earlier tunings can then no longer be undone."""

    def amended(settings: Settings) -> Settings:
        is_raw = settings.raw if raw is None else bool(raw)
        return replace(settings, max_tokens=max_tokens or settings.max_tokens, raw=is_raw)

    def record(_: Transaction, entry: Entry) -> Entry:
        return replace(entry, settings=amended(entry.settings), tunings={})

    with handle.reading() as (entry, table):
        examples = table.all()
    own = DEFAULT_MODEL if entry.encoder.is_precomputed else base_name(entry.encoder)
    progress("Loading the encoder", 0, 1)
    encoder = load_for(name or own, examples, amended(entry.settings))
    change_encoder(handle, encoder, record, progress)


def change_encoder(
    handle: Handle,
    encoder: Encoder,
    record: Record,
    progress: Progress,
    vectors: Embeddings | None = None,
) -> None:
    def adjust(inputs: FitInputs) -> FitInputs:
        policy = replace(inputs.policy, threshold=None)
        return replace(inputs, policy=policy, new_encoder=encoder, vectors=vectors)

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
        mistakes = table.learned_mistakes()
        stored = FitInputs(table.policy(), old_sample, table.traffic())
    inputs = adjust(stored)
    encoder = inputs.new_encoder or handle.encoder(start)
    settings = replace(start.settings, policy=inputs.policy)
    other_texts = [*inputs.sample.texts, *inputs.traffic]
    texts = [example.text for example in examples] + other_texts
    resumable = inputs.new_encoder is not None
    embeddings = handle.embed(
        start, encoder, texts, given=inputs.vectors, resumable=resumable, progress=progress
    )
    model = fit_model(
        examples, inputs.sample, embeddings, encoder, settings, progress, inputs.traffic, mistakes
    )

    with handle.storage.writing() as transaction:
        handle.check_fit(seen)
        entry = handle.entry(transaction)
        if record:
            entry = record(transaction, entry)
        settings = replace(entry.settings, policy=inputs.policy)
        entry = replace(entry, encoder=encoder.spec, settings=settings)
        entry = transaction.save(entry.with_new_fit(start.revision))
        table, fingerprint = transaction.table(entry), encoder.spec.fingerprint
        if inputs is not stored:
            table.set_sample(inputs.sample)
            other_keys = np.unique(text_keys(other_texts))
            transaction.save_vectors(fingerprint, Embeddings(other_keys, embeddings.at(other_keys)))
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
