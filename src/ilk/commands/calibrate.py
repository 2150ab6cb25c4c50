"""`ilk calibrate`."""

import click

from ilk import Store
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import for_collection, read_examples, read_texts
from ilk.commands.common.terminal import progress_bar, reporting_change
from ilk.io import ReadOptions


@click.command()
@flags.name
@click.option("--keep", type=float, metavar="P", help="Answer this share of in-scope texts.")
@click.option("--precision", type=float, metavar="P", help="Be right on this share of answers.")
@click.option("--threshold", type=float, metavar="X", help="Fix blend's threshold by hand.")
@click.option("--sample", metavar="FILE", help="Real in-scope traffic; labels are optional.")
@flags.out_of_scope
@click.option(
    "--reset", is_flag=True, help="First forget the stored aim, sample and out-of-scope texts."
)
@flags.reading("label", "multi_label")
@flags.store
@flags.as_json
def calibrate(
    store: Store,
    name: str,
    keep: float | None,
    precision: float | None,
    threshold: float | None,
    sample: str | None,
    out_of_scope: str | None,
    reset: bool,
    read: ReadOptions,
    as_json: bool,
) -> None:
    """Set when to answer "none of these", and show what it costs.

    \b
    ilk calibrate tickets --sample last-week.csv --keep 0.9
    """
    collection = store[name]
    read = for_collection(read, collection.summary())
    with progress_bar() as progress:
        rejection = collection.calibrate(
            keep=keep,
            precision=precision,
            threshold=threshold,
            sample=None if sample is None else read_examples([sample], read).rows,
            out_of_scope=None if out_of_scope is None else read_texts(out_of_scope, read),
            reset=reset,
            progress=progress,
        )
    with reporting_change():
        views.show_rejection(rejection, as_json)
