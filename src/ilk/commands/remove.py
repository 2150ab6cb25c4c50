"""`ilk remove`."""

from typing import Any

import click

from ilk import Collection, options
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing, scope


@flags.collection_command
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option("--example", "texts", metavar="TEXT", multiple=True, help="Every copy of this text.")
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="This whole label.")
@flags.flag(options.PURGE)
@scope
@editing
def remove(collection: Collection, run_edit: EditRunner, **selection: Any) -> None:
    """Remove examples by id, by text or by label.

    \b
    ilk remove tickets 17 18
    ilk remove tickets --example "my card number is 1234" --purge
    """
    run_edit(collection, collection.remove, **selection)
