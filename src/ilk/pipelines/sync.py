"""The change that makes a collection equal to a file of examples."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from ilk.errors import InputError, NeedsForceError, plural, quote
from ilk.pipelines.changes import Change, Pair, between, standing
from ilk.records import Example
from ilk.runtime.filters import differing_keys, metadata_values
from ilk.storage import ExampleTable
from ilk.storage.base import text_identity
from ilk.validation import DESCRIPTION


def sync(table: ExampleTable, wanted: Sequence[Example], force: bool) -> Change:
    """A metadata key that no row has is a column that the file lacks: examples keep theirs."""
    columns = {key for example in wanted for key in example.metadata}
    stored = table.on_damage("keep").all()
    matched, unmatched = _match(stored, wanted, columns, text_identity(table.entry))

    def updated(old: Example, new: Example) -> Example:
        kept = {key: value for key, value in old.metadata.items() if key not in columns}
        return replace(new, id=old.id, metadata={**kept, **new.metadata})

    # A label's description did not come from a file of examples, so it lasts as long as its label.
    labels = {label for example in wanted for label in example.labels}
    gone = [e for e in unmatched if not (e.metadata.get(DESCRIPTION) and labels >= {*e.labels})]
    if 2 * len(gone) > len(stored) and not force:
        raise NeedsForceError(f"this sync removes {len(gone):,} of the {len(stored):,} examples")
    for old, new in matched:
        if old and not new.id:
            _check_no_metadata_moves(old, new, columns)
    pairs: list[Pair] = [(old, updated(old, new) if old else new) for old, new in matched]
    pairs += [(old, None) for old in gone]
    _check_copies_are_told_apart(stored, pairs, columns, with_id={e.id for e in wanted})
    change = between("sync", pairs)
    if not (reverted := _reverted(table, pairs)):
        return change
    first = reverted[0][0] or reverted[0][1]
    warning = (
        f"the file lacks {plural(len(reverted), 'correction')} made since the last build or sync, "
        f"such as that of {quote(first and first.text)}; after the sync, `undo` brings them back"
    )
    return replace(change, reverted=reverted, warnings=[warning])


def _check_copies_are_told_apart(
    stored: Sequence[Example], pairs: Sequence[Pair], columns: set[str], with_id: set[str | None]
) -> None:
    """Refuse to guess which copy a row means, where they differ only in what the file lacks."""
    becomes = {old.id: new and new.labels for old, new in pairs if old}
    alike: dict[Hashable, list[Example]] = defaultdict(list)
    for old in stored:
        if old.id in becomes and old.id not in with_id:
            alike[old.text, old.labels, _metadata_in(old, columns)].append(old)
    for first, *others in alike.values():
        for other in others:
            if becomes[other.id] != becomes[first.id] and differing_keys([first, other]):
                raise InputError(
                    f"the copies of {quote(first.text)} differ only in metadata that the file "
                    "lacks, so it is unclear which one it changes; add that column, or the ids"
                )


def _check_no_metadata_moves(old: Example, new: Example, columns: set[str]) -> None:
    """Refuse to guess whether a row is the stored example, or another tenant's equal text.

    In the first case the metadata that the file lacks must stay, and in the second it must not.
    """
    had, has = dict(metadata_values(old)), dict(metadata_values(new))
    changed = [key for key in had.keys() & has.keys() if has[key] - had[key]]
    if changed and (lacking := had.keys() - columns):
        raise InputError(
            f"the file gives {quote(new.text)} another {quote(min(changed))} and lacks its "
            f"{quote(min(lacking))}, so it is unclear whether that still applies; "
            "add that column, or the ids"
        )


def _metadata_in(example: Example, columns: set[str]) -> Hashable:
    return frozenset(item for item in metadata_values(example) if item[0] in columns)


def _match(
    stored: Sequence[Example],
    wanted: Sequence[Example],
    columns: set[str],
    same: Callable[[str], str],
) -> tuple[list[tuple[Example | None, Example]], list[Example]]:
    """Each row with its example, and the examples that no row has.

    Rows with an id match on it; the others on their text, the most alike copy first.
    """

    likenesses: tuple[Callable[[Example], Hashable], ...] = (
        lambda example: (example.text, example.labels, _metadata_in(example, columns)),
        lambda example: (example.text, _metadata_in(example, columns)),
        lambda example: (example.text, example.labels),
        lambda example: example.text,
        lambda example: same(example.text),
    )
    left = {example.id: example for example in stored}
    matched = [(left.pop(new.id, None), new) for new in wanted if new.id]
    waiting = [new for new in wanted if not new.id]
    for likeness in likenesses:
        candidates = defaultdict(list)
        for old in reversed(left.values()) if waiting else ():
            candidates[likeness(old)].append(old)
        unmatched = []
        for new in waiting:
            if alike := candidates.get(likeness(new)):
                matched.append((left.pop(alike.pop().id), new))
            else:
                unmatched.append(new)
        waiting = unmatched
    return [*matched, *((None, new) for new in waiting)], list(left.values())


def _reverted(table: ExampleTable, pairs: Iterable[Pair]) -> list[Pair]:
    """The pairs that undo an edit of a text or a label made since the last build or sync."""
    synced = next(e.revision for e in standing(table.log()) if e.action in ("build", "sync"))
    table, same = table.on_damage("keep"), text_identity(table.entry)
    then = {v.example.id: v.example for v in table.died_after(synced) if v.born <= synced}
    newer = {version.example.id for version in table.born_after(synced)}
    removed = {same(old.text) for id_, old in then.items() if not table.with_id(id_ or "")}

    def content(example: Example | None) -> Hashable:
        return example and (same(example.text), example.labels)

    def reverts(old: Example | None, new: Example | None) -> bool:
        if old is None:
            return new is not None and same(new.text) in removed
        return old.id in newer and content(old) not in (content(new), content(then.get(old.id)))

    return [pair for pair in pairs if reverts(*pair)]
