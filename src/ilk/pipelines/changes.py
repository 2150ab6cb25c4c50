"""What each kind of edit would do to a collection's examples. Nothing here writes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from ilk.errors import InputError, NeedsForceError, NotFoundError, no_such_label, quote
from ilk.index.examples import ExampleTable
from ilk.index.keys import text_key
from ilk.pipelines.handle import copies_of
from ilk.pipelines.inputs import DESCRIPTION
from ilk.records import Example, Revision


@dataclass(frozen=True)
class Erasure:
    """Every version of these ids, and every past or sampled copy of these texts."""

    ids: set[str]
    texts: set[str]


@dataclass(frozen=True)
class Change:
    """The `before` examples give way to the `after` ones. An id in both is a changed example."""

    action: str
    before: Sequence[Example]
    after: Sequence[Example]
    note: str = ""
    undoes: int | None = None
    erasure: Erasure | None = None


def _between(
    action: str, pairs: Iterable[tuple[Example | None, Example | None]], note: str = ""
) -> Change:
    pairs = [(old, new) for old, new in pairs if old != new]
    return Change(action, [old for old, _ in pairs if old], [new for _, new in pairs if new], note)


def add(table: ExampleTable, examples: Sequence[Example]) -> Change:
    return _between("add", ((table.with_id(new.id) if new.id else None, new) for new in examples))


def correct(table: ExampleTable, examples: Sequence[Example]) -> Change:
    """Every copy of a text takes its new labels; a text with no copy is added."""
    pairs: list[tuple[Example | None, Example | None]] = []
    for new in {example.text: example for example in examples}.values():
        copies = copies_of(table, [new.text])
        pairs += [(old, replace(old, labels=new.labels)) for old in copies] or [(None, new)]
    return _between("correct", pairs)


@dataclass(frozen=True)
class Selection:
    """Examples by id, by text (every copy), or by label."""

    ids: Sequence[str] = ()
    texts: Sequence[str] = ()
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not (self.ids or self.texts or self.labels):
            raise InputError("no examples are named; give ids, texts or labels")

    def named(self, table: ExampleTable) -> list[Example]:
        """Those named by id or text."""
        found = [table.with_id(identity) for identity in self.ids]
        self.check(found, [copies_of(table, [text]) for text in self.texts])
        return [*filter(None, found), *copies_of(table, self.texts)]

    def labelled(self, examples: Callable[[], list[Example]]) -> list[Example]:
        wanted = set(self.labels)
        found = [e for e in examples() if wanted.intersection(e.labels)] if wanted else []
        if missing := wanted.difference(*(example.labels for example in found)):
            raise no_such_label(missing)
        return found

    def check(self, by_id: Sequence[object], by_text: Sequence[object]) -> None:
        """Refuse an id or a text for which nothing was found."""
        for identity, found in zip(self.ids, by_id, strict=True):
            if not found:
                raise NotFoundError(f"no example has the id {quote(identity)}; `export` lists them")
        for text, found in zip(self.texts, by_text, strict=True):
            if not found:
                raise NotFoundError(
                    f"no example has exactly the text {quote(text)}; "
                    "`search` finds similar ones, and `add` stores it"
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
    return _between("remove", pairs.values(), note)


def remove(table: ExampleTable, selection: Selection) -> Change:
    return _removal(selection, selection.labelled(table.all), selection.named(table))


def purge(table: ExampleTable, selection: Selection) -> Change:
    """It reaches into the history, but removes only examples that match as they are now."""
    selection.check(
        [table.versions(identity) for identity in selection.ids],
        [table.has_held(text_key(text)) for text in selection.texts],
    )
    ever = {example.id or "" for example in selection.labelled(table.history)}
    live = {identity: table.with_id(identity) for identity in (*ever, *selection.ids)}
    labelled = [e for id_ in ever if (e := live[id_]) and {*selection.labels} & {*e.labels}]
    named = [*filter(None, map(live.get, selection.ids)), *copies_of(table, selection.texts)]
    change = _removal(selection, labelled, named)
    ids = {example.id or "" for example in change.before} - {example.id for example in change.after}
    ids |= {identity for identity, example in live.items() if example is None}
    texts = {*selection.texts, *(old.text for identity in ids for old in table.versions(identity))}
    return replace(change, action="purge", note="", erasure=Erasure(ids, texts))


def relabel(table: ExampleTable, selection: Selection, new: tuple[str, ...]) -> Change:
    pairs = {old.id: (old, selection.swap(old, new)) for old in selection.labelled(table.all)}
    pairs |= {old.id: (old, replace(old, labels=new)) for old in selection.named(table)}
    note = f"{', '.join(selection.labels)} to {', '.join(new) or 'no label'}"
    return _between("relabel", pairs.values(), note.strip())


_MATCHES: tuple[Callable[[Example], Hashable], ...] = (
    lambda example: (example.text, example.labels, repr(sorted(example.metadata.items()))),
    lambda example: (example.text, example.labels),
    lambda example: example.text,
)


def sync(table: ExampleTable, wanted: Sequence[Example], force: bool) -> Change:
    """Rows with an id match on it; the others on their text, the most alike copy first."""
    stored = {example.id: example for example in table.all()}
    total = len(stored)
    pairs: list[tuple[Example | None, Example | None]] = [
        (stored.pop(new.id, None), new) for new in wanted if new.id
    ]
    waiting = [new for new in wanted if not new.id]
    for match in _MATCHES:
        candidates = defaultdict(list)
        for old in reversed(stored.values()):
            candidates[match(old)].append(old)
        unmatched = []
        for new in waiting:
            if alike := candidates.get(match(new)):
                old = stored.pop(alike.pop().id)
                pairs.append((old, replace(new, id=old.id)))
            else:
                unmatched.append(new)
        waiting = unmatched
    # A label's description did not come from a file of examples, so it lasts as long as its label.
    labels = {label for example in wanted for label in example.labels}
    gone = [
        old
        for old in stored.values()
        if not (old.metadata.get(DESCRIPTION) and labels.issuperset(old.labels))
    ]
    if 2 * len(gone) > total and not force:
        raise NeedsForceError(
            f"this sync removes {len(gone):,} of the {total:,} examples; "
            "if that is meant, pass --yes (force=True)"
        )
    return _between("sync", [*pairs, *((None, new) for new in waiting), *((o, None) for o in gone)])


def last_standing(table: ExampleTable, tunings: Iterable[int]) -> Revision:
    """What an undo would reverse. `tunings` are those whose encoder has not been replaced."""
    log = table.log()
    over = {e.revision for e in log if e.action == "tune"}.difference(tunings)
    over |= {e.undoes for e in log if e.undoes}
    last = next(e for e in log if e.undoes is None and e.revision not in over)
    if last.action in ("build", "purge"):
        raise InputError(
            f"nothing to undo: no edit stands since the {last.action} of revision "
            f"{last.revision}, and a {last.action} is final"
        )
    return last


def undo(table: ExampleTable, tunings: Iterable[int]) -> Change:
    """Reverse the latest edit that still stands."""
    last = last_standing(table, tunings)
    span = (last.revision - 1, last.revision)
    note = f"{last.action} of revision {last.revision}"
    return Change("undo", table.born(*span), table.died(*span), note, last.revision)
