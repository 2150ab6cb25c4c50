"""`ilk add`."""

import click

from ilk import Collection
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing
from ilk.commands.common.inputs import for_collection, read_examples, split_labels
from ilk.io import ReadOptions


@flags.collection_command
@click.argument("files", metavar="[FILE...]", nargs=-1)
@click.option(
    "--example", "pairs", nargs=2, metavar="TEXT LABEL", multiple=True, help="One example."
)
@click.option("--labelled-only", is_flag=True, help="Leave out the rows that have no label.")
@flags.reading("label", "id", "multi_label")
@editing
def add(
    collection: Collection,
    files: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    labelled_only: bool,
    read: ReadOptions,
    run_edit: EditRunner,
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
    read = for_collection(read, collection)
    examples = [e for e in read_examples(files, read).rows if e.labels or not labelled_only]
    labels = [split_labels(label, read.multi_label, collection) for _, label in pairs]
    texts = [text for text, _ in pairs]
    run_edit(collection, collection.add, [*examples, *texts], [e.labels for e in examples] + labels)
