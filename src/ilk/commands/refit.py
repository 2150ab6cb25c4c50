"""`ilk refit`."""

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import progress_bar, reporting_change


@flags.collection_command
def refit(collection: Collection, as_json: bool) -> None:
    """Fit the models and thresholds to the current examples now.

    \b
    ilk refit tickets
    """
    with progress_bar() as progress:
        collection.refit(progress=progress)
    with reporting_change():
        views.show_info(collection.info(), as_json)
