"""The table of saved models. They are not derived: a lost one cannot be made again unasked."""

import secrets
from dataclasses import dataclass
from sqlite3 import Connection

from ilk.storage.catalog import Entry
from ilk.text.keys import checksum


@dataclass(frozen=True)
class Saved:
    token: str
    """New with each save."""
    revision: int
    fingerprint: str
    """Like `revision`, as it was when the model was fitted."""


def names(connection: Connection, collection: int) -> list[str]:
    query = "SELECT name FROM models WHERE collection = ? ORDER BY name"
    return [name for (name,) in connection.execute(query, [collection])]


def find(connection: Connection, collection: int, name: str) -> Saved | None:
    query = "SELECT token, revision, fingerprint FROM models WHERE collection = ? AND name = ?"
    row = connection.execute(query, [collection, name]).fetchone()
    return Saved(*row) if row else None


def content(connection: Connection, collection: int, name: str) -> bytes:
    """Empty if it is damaged."""
    query = "SELECT content, checksum FROM models WHERE collection = ? AND name = ?"
    packed, expected = connection.execute(query, [collection, name]).fetchone()
    return bytes(packed) if checksum(packed) == expected else b""


def save(connection: Connection, entry: Entry, name: str, packed: bytes) -> None:
    """`entry` is the collection as the model saw it."""
    seen = entry.revision, entry.encoder.fingerprint
    connection.execute(
        "INSERT OR REPLACE INTO models VALUES (?, ?, ?, ?, ?, ?, ?)",
        [entry.id, name, secrets.token_hex(12), *seen, packed, checksum(packed)],
    )


def delete(connection: Connection, collection: int) -> None:
    connection.execute("DELETE FROM models WHERE collection = ?", [collection])


def skip_revisions(connection: Connection, collection: int, count: int) -> None:
    """Revisions that changed nothing in the end do not outdate a model."""
    query = "UPDATE models SET revision = revision + ? WHERE collection = ?"
    connection.execute(query, [count, collection])
