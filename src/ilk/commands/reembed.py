"""`ilk reembed`."""

import click

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.flags import ENCODER_HELP
from ilk.commands.common.terminal import progress_bar, reporting_change
from ilk.encoders import DEFAULT_MODEL


@flags.collection_command
@click.option(
    "--encoder", metavar="MODEL", default=DEFAULT_MODEL, show_default=True, help=ENCODER_HELP
)
def reembed(collection: Collection, encoder: str, as_json: bool) -> None:
    """Move a collection to another encoder. The old one answers until that is complete.

    \b
    ilk reembed tickets --encoder multilingual
    """
    with progress_bar() as progress:
        collection.reembed(encoder, progress=progress)
    with reporting_change():
        views.show_info(collection.info(), as_json)
