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
from ilk.runtime.filters import NO_FILTER, Filter, differing_keys, metadata_values, values_of
from ilk.storage import ExampleTable
from ilk.storage.base import ExampleVersion, identity_key, text_identity
from ilk.validation import DESCRIPTION

NOT_EDITS = ("build", "tune", "learn", "forget")
"""The revisions that are more, or less, than a change to some examples."""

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
    renames: Sequence[str] = ()
    """Labels that all their examples give up for one other."""


def between(action: str, pairs: Iterable[Pair], note: str = "") -> Change:
    pairs = [(old, new) for old, new in pairs if old != new]
    return Change(action, [old for old, _ in pairs if old], [new for _, new in pairs if new], note)


def add(table: ExampleTable, examples: Sequence[Example]) -> Change:
    lenient = table.on_damage("keep")
    pairs: list[Pair] = [(lenient.with_id(new.id) if new.id else None, new) for new in examples]
    return _sparing_generated_ids("add", lenient, pairs)


def _sparing_generated_ids(action: str, table: ExampleTable, pairs: Sequence[Pair]) -> Change:
    """Keep an example under a new id if a row with another text would replace it by accident.

    Stores of formats 1 and 2 generated ids that are plain numbers, which a file's ids can equal,
    and did not record which ids were generated. So a numeric id counts as generated if it dates
    from those formats, and its example is a description or was added after the build.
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
            stored[old.id] = old, corrected
        if (new.id and any(old.id == new.id for old in copies)) or (copies and not new.id):
            continue
        inherited = named.metadata if named else scope.metadata()
        new = replace(new, metadata={**inherited, **new.metadata})
        _check_passes(new, scope)
        if named:
            by_id[named.id] = named, new
        else:
            added[new.id or (same(new.text), metadata_values(new))] = new
    pairs = [*(stored | by_id).values(), *((None, new) for new in added.values())]
    _check_not_shared(pairs, scope)
    return replace(_sparing_generated_ids("correct", table, pairs), scope=scope)


def _check_passes(new: Example, scope: Filter) -> None:
    for key, values in scope.where:
        if key != "label" and not values & values_of(new, key):
            raise InputError(
                f"the {quote(key)} of {quote(new.text)} would not match; "
                f"give {parameter('where')} one value for it, or metadata that matches"
            )


def _check_not_shared(pairs: Iterable[Pair], scope: Filter) -> None:
    """Refuse to change or remove an example that another tenant sees too, through a list."""
    for old in (old for old, new in pairs if old and old != new):
        for key, values in scope.where:
            if key != "label" and (others := values_of(old, key) - values):
                raise InputError(
                    f"example {quote(old.id)} is shared with the {key} {quote(min(others))}; "
                    f"name all its values in {parameter('where')}, or give each its own copy"
                )


def _check_one_owner(new: Example, copies: Sequence[Example]) -> None:
    """Refuse to give one label to copies whose metadata differ: they may be several tenants'."""
    if all(old.labels == new.labels for old in copies) and not new.metadata:
        return
    keys = {key for example in copies for key in example.metadata}
    corrected = [replace(old, metadata={**old.metadata, **new.metadata}) for old in copies]
    if differing := keys & differing_keys([*copies, *corrected]):
        key = min(differing, key=lambda key: (len({values_of(old, key) for old in copies}), key))
        names = ", ".join(map(quote, sorted(differing)[:5]))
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


def _removal(
    selection: Selection, labelled: Iterable[Example], named: Iterable[Example]
) -> list[Pair]:
    """An example that has other labels too only loses the selected ones."""
    rests = ((example, selection.swap(example, ())) for example in labelled)
    pairs = {old.id: (old, rest if rest.labels else None) for old, rest in rests}
    pairs |= {example.id: (example, None) for example in named}
    return list(pairs.values())


def _within(scope: Filter, action: str, pairs: Sequence[Pair], note: str = "") -> Change:
    _check_not_shared(pairs, scope)
    return replace(between(action, pairs, note), scope=scope)


def remove(table: ExampleTable, selection: Selection) -> Change:
    named = selection.named(table.on_damage("keep"))
    pairs = _removal(selection, selection.labelled(table.all), named)
    note = f"label {', '.join(selection.labels)}" if selection.labels else ""
    change = _within(selection.scope, "remove", pairs, note)
    return replace(change, warnings=_removes_others_copies(table.on_damage("keep"), selection))


def _removes_others_copies(table: ExampleTable, selection: Selection) -> list[str]:
    for text in selection.texts if selection.where is None else ():
        if differing_keys(table.copies(text)):
            return [
                f"the copies of {quote(text)} differ in their metadata, and all are removed; "
                f"{parameter('where')} chooses among them"
            ]
    return []


