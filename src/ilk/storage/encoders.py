"""Encoders that were fitted on a collection's examples. They exist nowhere but in the database."""

import hashlib

from ilk.encoders import Encoder, EncoderSpec, FittedEncoder
from ilk.errors import StoreError
from ilk.storage import catalog
from ilk.storage.connections import Connection

PART_BYTES = 64_000_000  # SQLite refuses a value of a gigabyte


def save(connection: Connection, encoder: Encoder) -> None:
    """Store it, if it is of that kind and is missing."""
    fingerprint = encoder.spec.fingerprint
    if isinstance(encoder, FittedEncoder) and fingerprint not in _stored(connection):
        content = memoryview(encoder.archive)
        connection.executemany(
            "INSERT INTO encoders VALUES (?, ?, ?)",
            (
                (fingerprint, at, content[at:][:PART_BYTES])
                for at in range(0, len(content), PART_BYTES)
            ),
        )


def load(connection: Connection, spec: EncoderSpec) -> bytes:
    query = "SELECT content FROM encoders WHERE fingerprint = ? ORDER BY start"
    content = b"".join(part for (part,) in connection.execute(query, [spec.fingerprint]))
    if not hashlib.sha256(content).hexdigest().startswith(spec.fingerprint):
        raise StoreError(
            f"the store's encoder {spec.name} is damaged or has just been replaced; "
            "try again, or move the collection to another with `ilk reembed`"
        )
    return content


def release(connection: Connection) -> None:
    """Delete those that no collection uses, or could go back to."""
    entries = catalog.all_entries(connection)
    used = {entry.encoder.fingerprint for entry in entries}
    used |= {spec.fingerprint for entry in entries for spec, _ in entry.before_tunings.values()}
    unused = _stored(connection) - used
    connection.executemany("DELETE FROM encoders WHERE fingerprint = ?", zip(unused))


def _stored(connection: Connection) -> set[str]:
    return {found for (found,) in connection.execute("SELECT fingerprint FROM encoders")}
