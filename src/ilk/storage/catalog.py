"""The table of collections."""

import dataclasses
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ilk.encoders import PRECOMPUTED, EncoderSpec
from ilk.storage.connections import Connection
from ilk.storage.database import Database

Before = tuple[EncoderSpec, float | None]
"""An encoder, and the threshold that was set by hand for it."""


@dataclass(frozen=True)
class Entry:
    """A collection's row. Whenever an answer could change, so does this."""

    id: int
    name: str
    encoder: EncoderSpec
    settings: dict[str, Any]
    revision: int
    next_id: int
    fit: str
    """The random name of the derived file that holds the index and the fitted models."""
    fitted_revision: int
    fitted_at: str
    file_id: int = 0
    """Of the database that it was read from. A restored store can repeat all the rest."""

    def is_same_collection(self, other: "Entry") -> bool:
        return (self.file_id, self.id) == (other.file_id, other.id)

    def has_same_fit(self, other: "Entry") -> bool:
        return (self.file_id, self.fit) == (other.file_id, other.fit)

    @property
    def has_own_vectors(self) -> bool:
        return self.encoder.name == PRECOMPUTED

    @property
    def multi_label(self) -> bool:
        return bool(self.settings["multi_label"])

    @property
    def before_tunings(self) -> dict[int, Before]:
        """By the revision of each tuning that can be undone, what it replaced."""
        stored = self.settings.get("tunings", ())
        return {revision: (EncoderSpec(*spec), by_hand) for revision, spec, by_hand in stored}

    def with_tunings(self, before: Mapping[int, Before]) -> "Entry":
        stored = [[at, [*dataclasses.astuple(spec)], hand] for at, (spec, hand) in before.items()]
        return dataclasses.replace(self, settings=self.settings | {"tunings": stored})

    def refitted(self) -> "Entry":
        """This entry with a new fit, of its current revision."""
        fit = secrets.token_hex(12)
        return dataclasses.replace(self, fit=fit, fitted_revision=self.revision, fitted_at=now())


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_id_prefix() -> str:
    """Generated ids start with it, so no file's id equals one, nor another collection's."""
    return f"ilk-{secrets.token_hex(3)}-"


def _select(connection: Connection, condition: str, *values: object) -> list[Entry]:
    def entry(row: Any) -> Entry:
        rest: list[Any] = [*row[6:11], connection.file_id]
        return Entry(row[0], row[1], EncoderSpec(*row[2:5]), json.loads(row[5]), *rest)

    rows = connection.execute(f"SELECT * FROM collections WHERE {condition}", values)
    return list(map(entry, rows))


def entries(connection: Connection) -> list[Entry]:
    return _select(connection, "replaced_by IS NULL ORDER BY name")


def all_entries(connection: Connection) -> list[Entry]:
    """With those that `build --replace` has set aside."""
    return _select(connection, "true ORDER BY name")


def find(connection: Connection, name: str) -> Entry | None:
    return next(iter(_select(connection, "name = ?", name)), None)


def replaced(connection: Connection, entry: Entry) -> list[Entry]:
    """The collections that had this name before, the latest first."""
    earlier = _select(connection, "replaced_by = ?", entry.id)
    return [*earlier, *replaced(connection, earlier[0])] if earlier else []


def is_current(database: Database, entry: Entry) -> bool:
    """Quickly: True only if the entry has not changed. Every query asks this first."""
    found = database.peek("SELECT fit, revision FROM collections WHERE name = ?", entry.name)
    return found == (entry.file_id, [(entry.fit, entry.revision)])


def save(connection: Connection, entry: Entry, replaced_by: int | None = None) -> Entry:
    """Write the entry. One with id 0 is new, and comes back with an id that is never reused."""
    identity, name, encoder, settings, *rest, _ = dataclasses.astuple(entry)
    cursor = connection.execute(
        "INSERT OR REPLACE INTO collections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [identity or None, name, *encoder, json.dumps(settings), *rest, replaced_by],
    )
    return dataclasses.replace(entry, id=cursor.lastrowid or identity, file_id=connection.file_id)


def set_aside(connection: Connection, entry: Entry, successor: Entry) -> None:
    """Keep a replaced collection whole, for `undo`. No user's name ends in a space."""
    name = f"{entry.name} as it was before revision {successor.revision} "
    save(connection, dataclasses.replace(entry, name=name), successor.id)


def delete(connection: Connection, *unwanted: Entry) -> None:
    ids = [(entry.id,) for entry in unwanted]
    connection.executemany("DELETE FROM collections WHERE id = ?", ids)
    for table in ("examples", "revisions", "samples", "models"):
        connection.executemany(f"DELETE FROM {table} WHERE collection = ?", ids)
