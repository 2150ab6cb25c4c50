"""`ilk undo`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.editing import Run, editing


@click.command()
@flags.name
@editing
@flags.store
def undo(store: Store, name: str, run: Run) -> None:
    """Reverse the latest edit, tuning or `build --replace`. Repeat to go further back.

    \b
    ilk undo tickets
    """
    collection = store[name]
    run(collection, collection.undo)
