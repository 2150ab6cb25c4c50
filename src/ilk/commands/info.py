"""`ilk info`."""

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import show


@flags.collection_command
def info(collection: Collection, as_json: bool) -> None:
    """Show a collection's labels, threshold, fast lane and freshness.

    \b
    ilk info tickets
    """
    details = collection.info()
    views.show_info(details, as_json)
    if details.labels and not as_json:
        show()
        views.show_labels(details)
