"""`ilk remove`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.editing import Run, editing, scope
from ilk.runtime.filters import Where


@click.command()
@flags.name
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option("--example", "texts", metavar="TEXT", multiple=True, help="Every copy of this text.")
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="This whole label.")
@click.option("--purge", is_flag=True, help="Erase the text, its vector and its history for good.")
@scope
@editing
@flags.store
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
