"""What each kind of edit would do to a collection's examples. Nothing here writes."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from ilk.errors import (
    InputError,
    NotFoundError,
    OutdatedError,
    no_such_label,
    parameter,
    plural,
    quote,
)
from ilk.records import Example, Revision
from ilk.runtime.filters import NO_FILTER, Filter, values_of
from ilk.storage import ExampleTable
from ilk.storage.base import text_identity
from ilk.validation import DESCRIPTION

Pair = tuple[Example | None, Example | None]
"""An example before and after an edit. None where it does not exist."""


@dataclass(frozen=True)
class Erasure:
    """What a purge deletes for good."""

    rows: set[int]
    keys: set[int]
    """Of the rows' texts."""
    texts: set[str]
    from_sample: bool


@dataclass(frozen=True)
class Change:
    """The `before` examples give way to the `after` ones. An id in both is a changed example."""

    action: str
    before: Sequence[Example]
    after: Sequence[Example]
    note: str = ""
    undoes: int | None = None
    erasure: Erasure | None = None
    scope: Filter = NO_FILTER
    """The examples that the edit may see, and so may report conflicts with."""
    reverted: Sequence[Pair] = ()
    warnings: Sequence[str] = ()


def between(action: str, pairs: Iterable[Pair], note: str = "") -> Change:
    pairs = [(old, new) for old, new in pairs if old != new]
    return Change(action, [old for old, _ in pairs if old], [new for _, new in pairs if new], note)


def add(table: ExampleTable, examples: Sequence[Example]) -> Change:
    lenient = table.on_damage("keep")
    pairs: list[Pair] = [(lenient.with_id(new.id) if new.id else None, new) for new in examples]
    return _sparing_generated_ids("add", lenient, pairs)


def _sparing_generated_ids(action: str, table: ExampleTable, pairs: Sequence[Pair]) -> Change:
    """An example whose id may be a generated one is kept, under a new id, if a row takes that id.

    Only formats 1 and 2 generated ids that a file can repeat, and they did not record which.
    """
    until, same = table.entry.numbered_until, text_identity(table.entry)
    log = table.log() if until else []
    built = min((line.revision for line in log), default=0)
    updates = {line.revision for line in log if line.action == "update"}

    def is_taken(old: Example, new: Example) -> bool:
        if not until or not old.id or not old.id.isdecimal() or same(old.text) == same(new.text):
            return False
        versions = table.versions(old.id)
        numbered = [version for version in versions if version.born <= until]
        if not numbered or (numbered[0].born <= built and not old.metadata.get(DESCRIPTION)):
            return False
        # Once a row has put its own text under the id, the id is that row's.
        own = [numbered[-1], *(version for version in versions if version.born in updates)]
        return any(version.example.text == old.text for version in own)

    spared = [old for old, new in pairs if old and new and is_taken(old, new)]
    change = between(action, [*pairs, *((None, replace(old, id=None)) for old in spared)])
    if not spared:
        return change
    warning = (
        f"kept {plural(len(spared), 'example')} under a new id, such as {quote(spared[0].text)}: "
        f"its id {quote(spared[0].id)} looks generated, and a row with another text has taken it"
    )
    return replace(change, warnings=[warning])


def update(
    table: ExampleTable, identity: str, text: str | None, labels: tuple[str, ...] | None
) -> Change:
    (old,) = Selection([identity]).named(table)
    new = replace(old, text=text or old.text, labels=old.labels if labels is None else labels)
    return between("update", [(old, new)])


def correct(table: ExampleTable, examples: Sequence[Example], where: Filter | None) -> Change:
    """Every copy of a text that passes `where` takes its new labels; a text with none is added.

    An example with an id also goes under that id, and one with metadata adds it to its copies.
    """
    scope, same = where or NO_FILTER, text_identity(table.entry)
    stored: dict[str | None, Pair] = {}
    added: dict[Hashable, Example] = {}
    by_id: dict[str | None, Pair] = {}
    for new in examples:
        if (named := table.with_id(new.id) if new.id else None) and not scope.passes(named):
            raise InputError(
                f"example {quote(new.id)} does not match {parameter('where')}; give another id"
            )
        copies = list(filter(scope.passes, table.copies(new.text)))
        if where is None:
            _check_one_owner(new, [*copies, *filter(None, [named])])
        for old in copies:
            metadata = {**old.metadata, **new.metadata}
            corrected = replace(old, labels=new.labels, metadata=metadata)
            _check_passes(corrected, scope)
            _check_not_shared(old, corrected, scope)
            stored[old.id] = old, corrected
        if (new.id and any(old.id == new.id for old in copies)) or (copies and not new.id):
            continue
        inherited = named.metadata if named else scope.metadata()
        new = replace(new, metadata={**inherited, **new.metadata})
        _check_passes(new, scope)
        if named:
            by_id[named.id] = named, new
        else:
            added[new.id or (same(new.text), repr(sorted(new.metadata.items())))] = new
    pairs = [*(stored | by_id).values(), *((None, new) for new in added.values())]
    return replace(_sparing_generated_ids("correct", table, pairs), scope=scope)


