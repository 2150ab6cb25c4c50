"""`ilk correct`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.editing import Run, editing, scope, split_labels
from ilk.commands.common.inputs import for_collection
from ilk.io import ReadOptions
from ilk.runtime.filters import Where


@click.command()
@flags.name
@click.argument("text")
@click.argument("label")
@scope
@click.option("--id", "identity", metavar="ID", help="Store the text under this id.")
@click.option("--multi-label", metavar="SEP", help="LABEL is several labels, joined by SEP.")
@editing
@flags.store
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
    labels = [split_labels(label, read.multi_label)]
    run(collection, collection.correct, [text], labels, where=where, ids=[identity])
