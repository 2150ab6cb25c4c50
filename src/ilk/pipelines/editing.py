"""Making an edit in one transaction, or showing what it would do."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from sqlite3 import Connection
from typing import Any, TypedDict

from ilk.classifiers.methods import Method
from ilk.errors import IlkError, InputError, OutdatedError, warn
from ilk.index import cache, catalog
from ilk.index.cache import Embeddings
from ilk.index.catalog import Entry
from ilk.index.examples import ExampleTable
from ilk.pipelines import building, purging
from ilk.pipelines.changes import Change
from ilk.pipelines.fitting import fit_model
from ilk.pipelines.handle import Handle, copies_of
from ilk.pipelines.inputs import as_texts, check_label_counts, check_label_limit, with_ids
from ilk.pipelines.overlay import Edits
from ilk.pipelines.querying import Query
from ilk.pipelines.snapshot import Snapshot
from ilk.records import Example, Label, Progress, Revision, no_progress

Plan = Callable[[ExampleTable], Change]


class EditOptions(TypedDict, total=False):
    """The keyword arguments of every edit; see `Collection.add`."""

    dry_run: bool
    against: Iterable[str] | None
    refit: bool
    only_at: int | None
    progress: Progress


@dataclass(frozen=True)
class Flip:
    """A text whose `label` an edit would change. None stands for rejected."""

    text: str
    before: Label
    after: Label


@dataclass(frozen=True)
class Edit:
    """What an edit did or, in a dry run, would do."""

    revision: int
    added: Sequence[Example]
    changed: Sequence[tuple[Example, Example]]
    """Each as it was, and as it is."""
    removed: Sequence[Example]
    conflicts: dict[str, list[str]]
    """The edit's texts that are now stored under disagreeing labels."""
    refitted: bool = False
    refit_due: bool = False
    """It was put off with `refit=False`."""
    flips: Sequence[Flip] | None = None
    still_held_by: Sequence[str] = ()
    """After a purge: the places in the store that hold one of its texts all the same."""

    def to_dict(self, multi_label: bool = False, dry_run: bool = False) -> dict[str, Any]:
        def shown(example: Example | None) -> dict[str, Any] | None:
            return example.to_dict(multi_label) if example else None

        pairs = [
            *((None, e) for e in self.added),
            *self.changed,
            *((e, None) for e in self.removed),
        ]
        return {
            "revision": self.revision,
            "dry_run": dry_run,
            "added": len(self.added),
            "replaced": len(self.changed),
            "removed": len(self.removed),
            "refitted": self.refitted,
            "refit_due": self.refit_due,
            "difference": [{"before": shown(old), "after": shown(new)} for old, new in pairs],
            "conflicts": [{"text": text, "labels": ls} for text, ls in self.conflicts.items()],
            "flips": None if self.flips is None else list(map(asdict, self.flips)),
            "still_held_by": self.still_held_by,
        }


@dataclass(frozen=True)
class _Planned:
    entry: Entry
    """As it was found."""
    change: Change
    next_id: int
    texts: list[str]
    """Those that the change touches."""
    copies: list[Example]
    """All their examples afterwards."""

    @property
    def result(self) -> Edit:
        before = {example.id: example for example in self.change.before}
        after = {example.id: example for example in self.change.after}
        added_texts = {example.text for example in self.change.after}
        return Edit(
            self.entry.revision,
            [new for new in after.values() if new.id not in before],
            [(before[new.id], new) for new in after.values() if new.id in before],
            [old for old in before.values() if old.id not in after],
            building.conflicts(e for e in self.copies if e.text in added_texts),
        )

    def applied_to(self, examples: Iterable[Example]) -> list[Example]:
        gone = {example.id for example in self.change.before}
        return [example for example in examples if example.id not in gone] + [*self.change.after]


def check_revision(entry: Entry, only_at: int | None) -> None:
    if only_at not in (None, entry.revision):
        raise OutdatedError(f"another edit has made revision {entry.revision}; look again first")


def _plan(plan: Plan, entry: Entry, table: ExampleTable, only_at: int | None) -> _Planned:
    check_revision(entry, only_at)
    change = plan(table)
    check_label_counts(change.after, entry.multi_label)
    after, next_id = with_ids(change.after, entry.next_id)
    texts = list({example.text for example in (*change.before, *after)})
    planned = _Planned(entry, replace(change, after=after), next_id, texts, [])
    if not after and not table.has_more_than(len(change.before)):
        raise InputError("that would leave no examples; use `drop` to delete the collection")
    return replace(planned, copies=planned.applied_to(copies_of(table, texts)))


