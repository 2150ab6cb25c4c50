"""`ilk sync`."""

import click

from ilk import Collection, NeedsForceError
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing
from ilk.commands.common.inputs import read_labelled
from ilk.commands.common.terminal import confirm
from ilk.io import ReadOptions


@flags.collection_command
@click.argument("file")
@flags.reading("label", "id", "multi_label")
@flags.yes
@editing
def sync(
    collection: Collection, file: str, read: ReadOptions, yes: bool, run_edit: EditRunner
) -> None:
    """Make a collection equal to a file, and print the difference.

    Rows match on their text or, with --id, on their id.

    \b
    ilk sync tickets tickets.csv --dry-run --against last-week.csv
    """
    examples = read_labelled(file, read, collection, tuple if read.id else collection.export)
    try:
        run_edit(collection, collection.sync, examples, force=yes)
    except NeedsForceError as error:
        confirm(f"Warning: {error.cause}. Go on?", str(error))
        run_edit(collection, collection.sync, examples, force=True)
