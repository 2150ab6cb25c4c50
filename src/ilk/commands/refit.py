"""`ilk refit`."""

import click

from ilk import Store
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import progress_bar, reporting_change


@click.command()
@flags.name
@flags.store
@flags.as_json
def refit(store: Store, name: str, as_json: bool) -> None:
    """Fit the models and thresholds to the current examples now.

    \b
    ilk refit tickets
    """
    with progress_bar() as progress:
        store[name].refit(progress=progress)
    with reporting_change():
        views.show_info(store[name].info(), as_json)