def traffic_texts(table: ExampleTable) -> list[str]:
    """Those of every stored sample."""
    return [text for sample in table.traffic_samples().values() for text in sample]


def purge(table: ExampleTable, selection: Selection) -> Change:
    """It reaches into the history, but removes only examples that match as they are now."""
    table, same = table.on_damage("keep"), text_identity(table.entry)
    replaced, passing = table.replaced(), selection.passing
    tables, from_sample = [table, *replaced], not selection.scope.where
    sampled = {same(text) for each in tables if from_sample for text in each.sample().texts}
    sampled |= {same(text) for each in tables for text in traffic_texts(each)}
    checked = {check.key for each in tables for check in each.checks()}
    selection.check(
        [passing(v.example for t in tables for v in t.versions(id_)) for id_ in selection.ids],
        [
            same(text) in sampled
            or identity_key(table.entry)(text) in checked
            or passing(v.example for t in tables for v in t.versions_of_text(text))
            for text in selection.texts
        ],
    )
    selection.labelled(lambda: (v.example for t in tables for v in t.history()))  # or it raises

    pairs, versions = _purged_from(table, selection)
    change = _within(selection.scope, "purge", pairs)
    texts = {*selection.texts, *(version.example.text for version in versions)}
    for earlier in replaced:  # it is deleted whole, but its texts may live on under other ids
        _, theirs = _purged_from(earlier, selection)
        texts |= {example.text for example in passing(version.example for version in theirs)}
    past = (v for text in texts for v in table.versions_of_text(text) if v.died is not None)
    versions += [version for version in past if selection.scope.passes(version.example)]
    erasure = Erasure({v.row for v in versions}, {v.key for v in versions}, texts, from_sample)
    warnings = _removes_others_copies(table, selection)
    if replaced:
        warnings.append(f"a purge also deletes the {plural(len(replaced), 'replaced collection')}")
    return replace(change, erasure=erasure, warnings=warnings)


def _purged_from(
    table: ExampleTable, selection: Selection
) -> tuple[list[Pair], list[ExampleVersion]]:
    """The removal from one build, and every version of the selected examples that are then gone.

    Each build is searched by itself, since another can use the same id for another example.
    """
    wanted = set(selection.labels)
    named = [version for identity in selection.ids for version in table.versions(identity)]
    named += [version for text in selection.texts for version in table.versions_of_text(text)]
    labelled = [v for v in table.history() if wanted & {*v.example.labels}] if wanted else []
    pairs = _removal(
        selection,
        selection.passing(version.example for version in labelled if version.died is None),
        selection.passing(version.example for version in named if version.died is None),
    )
    ever = {e.id or "" for e in selection.passing(v.example for v in (*named, *labelled))}
    gone = {old.id or "" for old, new in pairs if old and not new}
    gone |= {identity for identity in ever if not table.with_id(identity)}
    return pairs, [version for identity in gone for version in table.versions(identity)]


def relabel(table: ExampleTable, selection: Selection, new: tuple[str, ...]) -> Change:
    for text in selection.texts if selection.where is None else ():
        _check_one_owner(Example(text, new), table.copies(text))
    pairs = {old.id: (old, selection.swap(old, new)) for old in selection.labelled(table.all)}
    pairs |= {old.id: (old, replace(old, labels=new)) for old in selection.named(table)}
    note = f"{', '.join(selection.labels)} to {', '.join(new) or 'no label'}"
    change = _within(selection.scope, "relabel", list(pairs.values()), note.strip())
    is_whole = len(new) == 1 and not selection.scope.where
    return replace(change, renames=selection.labels) if is_whole else change


def standing(log: Sequence[Revision]) -> list[Revision]:
    """The revisions that still count, newest first: the log without undos and what they undid."""
    undone = {line.undoes for line in log}
    return [line for line in log if line.undoes is None and line.revision not in undone]


def last_standing(table: ExampleTable) -> Revision:
    """What an undo would reverse. It passes over a step whose earlier state is no longer kept."""

    def can_be_undone(line: Revision) -> bool:
        if line.action == "tune":
            return line.revision in table.entry.tunings
        return line.action not in ("learn", "forget") or line.revision in table.traffic_samples()

    last = next(filter(can_be_undone, standing(table.log())))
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
    if last.action in NOT_EDITS:
        raise OutdatedError(
            f"another edit has made revision {table.entry.revision}; look again first"
        )
    then, since = table.at_revision(last.revision), last.revision - 1
    made = [version.example for version in then.on_damage("keep").born_after(since)]
    replaced = [version.example for version in then.died_after(since)]
    return Change("undo", made, replaced, undo_note(last), last.revision)
