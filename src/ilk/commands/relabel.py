"""`ilk relabel`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.editing import Run, editing, scope, split_labels
from ilk.commands.common.inputs import for_collection
from ilk.io import ReadOptions
from ilk.runtime.filters import Where


@click.command()
@flags.name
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
@flags.store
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
        to=split_labels(label, read.multi_label),
        where=where,
        **{kind: [which]},
    )
