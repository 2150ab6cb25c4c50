"""Undoing: an edit by another edit, and a tuning by going back to the encoder before it."""

from dataclasses import replace
from sqlite3 import Connection
from typing import Unpack

from ilk.errors import InputError, StoreError, quote
from ilk.index import catalog
from ilk.index.catalog import Entry
from ilk.index.examples import ExampleTable
from ilk.pipelines import building, changes
from ilk.pipelines.editing import Edit, EditOptions, check_revision, edit
from ilk.pipelines.handle import Handle
from ilk.records import Revision, no_progress


def undo(handle: Handle, **options: Unpack[EditOptions]) -> Edit:
    with handle.reading() as (entry, table):
        check_revision(entry, options.get("only_at"))
        last = changes.last_standing(table, entry.before_tunings)
    if last.action != "tune":
        return edit(handle, lambda table: changes.undo(table, entry.before_tunings), **options)
    if options.get("against") is not None:
        raise InputError("undoing a tuning has no preview; leave out --against")

    def record(connection: Connection, now: Entry) -> Entry:
        check_revision(now, options.get("only_at"))
        tunings = now.before_tunings
        if now.id != entry.id or tunings.pop(last.revision, None) is None:
            raise StoreError(f"{quote(entry.name)} changed during the undo; see `ilk log`")
        note = f"tune of revision {last.revision}"
        logged = Revision(now.revision + 1, catalog.now(), "undo", 0, 0, 0, note, last.revision)
        ExampleTable(connection, now.id, logged.revision).write(logged, [], [])
        return replace(now, revision=logged.revision).with_tunings(tunings)

    if not options.get("dry_run"):
        spec, by_hand = entry.before_tunings[last.revision]
        building.refit(
            handle,
            amend=lambda policy, sample: (replace(policy, threshold=by_hand), sample),
            encoder=handle.encoder(replace(entry, encoder=spec)),
            record=record,
            progress=options.get("progress", no_progress),
        )
    return Edit(handle.snapshot().entry.revision, [], [], [], {}, refitted=True)
