"""Undoing: an edit by another edit; anything else by going back to what it replaced."""

from collections.abc import Iterable
from dataclasses import replace

from ilk.config import Entry, RejectionPolicy, now
from ilk.errors import InputError, NeedsRefitError, StoreError, parameter, plural, quote, warn
from ilk.pipelines import changes, learn
from ilk.pipelines.edit import Edit, check_revision, edit
from ilk.pipelines.refit import FitInputs, fit_and_commit
from ilk.records import Progress, Revision, no_progress
from ilk.runtime.handle import Handle
from ilk.storage import ExampleTable, Transaction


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
    if last.action not in changes.NOT_EDITS:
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
            f"undoing `{last.action}` has no preview of answers; leave out {parameter('against')}"
        )
    if last.action == "build":
        return _undo_build(handle, entry, last, dry_run)
    if not refit and last.action == "tune":
        raise NeedsRefitError(
            "undoing a tuning encodes every example again, and refits; "
            f"undo without {parameter('refit', False)}"
        )
    if not dry_run and last.action == "learn":
        learn.undo(handle, entry, last, progress)
    elif not dry_run:
        _undo_tuning(handle, entry, last, only_at, progress)
    return Edit(handle.snapshot().entry.revision, [], [], [], {}, refitted=True)


def _undo_tuning(
    handle: Handle, seen: Entry, tuning: Revision, only_at: int | None, progress: Progress
) -> None:
    before = seen.tunings[tuning.revision]
    encoder = handle.encoder(replace(seen, encoder=before.encoder))

    def adjust(inputs: FitInputs) -> FitInputs:
        policy = replace(inputs.policy, threshold=before.threshold)
        return replace(inputs, policy=policy, new_encoder=encoder)

    def record(transaction: Transaction, entry: Entry) -> Entry:
        check_revision(entry, only_at)
        tunings = dict(entry.tunings)
        if not entry.is_same_collection(seen) or tunings.pop(tuning.revision, None) is None:
            raise StoreError(f"{quote(seen.name)} changed during the undo; see `ilk log`")
        entry, note = replace(entry, tunings=tunings), changes.undo_note(tuning)
        return transaction.add_revision(entry, "undo", note=note, undoes=tuning.revision)

    fit_and_commit(handle, adjust, progress, record)


def _undo_build(handle: Handle, seen: Entry, build: Revision, dry_run: bool) -> Edit:
    """The replaced collection takes its name back, with its history, calibration and models."""
    storage = handle.storage
    with storage.reading() if dry_run else storage.writing() as transaction:
        entry = handle.entry(transaction)
        check_revision(entry, seen.revision)
        table = transaction.table(entry).on_damage("keep")
        earlier = table.replaced()[0]
        result = Edit.between(entry.revision, table.all(), earlier.all())
        lost = _lost_with(table, earlier.entry)
        if dry_run:
            _warn_of_loss(entry, lost)
            return result
        revision, note = entry.revision + 1, changes.undo_note(build)
        undone = Revision(revision, now(), "undo", *result.counts, note, build.revision)
        # Everything since the build has been undone already, but for tunings that no longer count.
        earlier.add_to_log(*table.log(), undone)
        transaction.discard([entry])
        transaction.save(replace(earlier.entry, name=entry.name, revision=revision))
    storage.sweep()
    _warn_of_loss(entry, lost)
    return replace(result, revision=revision)


def _lost_with(newer: ExampleTable, earlier: Entry) -> list[str]:
    """What a collection has gained without a revision, and so without a step for `undo`."""
    lost, policy = [], newer.entry.settings.policy
    if newer.sample().texts or policy not in (RejectionPolicy(), earlier.settings.policy):
        lost.append("calibration")
    if saved := newer.transaction.saved_models(newer.entry):
        lost.append(plural(len(saved), "saved model"))
    return lost


def _warn_of_loss(entry: Entry, lost: list[str]) -> None:
    if lost:
        parts = " and ".join(lost)
        warn(f"undoing the build deletes the newer {quote(entry.name)}, with its {parts}")
