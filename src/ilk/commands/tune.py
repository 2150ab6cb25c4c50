"""`ilk tune`."""

from typing import TYPE_CHECKING

import click

from ilk import Collection
from ilk.commands.common import flags
from ilk.commands.common.terminal import progress_bar, reporting_change, show, show_facts, show_json
from ilk.errors import plural
from ilk.reports.numbers import percent

if TYPE_CHECKING:
    from ilk import Tuning


@flags.collection_command
@click.option("--minutes", type=float, metavar="M", help="Train for at most this long.")
def tune(collection: Collection, minutes: float | None, as_json: bool) -> None:
    """Fine-tune the encoder on the examples, and keep the result if it is better.

    \b
    ilk tune tickets --minutes 5
    """
    with progress_bar() as progress:
        result = collection.tune(minutes=minutes, progress=progress)
    with reporting_change(stored=result.adopted):
        (show_json if as_json else _show)(result)


def _show(result: "Tuning") -> None:
    training = f"{result.epochs:.1f} epochs in {result.seconds:,.0f} s on {result.device}"
    show_facts(
        [
            ("trained on", f"{plural(result.trained_on, 'text')}, {training}"),
            ("held out", plural(result.held_out, "text")),
            ("blend's accuracy", f"{percent(result.before)} before, {percent(result.after)} after"),
            ("knn's", f"{percent(result.knn_before)} before, {percent(result.knn_after)} after"),
        ]
    )
    show()
    if result.adopted:
        show(f"The tuned encoder answers from revision {result.revision}; `ilk undo` goes back.")
    else:
        show("The tuned encoder is no better, so the collection is unchanged.")
