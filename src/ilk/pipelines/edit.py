"""Making an edit in one transaction, or showing what it would do."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypedDict

from ilk import limits
from ilk.classifiers.methods import Method
from ilk.config import Entry
from ilk.encoders.embeddings import Embeddings
from ilk.errors import IlkError, InputError, OutdatedError, StoreError, parameter, warn
from ilk.model.fit import fit_model
from ilk.model.overlay import Edits
from ilk.model.snapshot import Snapshot
from ilk.pipelines import build, purge
from ilk.pipelines.changes import Change, Pair
from ilk.pipelines.labels import NewLabel, new_labels
from ilk.pipelines.refit import refit_if_due
from ilk.records import Example, Label, Progress, no_progress
from ilk.runtime.handle import Handle
from ilk.runtime.query import Query
from ilk.storage import ExampleTable, Transaction, embedding_cache
from ilk.storage.base import text_identity
from ilk.text.keys import text_keys
from ilk.validation import as_texts, check_label_counts, check_label_limit, with_ids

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
    reverted: Sequence[Pair] = ()
    """Of a sync: its changes that undo edits made since the last build or sync, as (was, is)."""
    new_labels: Sequence[NewLabel] = ()

    @classmethod
    def between(cls, revision: int, before: Iterable[Example], after: Iterable[Example]) -> "Edit":
        old = {example.id: example for example in before}
        new = {example.id: example for example in after}
        return cls(
            revision,
            added=[example for example in new.values() if example.id not in old],
            changed=[(old[e.id], e) for e in new.values() if e.id in old and old[e.id] != e],
            removed=[example for example in old.values() if example.id not in new],
            conflicts={},
        )

    @property
    def counts(self) -> tuple[int, int, int]:
        return len(self.added), len(self.changed), len(self.removed)

    @property
    def difference(self) -> list[Pair]:
        return [*((None, e) for e in self.added), *self.changed, *((e, None) for e in self.removed)]

    def to_dict(self, multi_label: bool = False, dry_run: bool = False) -> dict[str, Any]:
        def shown(pairs: Iterable[Pair]) -> list[dict[str, Any]]:
            return [
                {
                    "before": old and old.to_dict(multi_label),
                    "after": new and new.to_dict(multi_label),
                }
                for old, new in pairs
            ]

        return {
            "revision": self.revision,
            "dry_run": dry_run,
            "added": len(self.added),
            "replaced": len(self.changed),
            "removed": len(self.removed),
            "refitted": self.refitted,
            "refit_due": self.refit_due,
            "difference": shown(self.difference),
            "reverted": shown(self.reverted),
            "conflicts": [{"text": text, "labels": ls} for text, ls in self.conflicts.items()],
            "flips": None if self.flips is None else list(map(asdict, self.flips)),
            "still_held_by": self.still_held_by,
            "new_labels": list(map(asdict, self.new_labels)),
        }


@dataclass(frozen=True)
class _Planned:
    entry: Entry
    """As it was found, but past the ids that the change generates."""
    change: Change
    result: Edit

    @property
    def new_texts(self) -> list[str]:
        return [example.text for example in self.change.after]


def _applied(change: Change, examples: Iterable[Example]) -> list[Example]:
    gone = {example.id for example in change.before}
    return [example for example in examples if example.id not in gone] + [*change.after]


def check_revision(entry: Entry, only_at: int | None) -> None:
    if only_at not in (None, entry.revision):
        raise OutdatedError(f"another edit has made revision {entry.revision}; look again first")


def _plan(plan: Plan, table: ExampleTable, only_at: int | None) -> _Planned:
    entry = table.entry
    check_revision(entry, only_at)
    change = plan(table)
    check_label_counts(change.after, entry.settings.multi_label)
    after, entry = with_ids(change.after, entry)
    change = replace(change, after=after)
    if not after and not table.has_more_than(len(change.before)):
        raise InputError("that would leave no examples; use `drop` to delete the collection")
    same, skipping = text_identity(entry), table.on_damage("skip")
    texts = {same(example.text): example.text for example in after}.values()
    copies = (copy for text in texts for copy in skipping.copies(text) if change.scope.passes(copy))
    result = replace(
        Edit.between(entry.revision, change.before, after),
        conflicts=build.conflicts(_applied(change, copies), entry),
        reverted=change.reverted,
    )
    return _Planned(entry, change, result)


def _check_label_limit(handle: Handle, snapshot: Snapshot, planned: _Planned) -> None:
    labels = {label for example in planned.change.after for label in example.labels}
    if len(labels.union(snapshot.points.labels)) <= limits.LABELS:
        return
    left = Counter[tuple[str, ...]]()  # the edit may also empty some labels
    with handle.as_of(planned.entry) as table:
        left.update(dict(table.label_sets()))
    left.subtract(example.labels for example in planned.change.before)
    check_label_limit(labels.union(*+left))


def _noting_new_labels(planned: _Planned, known: Iterable[str]) -> _Planned:
    found = new_labels(planned.change, set(known), planned.entry.labels_closed)
    return replace(planned, result=replace(planned.result, new_labels=found))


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
        raise InputError(
            f"{parameter('against')} shows what an edit would do; add {parameter('dry_run', True)}"
        )
    storage = handle.storage
    while True:
        snapshot = handle.snapshot()
        with handle.reading() as (entry, table):
            if entry == snapshot.entry or not dry_run:
                planned = _plan(plan, table, only_at)
                break
    _check_label_limit(handle, snapshot, planned)
    planned = _noting_new_labels(planned, snapshot.points.labels)
    # The slow part comes before the lock, so that other writers do not wait for it.
    embeddings = embedding_cache.embed(
        storage,
        handle.encoder(entry),
        planned.new_texts,
        given=given,
        resumable=not dry_run,
        progress=progress,
    )
    if dry_run:
        for message in planned.change.warnings:
            warn(message)
        return _preview(handle, snapshot, planned, embeddings, against, refit)

    with storage.writing() as transaction:
        now = handle.entry(transaction)
        if now != entry or now.labels_closed != entry.labels_closed:
            table, known = transaction.table(now), snapshot.points.labels
            if now.labels_closed:  # worth a scan, since the other edit may have removed a label
                known = tuple(label for labels, _ in table.label_sets() for label in labels)
            planned = _noting_new_labels(_plan(plan, table, only_at), known)
            given = embeddings if now.encoder == entry.encoder else None
            embeddings = embedding_cache.embed(
                storage, handle.encoder(now), planned.new_texts, given=given
            )
        entry = _write(transaction, planned, embeddings)
    result, erasure = replace(planned.result, revision=entry.revision), planned.change.erasure
    for message in planned.change.warnings:
        warn(message)
    build.warn_of_conflicts(result.conflicts)
    try:
        if erasure:
            holders = purge.erase(handle, entry, erasure, progress)
            return replace(result, refitted=True, still_held_by=holders)
        due = handle.snapshot().changes_until_refit == 0
        refitted = refit and refit_if_due(handle, progress)
        return replace(result, refitted=refitted, refit_due=due and not refit)
    except (IlkError, KeyboardInterrupt) as error:
        # Whoever took this for a failed edit would make it a second time.
        stored = f"the edit is stored and counts, as revision {result.revision}"
        cause = str(error) or "it was interrupted"
        unfinished = (
            "erasing did not finish, so purge again" if erasure else "the refit did not finish"
        )
        message = f"{stored}, but {unfinished}: {cause}"
        if erasure and isinstance(error, IlkError):
            raise StoreError(message) from error
        warn(message)
        if isinstance(error, KeyboardInterrupt):
            raise
        return result


def _write(transaction: Transaction, planned: _Planned, embeddings: Embeddings) -> Entry:
    change, entry = planned.change, planned.entry
    if not (change.before or change.after or change.erasure):
        return entry
    transaction.save_vectors(entry.encoder.fingerprint, embeddings)
    return transaction.add_revision(
        entry, change.action, change.before, change.after, change.note, change.undoes
    )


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
    if touched := [example.text for example in (*planned.change.before, *planned.change.after)]:
        by_key = dict(zip(text_keys(touched).tolist(), touched, strict=True))
        with handle.as_of(entry) as table:
            stored = [copy for key in by_key for copy in table.on_damage("skip").with_key(key)]
        copies = _applied(planned.change, stored)
        needed = [example.text for example in copies]
        embeddings = embedding_cache.embed(handle.storage, encoder, needed, given=embeddings)
        edits = Edits.of(by_key, copies, embeddings, before.model, encoder)
        after = before.edited(entry, edits, len(touched))
    refits = bool(planned.change.erasure) or (refit and after.changes_until_refit == 0)
    result = replace(planned.result, refitted=refits)
    if against is None:
        return result
    texts = list(dict.fromkeys(as_texts(against, "against")))
    if refits:
        with handle.as_of(entry) as table:
            examples, sample = _applied(planned.change, table.all()), table.sample()
            traffic, mistakes = table.traffic(), table.learned_mistakes()
        if planned.change.action == "feedback":
            mistakes |= {*text_keys(planned.new_texts).tolist()}
        needed = [example.text for example in examples] + sample.texts + traffic
        embeddings = embedding_cache.embed(handle.storage, encoder, needed, given=embeddings)
        model = fit_model(
            examples, sample, embeddings, encoder, entry.settings, no_progress, traffic, mistakes
        )
        after = Snapshot(entry, encoder, model)
    old, new = (Query(handle, snapshot).classify(texts, Method()) for snapshot in (before, after))
    flips = [
        Flip(was.text, was.label, now.label)
        for was, now in zip(old, new, strict=True)
        if _unordered(was.label) != _unordered(now.label)
    ]
    return replace(result, flips=flips)


def _unordered(label: Label) -> Label:
    return sorted(label) if isinstance(label, list) else label
