"""`ilk relabel`."""

import click

from ilk import Collection
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing, scope, separator
from ilk.commands.common.inputs import split_labels


@flags.collection_command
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
@separator
@scope
@editing
def relabel(
    collection: Collection,
    where: flags.Where,
    multi_label: str | None,
    run_edit: EditRunner,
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
    kind, selected, label = given[0]
    to = split_labels(label, multi_label, collection)
    run_edit(collection, collection.relabel, to=to, where=where, **{kind: [selected]})
