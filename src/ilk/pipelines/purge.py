"""Erasing texts for good, and saying where the store holds them all the same."""

from collections.abc import Collection

from ilk.classifiers.calibration import RejectionPolicy
from ilk.encoders import is_fitted
from ilk.errors import StoreError, quote
from ilk.pipelines import build
from ilk.pipelines.changes import Erasure
from ilk.records import Progress
from ilk.runtime.handle import Handle, sweep
from ilk.storage import catalog, embedding_cache, models
from ilk.storage.catalog import Entry
from ilk.storage.connections import Connection
from ilk.storage.database import Database
from ilk.storage.examples import CalibrationSample, ExampleTable, text_identity
from ilk.text.keys import canonical


def erase(handle: Handle, purged: Entry, erasure: Erasure, progress: Progress) -> list[str]:
    """Finish a purge, whose removal is `purged`'s revision, and name what still holds its texts.

    The erasure commits with a fit of what is left, so no reader is ever without a model.
    """
    database, same = handle.database, text_identity(purged)
    unwanted = {same(text) for text in erasure.texts if erasure.from_sample}

    def amend(
        policy: RejectionPolicy, sample: CalibrationSample
    ) -> tuple[RejectionPolicy, CalibrationSample]:
        return policy, CalibrationSample(
            [example for example in sample.in_scope if same(example.text) not in unwanted],
            [text for text in sample.out_of_scope if same(text) not in unwanted],
        )

    def record(connection: Connection, entry: Entry) -> Entry:
        if not entry.is_same_collection(purged):
            raise StoreError(f"{quote(entry.name)} was built anew meanwhile")
        ExampleTable(connection, purged).erase(erasure.rows)
        embedding_cache.release(connection, erasure.keys)
        # Replaced collections, saved models and past encoders may all hold the texts.
        build.discard(connection, catalog.replaced(connection, entry))
        models.delete(connection, entry.id)
        return entry.with_tunings({})

    build.refit(handle, amend=amend, record=record, progress=progress)
    found = [f"the file {path.name}, which a process has open" for path in sweep(database, purged)]
    if not database.scrub():
        found.append("the database's log, which another program is reading (purge again after it)")
    return [*_holders(database, purged, erasure.texts), *found]


def _holders(database: Database, purged: Entry, texts: Collection[str]) -> list[str]:
    """Whatever holds one of the texts, in any case and spacing, even inside a longer one."""
    with database.reading() as connection:
        places = [
            (f"{place} of {entry.name.strip()}", canonical(content))
            for entry in catalog.all_entries(connection)
            for place, content in ExampleTable(connection, entry).contents()
        ]
    everything = "\0".join(content for _, content in places)
    held = [text for text in set(map(canonical, texts)) if text in everything]
    found = {place for place, content in places if any(text in content for text in held)}
    if is_fitted(purged.encoder):
        found.add(f"the encoder of {purged.name}, which has learned from its texts (`reembed` it)")
    return sorted(found)
