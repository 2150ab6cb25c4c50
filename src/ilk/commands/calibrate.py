"""`ilk calibrate`."""

from collections.abc import Sequence
from typing import Any

import click

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import for_collection, read_examples, read_texts
from ilk.commands.common.terminal import progress_bar, reporting_change
from ilk.io import ReadOptions


def _parse_recalls(
    context: click.Context, option: click.Parameter, given: Sequence[str]
) -> dict[str, float] | None:
    try:
        return {label: float(share) for label, share in (p.rsplit("=", 1) for p in given)} or None
    except ValueError:
        raise click.BadParameter("Give LABEL=P, such as spam=0.9.") from None


@flags.collection_command
@click.option("--keep", type=float, metavar="P", help="Answer this share of in-scope texts.")
@click.option("--precision", type=float, metavar="P", help="Be right on this share of answers.")
@click.option("--threshold", type=float, metavar="X", help="Fix blend's threshold by hand.")
@click.option("--min-probability", type=float, metavar="P", help="Reject less probable answers.")
@click.option(
    "--recall",
    metavar="LABEL=P",
    multiple=True,
    callback=_parse_recalls,
    help="Catch this share of a label's texts; repeat it for several.",
)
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
    ilk calibrate posts --recall hate=0.8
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
