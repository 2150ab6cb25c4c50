"""`ilk sync`."""

import click

from ilk import NeedsForceError, Store
from ilk.commands.common import flags
from ilk.commands.common.editing import Run, editing
from ilk.commands.common.inputs import for_collection, read_examples
from ilk.commands.common.terminal import (
    confirm,
)
from ilk.io import ReadOptions


@click.command()
@flags.name
@click.argument("file")
@flags.reading("label", "id", "multi_label")
@flags.yes
@editing
@flags.store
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
