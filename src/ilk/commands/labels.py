"""`ilk labels`."""

import click

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import reporting_change, show, show_json


@flags.collection_command
@click.option("--close", is_flag=True, help="Refuse every edit that would create a label.")
@click.option("--open", "reopen", is_flag=True, help="Take new labels again.")
def labels(collection: Collection, close: bool, reopen: bool, as_json: bool) -> None:
    """List a collection's labels, or close it to new ones.

    \b
    ilk labels tickets
    ilk labels tickets --close
    """
    if close and reopen:
        raise click.UsageError("Give --close or --open, not both.")
    if close:
        collection.close_labels()
    if reopen:
        collection.open_labels()
    summary = collection.summary()
    with reporting_change(stored=close or reopen):
        if as_json:
            show_json({"labels": summary.labels, "closed": summary.labels_closed})
            return
        views.show_labels(summary)
        show("Closed: a new label is refused." if summary.labels_closed else "Open to new labels.")
