"""`ilk correct`."""

import click

from ilk import NONE, Collection
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing, scope, separator
from ilk.commands.common.inputs import split_labels


@flags.collection_command
@click.argument("text")
@click.argument("label", required=False)
@click.option("--none", is_flag=True, help='In place of LABEL: the text is "none of these".')
@scope
@click.option("--id", "identity", metavar="ID", help="Store the text under this id.")
@separator
@editing
def correct(
    collection: Collection,
    text: str,
    label: str | None,
    none: bool,
    where: flags.Where,
    identity: str | None,
    multi_label: str | None,
    run_edit: EditRunner,
) -> None:
    """Give a text its right label, whether it is stored or not. It counts from the next query.

    With --where, only the copies with that metadata change, and a new text gets it.

    \b
    ilk correct tickets "cancel my plan" churn
    ilk correct tickets "cancel my plan" churn --where tenant=acme
    ilk correct tickets "What is the capital of France?" --none
    """
    if not text.strip():
        raise click.UsageError("TEXT is empty.")
    if none == (label is not None):
        raise click.UsageError("Give either a LABEL or --none.")
    labels = [NONE if label is None else split_labels(label, multi_label, collection)]
    run_edit(collection, collection.correct, [text], labels, where=where, ids=[identity])
