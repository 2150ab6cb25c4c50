"""The embedding cache: one vector per text and encoder, shared by all collections."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection

import numpy as np

from ilk.arrays import Floats, Ints, same_vectors
from ilk.encoders import PRECOMPUTED, Encoder, encode
from ilk.errors import InputError, StoreError, quote, warn
from ilk.parallel import batches
from ilk.records import Example, Progress, no_progress
from ilk.storage.database import Database
from ilk.text.keys import checksum, text_keys

READ_BATCH = 900  # below the fewest variables that any SQLite allows in a statement
MAX_VECTORS_PER_SAVE = 50_000
SAVE_BATCH = 2_048  # texts that an interrupted build can lose: a few seconds' work

BatchEncoder = Callable[[Iterable[str]], Iterable[Floats]]
"""Encodes texts somewhere else, and gives their vectors in order, a batch at a time."""


@dataclass(frozen=True)
class Embeddings:
    """The vectors of some distinct texts, sorted by key."""

    keys: Ints
    vectors: Floats

    def of(self, texts: Sequence[str]) -> Floats:
        return self.at(text_keys(texts))

    def at(self, keys: Ints) -> Floats:
        """It may be the array itself, so leave it unchanged."""
        whole = np.array_equal(keys, self.keys)
        return self.vectors if whole else self.vectors[self.keys.searchsorted(keys)]

    def covered(self, examples: Sequence[Example]) -> list[Example]:
        """The examples whose vectors are here."""
        here = np.isin(text_keys(example.text for example in examples), self.keys)
        return list(itertools.compress(examples, here))

    def save(self, connection: Connection, fingerprint: str) -> None:
        """Store those that are missing."""
        rows = zip(self.keys.tolist(), self.vectors.astype("<f4", copy=False), strict=True)
        connection.executemany(
            "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)",
            ((key, fingerprint, vector.data, checksum(vector.data)) for key, vector in rows),
        )


def save_gradually(database: Database, embeddings: Embeddings, fingerprint: str) -> None:
    """Store a great many vectors in several transactions, so that other writers get a turn."""
    for start in range(MAX_VECTORS_PER_SAVE, len(embeddings.keys), MAX_VECTORS_PER_SAVE):
        part = slice(start - MAX_VECTORS_PER_SAVE, start)
        with database.writing() as connection:
            Embeddings(embeddings.keys[part], embeddings.vectors[part]).save(
                connection, fingerprint
            )


def embed(
    database: Database,
    encoder: Encoder,
    texts: Sequence[str],
    *,
    given: Embeddings | None = None,
    save: bool = False,
    skip_damaged: bool = False,
    progress: Progress = no_progress,
    encode_batches: BatchEncoder | None = None,
) -> Embeddings:
    """The texts' vectors: from the cache, else from those `given`, else encoded.

    With `save`, a long run stores its work as it goes, so that it can resume. Either way, whoever
    stores the texts saves the result in the same transaction. A damaged vector is made again. One
    of the user's own cannot be: that is an error or, with `skip_damaged`, a warning.
    """
    keys, first = np.unique(text_keys(texts), return_index=True)
    missing = np.ones(len(keys), bool) if given is None else ~np.isin(keys, given.keys)
    if given is not None and not missing.any():
        vectors = given.at(keys)  # no copy of what may be gigabytes
    else:
        vectors = np.zeros((len(keys), encoder.off_topic.vectors.shape[1]), np.float32)
        if given is not None:
            vectors[~missing] = given.at(keys[~missing])
    damaged = np.zeros(len(keys), bool)
    for start in range(0, len(keys) if database.exists() else 0, READ_BATCH):
        with database.reading() as connection:
            rows = _read(connection, encoder.spec.fingerprint, keys[start : start + READ_BATCH])
        damaged[keys.searchsorted([key for key, vector in rows.items() if not vector])] = True
        places = keys.searchsorted([key for key, vector in rows.items() if vector])
        found = np.frombuffer(b"".join(rows.values()), "<f4").reshape(-1, vectors.shape[1])
        twice = ~missing[places]
        if len(clashes := places[twice][~same_vectors(vectors[places[twice]], found[twice])]):
            raise InputError(
                f"{quote(texts[first[clashes[0]]])} is stored with another vector, and a text has "
                "only one; give it another text, or first purge the old one"
            )
        vectors[places], missing[places] = found, False

    if encoder.spec.name == PRECOMPUTED and (lost := damaged & missing).any():
        problem = (
            f"the stored vector of {quote(texts[first[lost.argmax()]])} is damaged; "
            "remove the example, and add it again with its vector"
        )
        if not skip_damaged:
            raise StoreError(problem)
        warn(problem)
        keys, first, vectors = keys[~lost], first[~lost], vectors[~lost]
        missing, damaged = missing[~lost], damaged[~lost]

    todo, done = np.flatnonzero(missing), 0
    if len(todo):
        progress("Encoding", 0, len(todo))
        waiting = (texts[row] for row in first[todo])
        here = (encode(encoder, batch) for batch in batches(waiting, SAVE_BATCH))
        for encoded in encode_batches(waiting) if encode_batches else here:
            places = todo[done : done + len(encoded)]
            vectors[places] = encoded
            if save and len(encoded) < len(todo):
                with database.writing() as connection:
                    Embeddings(keys[places], encoded).save(connection, encoder.spec.fingerprint)
            done += len(encoded)
            progress("Encoding", done, len(todo))
    if damaged.any():
        _repair(database, Embeddings(keys[damaged], vectors[damaged]), encoder.spec.fingerprint)
    return Embeddings(keys, vectors)


def _read(connection: Connection, fingerprint: str, keys: Ints) -> dict[int, bytes]:
    """The stored vectors among these. A damaged one is empty."""
    rows = connection.execute(
        "SELECT key, CAST(vector AS BLOB), checksum FROM vectors "
        f"WHERE key IN ({','.join('?' * len(keys))}) AND fingerprint = ?",
        [*keys.tolist(), fingerprint],
    )
    return {key: vector if checksum(vector) == expected else b"" for key, vector, expected in rows}


def _repair(database: Database, embeddings: Embeddings, fingerprint: str) -> None:
    """It only overwrites, so it cannot bring back what a purge has erased meanwhile."""
    rows = zip(embeddings.keys.tolist(), embeddings.vectors.astype("<f4"), strict=True)
    with suppress(StoreError), database.writing() as connection:  # it may be read-only
        connection.executemany(
            "UPDATE vectors SET vector = ?, checksum = ? WHERE key = ? AND fingerprint = ?",
            ((vector.data, checksum(vector.data), key, fingerprint) for key, vector in rows),
        )


def damaged_keys(connection: Connection, fingerprint: str) -> set[int]:
    query = "SELECT key, CAST(vector AS BLOB), checksum FROM vectors WHERE fingerprint = ?"
    rows = connection.execute(query, [fingerprint])
    return {key for key, vector, expected in rows if checksum(vector) != expected}


def release(
    connection: Connection, keys: Iterable[int] | None = None, fingerprint: str | None = None
) -> None:
    """Delete the vectors that no collection uses: all, or only of these texts and this encoder."""
    unused = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM {table} AS user INDEXED BY {table}_by_key CROSS JOIN "
        "collections ON collections.id = user.collection WHERE user.key = vectors.key "
        "AND collections.fingerprint = vectors.fingerprint)"
        for table in ("examples", "samples")
    )
    if keys is None:
        connection.execute(f"DELETE FROM vectors WHERE {unused}")
        return
    connection.executemany(
        "DELETE FROM vectors WHERE key = ? AND fingerprint = coalesce(?, fingerprint) "
        f"AND {unused}",
        ((key, fingerprint) for key in keys),
    )
