"""`ilk add`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.editing import Run, editing, split_labels
from ilk.commands.common.inputs import for_collection, read_examples
from ilk.io import ReadOptions


@click.command()
@flags.name
@click.argument("files", metavar="[FILE...]", nargs=-1)
@click.option(
    "--example", "pairs", nargs=2, metavar="TEXT LABEL", multiple=True, help="One example."
)
@click.option("--labelled-only", is_flag=True, help="Leave out the rows that have no label.")
@flags.reading("label", "id", "multi_label")
@editing
@flags.store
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
    labels = [e.labels for e in examples] + [
        split_labels(label, read.multi_label) for _, label in pairs
    ]
    run(collection, collection.add, [*examples, *(text for text, _ in pairs)], labels)