def _check_passes(new: Example, scope: Filter) -> None:
    for key, values in scope.where:
        if key != "label" and not values & values_of(new, key):
            raise InputError(
                f"the {quote(key)} of {quote(new.text)} would not match; "
                f"give {parameter('where')} one value for it, or metadata that matches"
            )


def _check_not_shared(old: Example, new: Example, scope: Filter) -> None:
    """Refuse to change an example that another tenant sees too, through a list of values."""
    for key, values in scope.where:
        if key != "label" and old != new and (others := values_of(old, key) - values):
            raise InputError(
                f"example {quote(old.id)} is shared with the {key} {quote(min(others))}; "
                f"name all its values in {parameter('where')}, or give each its own copy"
            )


def _check_one_owner(new: Example, copies: Sequence[Example]) -> None:
    """Refuse to give one label to copies whose metadata differ: they may be several tenants'."""
    if not copies:
        return
    keys = {key for example in copies for key in example.metadata}
    values = {key: {repr(example.metadata.get(key)) for example in copies} for key in keys}
    differing = [key for key in keys if len(values[key]) > 1]
    if all(old.labels == new.labels for old in copies) and not new.metadata:
        return
    differing += [k for k in keys & {*new.metadata} if values_of(new, k) != values_of(copies[0], k)]
    if differing:
        key = min(differing, key=lambda key: (len(values[key]), key))
        names = ", ".join(map(quote, sorted(set(differing))[:5]))
        raise InputError(
            f"the copies of {quote(new.text)} differ in their metadata ({names}); choose some with "
            f"{parameter('where', {key: 'VALUE'})}, or all with {parameter('where', {})}"
        )


@dataclass(frozen=True)
class Selection:
    """Examples by id, by text (every copy), or by label, among those that pass `where`."""

    ids: Sequence[str] = ()
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    where: Filter | None = None

    def __post_init__(self) -> None:
        if not (self.ids or self.texts or self.labels):
            raise InputError("no examples are named; give ids, texts or labels")

    @property
    def scope(self) -> Filter:
        return self.where or NO_FILTER

    def passing(self, examples: Iterable[Example | None]) -> list[Example]:
        return [example for example in examples if example and self.scope.passes(example)]

    def named(self, table: ExampleTable) -> list[Example]:
        """Those named by id or text."""
        by_id = [self.passing([table.with_id(identity)]) for identity in self.ids]
        by_text = [self.passing(table.copies(text)) for text in self.texts]
        self.check(by_id, by_text)
        return [example for found in (*by_id, *by_text) for example in found]

    def labelled(self, examples: Callable[[], Iterable[Example]]) -> list[Example]:
        wanted = set(self.labels)
        found = [e for e in self.passing(examples()) if wanted & {*e.labels}] if wanted else []
        if missing := wanted.difference(*(example.labels for example in found)):
            raise no_such_label(missing)
        return found

    def check(self, by_id: Sequence[object], by_text: Sequence[object]) -> None:
        """Refuse an id or a text for which nothing was found."""
        none = f"no example that matches {parameter('where')}" if self.scope.where else "no example"
        for identity, found in zip(self.ids, by_id, strict=True):
            if not found:
                raise NotFoundError(f"{none} has the id {quote(identity)}; `export` lists them")
        for text, found in zip(self.texts, by_text, strict=True):
            if not found:
                raise NotFoundError(
                    f"{none} has the text {quote(text)}; "
                    "`search` finds similar ones, and `correct` stores it"
                )

    def swap(self, example: Example, new: Iterable[str]) -> Example:
        """The example with `new` labels in place of the selected ones."""
        return replace(example, labels=tuple(sorted({*example.labels} - {*self.labels} | {*new})))


def _removal(selection: Selection, labelled: Iterable[Example], named: Iterable[Example]) -> Change:
    """An example that has other labels too only loses the selected ones."""
    rests = ((example, selection.swap(example, ())) for example in labelled)
    pairs = {old.id: (old, rest if rest.labels else None) for old, rest in rests}
    pairs |= {example.id: (example, None) for example in named}
    note = f"label {', '.join(selection.labels)}" if selection.labels else ""
    return replace(between("remove", pairs.values(), note), scope=selection.scope)


def remove(table: ExampleTable, selection: Selection) -> Change:
    named = selection.named(table.on_damage("keep"))
    change = _removal(selection, selection.labelled(table.all), named)
    return replace(change, warnings=_removes_others_copies(table.on_damage("keep"), selection))


