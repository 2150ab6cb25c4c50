"""Commands that change a collection's examples: correct, add, sync and the like, and their log."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from ilk import Collection, Edit, Example, NeedsForceError, Store
from ilk.commands import options
from ilk.commands.inputs import for_collection, read_examples, read_texts
from ilk.commands.terminal import (
    confirm,
    label_text,
    progress_bar,
    reporting_change,
    say,
    show,
    show_json,
    show_table,
)
from ilk.errors import plural
from ilk.io import ReadOptions
from ilk.pipelines.changes import Pair
from ilk.runtime.filters import Where

MAX_LISTED = 50
MAX_HOLDERS = 10


@dataclass(frozen=True)
class Run:
    """The options that all edits share, and what they do with them."""

    dry_run: bool
    against: str | None
    against_text: tuple[str, ...]
    refit: bool
    as_json: bool

    def __call__(
        self, collection: Collection, edit: Callable[..., Edit], *rows: Any, **values: Any
    ) -> None:
        read = ReadOptions(self.against_text)
        against = None if self.against is None else read_texts(self.against, read)
        with progress_bar() as progress:
            result = edit(
                *rows,
                **values,
                dry_run=self.dry_run,
                against=against,
                refit=self.refit,
                progress=progress,
            )
        with reporting_change(stored=not self.dry_run):
            if self.as_json:
                show_json(result.to_dict(collection.multi_label, self.dry_run))
            else:
                _show(result, self.dry_run)
        if holders := result.still_held_by:
            more = f" and {len(holders) - MAX_HOLDERS} more" * (len(holders) > MAX_HOLDERS)
            say(f"Warning: the text is still held by {', '.join(holders[:MAX_HOLDERS])}{more}")


editing = options.bundle(
    "run",
    Run,
    dry_run=click.option("--dry-run", is_flag=True, help="Show what would change; change nothing."),
    against=click.option(
        "--against", metavar="FILE", help="With --dry-run: show whose answers would flip."
    ),
    against_text=click.option(
        "--against-text", metavar="COL", multiple=True, help="That file's text column."
    ),
    refit=click.option(
        "--no-refit", "refit", flag_value=False, default=True, help="Put off a refit that is due."
    ),
    as_json=options.as_json,
)


def _row(old: Example | None, new: Example | None) -> tuple[str, str, str, str]:
    both = [example for example in (old, new) if example]
    labels = " -> ".join(dict.fromkeys(label_text(list(example.labels)) for example in both))
    text = " -> ".join(dict.fromkeys(example.text for example in both))
    if old and new and old.metadata != new.metadata:
        keys = {**old.metadata, **new.metadata}
        changed = [key for key in keys if old.metadata.get(key) != new.metadata.get(key)]
        text += f"  (metadata changed: {', '.join(changed)})"
    return "~" if old and new else "-" if old else "+", both[0].id or "", labels, text


def _show_pairs(pairs: Sequence[Pair]) -> None:
    if pairs:
        show_table(("", "id", "label", "text"), itertools.starmap(_row, pairs[:MAX_LISTED]))
    if len(pairs) > MAX_LISTED:
        show(f"... and {len(pairs) - MAX_LISTED:,} more; --json lists them all.")


def _show(result: Edit, dry_run: bool) -> None:
    _show_pairs(result.difference)
    if result.reverted:
        show(f"Of these, {len(result.reverted):,} revert corrections that the file lacks:")
        _show_pairs(result.reverted)
    summary = "{:,} added, {:,} replaced, {:,} removed".format(*result.counts)
    summary += ", and a refit" * result.refitted
    show(f"Dry run: {summary}." if dry_run else f"{summary}; now at revision {result.revision}.")
    if result.flips is not None:
        show(f"{plural(len(result.flips), 'answer')} would flip.")
    if result.flips:
        rows = ((label_text(f.before), label_text(f.after), f.text) for f in result.flips)
        show_table(("before", "after", "text"), rows)


def _split(label: str, separator: str | None) -> list[str] | str:
    return label.split(separator) if separator else label


def _scope(where: Where | None, all_copies: bool) -> Where | None:
    if where and all_copies:
        raise click.UsageError("Give --where or --all-copies, not both.")
    return {} if all_copies else where


scope = options.bundle(
    "where",
    _scope,
    where=options.where,
    all_copies=click.option(
        "--all-copies", is_flag=True, help="Change a text's copies even if their metadata differ."
    ),
)


@click.command()
@options.name
@click.argument("text")
@click.argument("label")
@scope
@click.option("--id", "identity", metavar="ID", help="Store the text under this id.")
@click.option("--multi-label", metavar="SEP", help="LABEL is several labels, joined by SEP.")
@editing
@options.store
def correct(
    store: Store,
    name: str,
    text: str,
    label: str,
    where: Where | None,
    identity: str | None,
    multi_label: str | None,
    run: Run,
) -> None:
    """Give a text its right label, whether it is stored or not. It counts from the next query.

    With --where, only the copies with that metadata change, and a new text gets it.

    \b
    ilk correct tickets "cancel my plan" churn
    ilk correct tickets "cancel my plan" churn --where tenant=acme
    """
    if not text.strip():
        raise click.UsageError("TEXT is empty.")
    collection = store[name]
    read = for_collection(ReadOptions(multi_label=multi_label), collection.summary())
    labels = [_split(label, read.multi_label)]
    run(collection, collection.correct, [text], labels, where=where, ids=[identity])


@click.command()
@options.name
@click.argument("files", metavar="[FILE...]", nargs=-1)
@click.option(
    "--example", "pairs", nargs=2, metavar="TEXT LABEL", multiple=True, help="One example."
)
@click.option("--labelled-only", is_flag=True, help="Leave out the rows that have no label.")
@options.reading("label", "id", "multi_label")
@editing
@options.store
def add(
    store: Store,
    name: str,
    files: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    labelled_only: bool,
    read: ReadOptions,
    run: Run,
) -> None:
    """Add examples. With --id, a row replaces the example that has its id.

    \b
    ilk add tickets more.csv
    ilk add tickets --example "cancel my plan" churn
    """
    if not files and not pairs:
        raise click.UsageError("Give a FILE, or --example TEXT LABEL.")
    if any(not text.strip() for text, _ in pairs):
        raise click.UsageError("The text of an --example is empty.")
    collection = store[name]
    read = for_collection(read, collection.summary())
    examples = [e for e in read_examples(files, read).rows if e.labels or not labelled_only]
    labels = [e.labels for e in examples] + [_split(label, read.multi_label) for _, label in pairs]
    run(collection, collection.add, [*examples, *(text for text, _ in pairs)], labels)


@click.command()
@options.name
@click.argument("file")
@options.reading("label", "id", "multi_label")
@options.yes
@editing
@options.store
def sync(store: Store, name: str, file: str, read: ReadOptions, yes: bool, run: Run) -> None:
    """Make a collection equal to a file, and print the difference.

    Rows match on their text or, with --id, on their id.

    \b
    ilk sync tickets tickets.csv --dry-run --against last-week.csv
    """
    collection = store[name]
    summary = collection.summary()
    examples = read_examples([file], for_collection(read, summary), bool(summary.labels)).rows
    try:
        run(collection, collection.sync, examples, force=yes)
    except NeedsForceError as error:
        confirm(f"Warning: {error.cause}. Go on?", str(error))
        run(collection, collection.sync, examples, force=True)


@click.command()
@options.name
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option("--example", "texts", metavar="TEXT", multiple=True, help="Every copy of this text.")
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="This whole label.")
@click.option("--purge", is_flag=True, help="Erase the text, its vector and its history for good.")
@scope
@editing
@options.store
def remove(
    store: Store,
    name: str,
    ids: tuple[str, ...],
    texts: tuple[str, ...],
    labels: tuple[str, ...],
    purge: bool,
    where: Where | None,
    run: Run,
) -> None:
    """Remove examples by id, by text or by label.

    \b
    ilk remove tickets 17 18
    ilk remove tickets --example "my card number is 1234" --purge
    """
    collection = store[name]
    run(collection, collection.remove, ids, texts=texts, labels=labels, where=where, purge=purge)


@click.command()
@options.name
@click.option(
    "--example", "texts", nargs=2, metavar="TEXT LABEL", multiple=True, help="Every copy of a text."
)
@click.option("--id", "ids", nargs=2, metavar="ID LABEL", multiple=True, help="One example.")
@click.option(
    "--label",
    "labels",
    nargs=2,
    metavar="OLD NEW",
    multiple=True,
    help="Rename a label, or merge it.",
)
@click.option("--multi-label", metavar="SEP", help="LABEL is several labels, joined by SEP.")
@scope
@editing
@options.store
def relabel(
    store: Store,
    name: str,
    where: Where | None,
    multi_label: str | None,
    run: Run,
    **kinds: tuple[tuple[str, str], ...],
) -> None:
    """Change a stored example's label, or rename or merge labels.

    \b
    ilk relabel tickets --example "I was charged twice" billing
    ilk relabel tickets --label payments billing
    """
    given = [(kind, *pair) for kind, pairs in kinds.items() for pair in pairs]
    if len(given) != 1:
        raise click.UsageError(
            "Give one of --example, --id and --label, once; `sync` makes many changes."
        )
    (kind, which, label), collection = given[0], store[name]
    read = for_collection(ReadOptions(multi_label=multi_label), collection.summary())
    run(
        collection,
        collection.relabel,
        to=_split(label, read.multi_label),
        where=where,
        **{kind: [which]},
    )


@click.command()
@options.name
@editing
@options.store
def undo(store: Store, name: str, run: Run) -> None:
    """Reverse the latest edit, tuning or `build --replace`. Repeat to go further back.

    \b
    ilk undo tickets
    """
    collection = store[name]
    run(collection, collection.undo)


@click.command()
@options.name
@options.store
@options.as_json
def log(store: Store, name: str, as_json: bool) -> None:
    """List a collection's build and edits, newest first.

    \b
    ilk log tickets
    """
    entries = store[name].log()
    if as_json:
        for entry in entries:
            show_json(entry)
        return
    undone = {entry.undoes for entry in entries}
    show_table(
        ("revision", "time", "action", "added", "replaced", "removed", "note"),
        (
            (
                *(str(e.revision), e.time, e.action + " (undone)" * (e.revision in undone)),
                *(f"{e.added:,}", f"{e.changed:,}", f"{e.removed:,}", e.note),
            )
            for e in entries
        ),
    )
