"""The table of collections."""

import dataclasses
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Any

from ilk.encoders import EncoderSpec
from ilk.index.database import Database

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


def _entry(row: tuple[Any, ...]) -> Entry:
    return Entry(row[0], row[1], EncoderSpec(*row[2:5]), json.loads(row[5]), *row[6:])


def entries(connection: Connection) -> list[Entry]:
    return [_entry(row) for row in connection.execute("SELECT * FROM collections ORDER BY name")]


def find(connection: Connection, name: str) -> Entry | None:
    row = connection.execute("SELECT * FROM collections WHERE name = ?", [name]).fetchone()
    return _entry(row) if row else None


def is_current(database: Database, entry: Entry) -> bool:
    """Quickly: True only if the entry has not changed. Every query asks this first."""
    rows = database.peek("SELECT fit, revision FROM collections WHERE name = ?", entry.name)
    return rows == [(entry.fit, entry.revision)]


def save(connection: Connection, entry: Entry) -> Entry:
    """Write the entry. One with id 0 is new, and comes back with an id that is never reused."""
    identity, name, encoder, settings, *rest = dataclasses.astuple(entry)
    cursor = connection.execute(
        "INSERT OR REPLACE INTO collections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [identity or None, name, *encoder, json.dumps(settings), *rest],
    )
    return dataclasses.replace(entry, id=cursor.lastrowid or identity)


def delete(connection: Connection, entry: Entry) -> None:
    connection.execute("DELETE FROM collections WHERE id = ?", [entry.id])
    for table in ("examples", "revisions", "samples", "models"):
        connection.execute(f"DELETE FROM {table} WHERE collection = ?", [entry.id])