def _removes_others_copies(table: ExampleTable, selection: Selection) -> list[str]:
    for text in selection.texts if selection.where is None else ():
        copies = table.copies(text)
        if any(copy.metadata != copies[0].metadata for copy in copies):
            return [
                f"the copies of {quote(text)} differ in their metadata, and all are removed; "
                f"{parameter('where')} chooses among them"
            ]
    return []


def purge(table: ExampleTable, selection: Selection) -> Change:
    """It reaches into the history, but removes only examples that match as they are now."""
    table, same = table.on_damage("keep"), text_identity(table.entry)
    tables, passing = [table, *table.replaced()], selection.passing
    from_sample = not selection.scope.where
    sampled = {same(text) for each in tables if from_sample for text in each.sample().texts}
    selection.check(
        [passing(v.example for t in tables for v in t.versions(id_)) for id_ in selection.ids],
        [
            same(text) in sampled
            or passing(v.example for t in tables for v in t.versions_of_text(text))
            for text in selection.texts
        ],
    )
    history = (version.example for each in tables for version in each.history())
    ever = {example.id or "" for example in selection.labelled(lambda: history)}
    live = {identity: table.with_id(identity) for identity in (*ever, *selection.ids)}
    labelled = [e for e in passing(map(live.get, ever)) if {*selection.labels} & {*e.labels}]
    copies = [copy for text in selection.texts for copy in table.copies(text)]
    change = _removal(selection, labelled, passing([*map(live.get, selection.ids), *copies]))

    ids = {example.id or "" for example in change.before} - {example.id for example in change.after}
    ids |= {identity for identity, example in live.items() if example is None}
    once = passing(v.example for text in selection.texts for v in table.versions_of_text(text))
    ids |= {example.id for example in once if example.id and not table.with_id(example.id)}
    versions = [version for identity in ids for version in table.versions(identity)]
    texts = {*selection.texts, *(version.example.text for version in versions)}
    for earlier in tables[1:]:  # it is deleted whole, but its texts may live on under other ids
        texts |= {v.example.text for id_ in {*ever, *selection.ids} for v in earlier.versions(id_)}
    past = (v for text in texts for v in table.versions_of_text(text) if v.died is not None)
    versions += [version for version in past if selection.scope.passes(version.example)]
    erasure = Erasure({v.row for v in versions}, {v.key for v in versions}, texts, from_sample)
    warnings = _removes_others_copies(table, selection)
    if replaced := len(tables) - 1:
        warnings.append(f"a purge also deletes the {plural(replaced, 'replaced collection')}")
    return replace(change, action="purge", note="", erasure=erasure, warnings=warnings)


def relabel(table: ExampleTable, selection: Selection, new: tuple[str, ...]) -> Change:
    for text in selection.texts if selection.where is None else ():
        _check_one_owner(Example(text, new), table.copies(text))
    pairs = {old.id: (old, selection.swap(old, new)) for old in selection.labelled(table.all)}
    pairs |= {old.id: (old, replace(old, labels=new)) for old in selection.named(table)}
    note = f"{', '.join(selection.labels)} to {', '.join(new) or 'no label'}"
    for old, changed in pairs.values():
        _check_not_shared(old, changed, selection.scope)
    return replace(between("relabel", pairs.values(), note.strip()), scope=selection.scope)


def standing(log: Sequence[Revision]) -> list[Revision]:
    """The lines that are no undo, and have not been undone. Like the log, newest first."""
    undone = {line.undoes for line in log}
    return [line for line in log if line.undoes is None and line.revision not in undone]


def last_standing(table: ExampleTable) -> Revision:
    """What an undo would reverse. A tuning whose encoder has been replaced is passed over."""
    tunings = table.entry.tunings
    last = next(e for e in standing(table.log()) if e.action != "tune" or e.revision in tunings)
    if last.action == "purge" or (last.action == "build" and not table.replaced()):
        raise InputError(
            f"nothing to undo: no edit stands since the {last.action} of revision "
            f"{last.revision}, and that {last.action} is final"
        )
    return last


def undo_note(undone: Revision) -> str:
    return f"{undone.action} of revision {undone.revision}"


def undo(table: ExampleTable) -> Change:
    """Reverse the latest edit that still stands."""
    last = last_standing(table)
    if last.action in ("build", "tune"):
        raise OutdatedError(
            f"another edit has made revision {table.entry.revision}; look again first"
        )
    then, since = table.at_revision(last.revision), last.revision - 1
    made = [version.example for version in then.on_damage("keep").born_after(since)]
    replaced = [version.example for version in then.died_after(since)]
    return Change("undo", made, replaced, undo_note(last), last.revision)
