"""Erasing texts for good, and saying where the store holds them all the same."""

from collections.abc import Collection
from sqlite3 import Connection

from ilk.encoders import is_fitted
from ilk.index import cache, catalog, derived, fitted
from ilk.index.catalog import Entry
from ilk.index.database import Database
from ilk.index.examples import ExampleTable, as_stored_json
from ilk.index.keys import text_keys
from ilk.pipelines.changes import Erasure


def erase(database: Database, connection: Connection, entry: Entry, erasure: Erasure) -> None:
    """Call it last in the purge's transaction. The next reader fits the collection again."""
    keys = text_keys(erasure.texts).tolist()
    ExampleTable(connection, entry.id, entry.revision).erase(erasure.ids, keys)
    cache.release(connection, keys)
    # The old fit holds the vectors and word pieces, and saved models and past encoders may too.
    catalog.save(connection, entry.refitted().with_tunings({}))
    connection.execute("DELETE FROM models WHERE collection = ?", [entry.id])
    fitted.release(connection)
    derived.sweep(database.folder, [other.fit for other in catalog.entries(connection)])


def holders(database: Database, purged: Entry, texts: Collection[str]) -> list[str]:
    """Whatever holds one of the texts, even inside a longer one or in metadata."""
    with database.reading() as connection:
        places = [
            (f"{place} of {entry.name}", content)
            for entry in catalog.entries(connection)
            for place, content in ExampleTable(connection, entry.id, entry.revision).contents()
        ]
    everything = "\0".join(content for _, content in places)
    spellings = {*texts, *(as_stored_json(text)[1:-1] for text in texts)}
    held = [text for text in spellings if text in everything]
    found = {place for place, content in places if any(text in content for text in held)}
    if is_fitted(purged.encoder):
        found.add(f"the encoder of {purged.name}, which has learned from its texts (`reembed` it)")
    return sorted(found)
