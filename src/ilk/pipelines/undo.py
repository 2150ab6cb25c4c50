"""Undoing: an edit by another edit; a tuning or a rebuild by going back to what it replaced."""

from collections.abc import Iterable
from dataclasses import replace

from ilk.errors import InputError, NeedsRefitError, StoreError, parameter, quote
from ilk.pipelines import build, changes
from ilk.pipelines.edit import Edit, check_revision, edit
from ilk.records import Progress, Revision, no_progress
from ilk.runtime.handle import Handle, sweep
from ilk.storage import catalog, models
from ilk.storage.catalog import Entry
from ilk.storage.connections import Connection
from ilk.storage.examples import ExampleTable


def undo(
    handle: Handle,
    *,
    dry_run: bool = False,
    against: Iterable[str] | None = None,
    refit: bool = True,
    only_at: int | None = None,
    progress: Progress = no_progress,
) -> Edit:
    with handle.reading() as (entry, table):
        check_revision(entry, only_at)
        last = changes.last_standing(table)
    if last.action not in ("tune", "build"):
        return edit(
            handle,
            changes.undo,
            dry_run=dry_run,
            against=against,
            refit=refit,
            only_at=only_at,
            progress=progress,
        )
    if against is not None:
        raise InputError(
            f"undoing a {last.action} has no preview of answers; leave out {parameter('against')}"
        )
    if last.action == "build":
        return _undo_build(handle, entry, last, dry_run)
    if not refit:
        raise NeedsRefitError(
            "undoing a tuning encodes every example again, and refits; "
            f"undo without {parameter('refit', False)}"
        )
    if not dry_run:
        _undo_tuning(handle, entry, last, only_at, progress)
    return Edit(handle.snapshot().entry.revision, [], [], [], {}, refitted=True)


def _undo_tuning(
    handle: Handle, entry: Entry, last: Revision, only_at: int | None, progress: Progress
) -> None:
    def record(connection: Connection, now: Entry) -> Entry:
        check_revision(now, only_at)
        tunings = now.before_tunings
        if not now.is_same_collection(entry) or tunings.pop(last.revision, None) is None:
            raise StoreError(f"{quote(entry.name)} changed during the undo; see `ilk log`")
        note = f"tune of revision {last.revision}"
        logged = Revision(now.revision + 1, catalog.now(), "undo", 0, 0, 0, note, last.revision)
        ExampleTable(connection, now).add_to_log(logged)
        return replace(now, revision=logged.revision).with_tunings(tunings)

    spec, by_hand = entry.before_tunings[last.revision]
    build.refit(
        handle,
        amend=lambda policy, sample: (replace(policy, threshold=by_hand), sample),
        encoder=handle.encoder(replace(entry, encoder=spec)),
        record=record,
        progress=progress,
    )


def _undo_build(handle: Handle, seen: Entry, last: Revision, dry_run: bool) -> Edit:
    """The replaced collection takes its name back, with its history, calibration and models."""
    database = handle.database
    with database.reading() if dry_run else database.writing() as connection:
        entry = handle.entry(connection)
        check_revision(entry, seen.revision)
        table = ExampleTable(connection, entry).on_damage("keep")
        earlier = table.replaced()[0]
        result = Edit.between(entry.revision, table.all(), earlier.all())
        if dry_run:
            return result
        revision, note = entry.revision + 1, f"build of revision {last.revision}"
        logged = Revision(revision, catalog.now(), "undo", *result.counts, note, last.revision)
        # Everything since the build has been undone already, but for tunings that no longer count.
        earlier.add_to_log(*table.log(), logged)
        build.discard(connection, [entry])
        models.skip_revisions(connection, earlier.entry.id, revision - earlier.entry.revision)
        restored = replace(earlier.entry, name=entry.name, revision=revision, next_id=entry.next_id)
        catalog.save(connection, restored)
    sweep(database)
    return replace(result, revision=revision)