def edit(
    handle: Handle,
    plan: Plan,
    given: Embeddings | None = None,
    *,
    dry_run: bool = False,
    against: Iterable[str] | None = None,
    refit: bool = True,
    only_at: int | None = None,
    progress: Progress = no_progress,
) -> Edit:
    if against is not None and not dry_run:
        raise InputError("--against shows what an edit would do; add --dry-run (dry_run=True)")
    database = handle.database
    while True:
        snapshot = handle.snapshot()
        with handle.reading() as (entry, table):
            if entry == snapshot.entry or not dry_run:
                planned = _plan(plan, entry, table, only_at)
                break
    new_labels = (label for example in planned.change.after for label in example.labels)
    check_label_limit({*snapshot.points.labels, *new_labels})
    # The slow part comes before the lock, so that other writers do not wait for it.
    embeddings = cache.embed(
        database,
        handle.encoder(entry),
        planned.texts,
        given=given,
        save=not dry_run,
        progress=progress,
    )
    if dry_run:
        return _preview(handle, snapshot, planned, embeddings, against, refit)

    with database.writing() as connection:
        now = handle.entry(connection)
        if now != entry:
            planned = _plan(plan, now, ExampleTable(connection, now.id, now.revision), only_at)
            given = embeddings if now.encoder == entry.encoder else None
            embeddings = cache.embed(database, handle.encoder(now), planned.texts, given=given)
        result = _write(handle, connection, planned, embeddings)
    building.warn_of_conflicts(result.conflicts)
    try:
        if erasure := planned.change.erasure:
            result = replace(result, still_held_by=purging.holders(database, entry, erasure.texts))
            database.vacuum()
        due = handle.snapshot().changes_until_refit == 0
        refitted = (refit and building.refit_if_due(handle, progress)) or erasure is not None
        return replace(result, refitted=refitted, refit_due=due and not refit)
    except (IlkError, KeyboardInterrupt) as error:
        # Whoever took this for a failed edit would make it a second time.
        unfinished = "rewriting the store and refitting" if planned.change.erasure else "the refit"
        warn(
            f"the edit is stored and counts, as revision {result.revision}, "
            f"but {unfinished} did not finish: {str(error) or 'it was interrupted'}"
        )
        if isinstance(error, KeyboardInterrupt):
            raise
        return result


def _write(
    handle: Handle, connection: Connection, planned: _Planned, embeddings: Embeddings
) -> Edit:
    change, result = planned.change, planned.result
    if not planned.texts and not change.erasure:
        return result
    entry = replace(planned.entry, revision=result.revision + 1, next_id=planned.next_id)
    counts = len(result.added), len(result.changed), len(result.removed)
    logged = Revision(
        entry.revision, catalog.now(), change.action, *counts, change.note, change.undoes
    )
    table = ExampleTable(connection, entry.id, entry.revision)
    table.write(logged, change.before, change.after)
    embeddings.save(connection, entry.encoder.fingerprint)
    catalog.save(connection, entry)
    if change.erasure:
        purging.erase(handle.database, connection, entry, change.erasure)
    return replace(result, revision=entry.revision)


def _preview(
    handle: Handle,
    before: Snapshot,
    planned: _Planned,
    embeddings: Embeddings,
    against: Iterable[str] | None,
    refit: bool,
) -> Edit:
    """The edit made in memory alone, with the refit that it would bring on."""
    entry, encoder, after = planned.entry, before.encoder, before
    if planned.texts:
        edits = Edits.of(planned.texts, planned.copies, embeddings, before.model, encoder)
        after = before.edited(entry, edits)
    refits = bool(planned.change.erasure) or (refit and after.changes_until_refit == 0)
    result = replace(planned.result, refitted=refits)
    if against is None:
        return result
    texts = list(dict.fromkeys(as_texts(against, "against")))
    if refits:
        with handle.as_of(entry) as table:
            examples, sample = planned.applied_to(table.all()), table.sample()
        needed = [example.text for example in examples] + sample.texts
        embeddings = cache.embed(handle.database, encoder, needed, given=embeddings)
        after = Snapshot(
            entry, encoder, fit_model(examples, sample, embeddings, encoder, entry.settings)
        )
    old, new = (Query(handle, snapshot).classify(texts, Method()) for snapshot in (before, after))
    flips = [
        Flip(was.text, was.label, now.label)
        for was, now in zip(old, new, strict=True)
        if _unordered(was.label) != _unordered(now.label)
    ]
    return replace(result, flips=flips)


def _unordered(label: Label) -> Label:
    return sorted(label) if isinstance(label, list) else label
