"""`ilk calibrate`."""

from typing import Any

import click

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import for_collection, read_examples, read_texts
from ilk.commands.common.terminal import progress_bar, reporting_change
from ilk.io import ReadOptions


@flags.collection_command
@click.option("--keep", type=float, metavar="P", help="Answer this share of in-scope texts.")
@click.option("--precision", type=float, metavar="P", help="Be right on this share of answers.")
@click.option("--threshold", type=float, metavar="X", help="Fix blend's threshold by hand.")
@click.option("--sample", metavar="FILE", help="Real in-scope traffic; labels are optional.")
@flags.out_of_scope
@click.option(
    "--reset", is_flag=True, help="First forget the stored target, sample and out-of-scope texts."
)
@flags.reading("label", "multi_label")
def calibrate(
    collection: Collection,
    sample: str | None,
    out_of_scope: str | None,
    read: ReadOptions,
    as_json: bool,
    **target: Any,
) -> None:
    """Set when to answer "none of these", and show what it costs.

    \b
    ilk calibrate tickets --sample last-week.csv --keep 0.9
    """
    read = for_collection(read, collection)
    with progress_bar() as progress:
        rejection = collection.calibrate(
            sample=None if sample is None else read_examples([sample], read).rows,
            out_of_scope=None if out_of_scope is None else read_texts(out_of_scope, read),
            progress=progress,
            **target,
        )
    with reporting_change():
        views.show_rejection(rejection, as_json)
