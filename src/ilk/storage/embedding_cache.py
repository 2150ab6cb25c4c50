"""The embedding cache: one vector per text and encoder, shared by all collections."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from ilk.arrays import Floats, Ints, Mask, same_vectors
from ilk.encoders import Encoder, encode
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, StoreError, quote, warn
from ilk.parallel import batches
from ilk.records import Progress, no_progress
from ilk.storage.base import Storage
from ilk.text.keys import text_keys

READ_BATCH = 2_048
SAVE_BATCH = 2_048  # texts that an interrupted build can lose: a few seconds' work
MAX_VECTORS_PER_SAVE = 50_000  # in one transaction, so that other writers get a turn

BatchEncoder = Callable[[Iterable[str]], Iterable[Floats]]
"""Encodes texts somewhere else, and gives their vectors in order, a batch at a time."""


def save(storage: Storage, fingerprint: str, embeddings: Embeddings) -> None:
    for start in range(0, len(embeddings.keys), MAX_VECTORS_PER_SAVE):
        part = embeddings.take(slice(start, start + MAX_VECTORS_PER_SAVE))
        with storage.writing() as transaction:
            transaction.save_vectors(fingerprint, part)


def embed(
    storage: Storage,
    encoder: Encoder,
    texts: Sequence[str],
    *,
    given: Embeddings | None = None,
    resumable: bool = False,
    skip_damaged: bool = False,
    progress: Progress = no_progress,
    encode_batches: BatchEncoder | None = None,
) -> Embeddings:
    """The texts' vectors: from the cache, else from those `given`, else encoded.

    With `resumable`, a long run stores its work as it goes. Either way, whoever stores the texts
    saves the result in the same transaction. A damaged vector is made again. One of the user's own
    cannot be: that is an error or, with `skip_damaged`, a warning, and it is left out.
    """
    keys, first = np.unique(text_keys(texts), return_index=True)
    distinct = [texts[row] for row in first.tolist()]
    fingerprint = encoder.spec.fingerprint
    found, missing = _from_given(keys, given, encoder)
    damaged = _read_into(found, missing, storage, fingerprint, distinct)

    lost = damaged & missing & encoder.spec.is_precomputed
    if lost.any():
        problem = (
            f"the stored vector of {quote(distinct[lost.argmax()])} is damaged; "
            "remove the example, and add it again with its vector"
        )
        if not skip_damaged:
            raise StoreError(problem)
        warn(problem)

    if len(todo := np.flatnonzero(missing & ~lost)):
        progress("Encoding", 0, len(todo))
        waiting = (distinct[row] for row in todo)
        here = (encode(encoder, batch) for batch in batches(waiting, SAVE_BATCH))
        done = 0
        for encoded in encode_batches(waiting) if encode_batches else here:
            rows = todo[done : done + len(encoded)]
            found.vectors[rows] = encoded
            if resumable and len(encoded) < len(todo):
                save(storage, fingerprint, found.take(rows))
            done += len(encoded)
            progress("Encoding", done, len(todo))

    if len(repaired := np.flatnonzero(damaged & ~lost)):
        with suppress(StoreError), storage.writing() as transaction:  # it may be read-only
            transaction.repair_vectors(fingerprint, found.take(repaired))
    return found.take(np.flatnonzero(~lost)) if lost.any() else found


def _from_given(keys: Ints, given: Embeddings | None, encoder: Encoder) -> tuple[Embeddings, Mask]:
    """The given vectors, with zeros for the others, and which those are."""
    missing = np.ones(len(keys), bool) if given is None else ~np.isin(keys, given.keys)
    if given is not None and not missing.any():
        return Embeddings(keys, given.at(keys)), missing  # no copy of what may be gigabytes
    vectors = np.zeros((len(keys), encoder.off_topic.vectors.shape[1]), np.float32)
    if given is not None:
        vectors[~missing] = given.at(keys[~missing])
    return Embeddings(keys, vectors), missing


def _read_into(
    found: Embeddings, missing: Mask, storage: Storage, fingerprint: str, texts: Sequence[str]
) -> Mask:
    """Fill in the stored vectors, and clear `missing` for them. It returns the damaged ones."""
    keys, vectors = found.keys, found.vectors
    damaged = np.zeros(len(keys), bool)
    for start in range(0, len(keys) if storage.exists() else 0, READ_BATCH):
        with storage.reading() as transaction:
            by_key = transaction.vectors(fingerprint, keys[start : start + READ_BATCH])
        damaged[keys.searchsorted([key for key, vector in by_key.items() if not vector])] = True
        rows = keys.searchsorted([key for key, vector in by_key.items() if vector])
        stored = np.frombuffer(b"".join(by_key.values()), "<f4").reshape(-1, vectors.shape[1])
        also_given = ~missing[rows]
        clashes = rows[also_given][~same_vectors(vectors[rows[also_given]], stored[also_given])]
        if len(clashes):
            raise InputError(
                f"{quote(texts[clashes[0]])} is stored with another vector, and a text has "
                "only one; give it another text, or first purge the old one"
            )
        vectors[rows] = stored
        missing[rows] = False
    return damaged
