"""The embedding cache: one vector per text and encoder, shared by all collections."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

import numpy as np

from ilk.arrays import Floats, Ints, same_vectors
from ilk.encoders import Encoder, encode
from ilk.errors import InputError, quote
from ilk.index.database import Database
from ilk.index.keys import text_keys
from ilk.parallel import batches
from ilk.records import Progress, no_progress

READ_BATCH = 900  # below the fewest variables that any SQLite allows in a statement
LARGEST_SAVE = 50_000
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

    def save(self, connection: Connection, fingerprint: str) -> None:
        """Store those that are missing."""
        rows = zip(self.keys.tolist(), self.vectors.astype("<f4", copy=False), strict=True)
        connection.executemany(
            "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)",
            ((key, fingerprint, vector.data) for key, vector in rows),
        )


def save_gradually(database: Database, embeddings: Embeddings, fingerprint: str) -> None:
    """A transaction is held in memory, so store a great many vectors in several."""
    for start in range(LARGEST_SAVE, len(embeddings.keys), LARGEST_SAVE):
        part = slice(start - LARGEST_SAVE, start)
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
    progress: Progress = no_progress,
    encode_batches: BatchEncoder | None = None,
) -> Embeddings:
    """The texts' vectors: from the cache, else from those `given`, else encoded.

    With `save`, a long run stores its work as it goes, so that it can resume. Either way, whoever
    stores the texts saves the result in the same transaction.
    """
    keys, first = np.unique(text_keys(texts), return_index=True)
    missing = np.ones(len(keys), bool) if given is None else ~np.isin(keys, given.keys)
    if given is not None and not missing.any():
        vectors = given.at(keys)  # no copy of what may be gigabytes
    else:
        vectors = np.zeros((len(keys), encoder.baseline.vectors.shape[1]), np.float32)
        if given is not None:
            vectors[~missing] = given.at(keys[~missing])
    for start in range(0, len(keys) if database.exists() else 0, READ_BATCH):
        wanted = keys[start : start + READ_BATCH].tolist()
        with database.reading() as connection:
            rows = connection.execute(
                f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(wanted))}) "
                "AND fingerprint = ? AND length(vector) = ?",
                [*wanted, encoder.spec.fingerprint, 4 * vectors.shape[1]],
            ).fetchall()
        places = keys.searchsorted(np.array([key for key, _ in rows], np.int64))
        found = np.frombuffer(b"".join(vector for _, vector in rows), "<f4")
        found = found.reshape(-1, vectors.shape[1])
        twice = ~missing[places]
        if len(clashes := places[twice][~same_vectors(vectors[places[twice]], found[twice])]):
            raise InputError(
                f"{quote(texts[first[clashes[0]]])} is stored with another vector, and a text has "
                "only one; give it another text, or first purge the old one"
            )
        vectors[places], missing[places] = found, False

    todo, done = np.flatnonzero(missing), 0
    if not len(todo):
        return Embeddings(keys, vectors)
    progress("Encoding", 0, len(todo))
    waiting = (texts[row] for row in first[todo])
    here = (encode(encoder, batch) for batch in batches(waiting, SAVE_BATCH))
    for encoded in encode_batches(waiting) if encode_batches else here:
        places = todo[done : done + len(encoded)]
        vectors[places] = encoded
        if save and len(encoded) < len(todo):
            with database.writing() as connection:
                Embeddings(keys[places], vectors[places]).save(connection, encoder.spec.fingerprint)
        done += len(encoded)
        progress("Encoding", done, len(todo))
    return Embeddings(keys, vectors)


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
