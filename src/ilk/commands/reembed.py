"""`ilk reembed`."""

from typing import Any

import click

from ilk import Collection, options
from ilk.commands.common import flags, views
from ilk.commands.common.flags import ENCODER_HELP
from ilk.commands.common.terminal import progress_bar, reporting_change


@flags.collection_command
@click.option("--encoder", metavar="MODEL", help=ENCODER_HELP)
@click.option("--max-tokens", metavar="N|all|auto", help=options.MAX_TOKENS.help)
@click.option("--raw/--clean", default=None, help=options.RAW.help)
def reembed(collection: Collection, as_json: bool, **choices: Any) -> None:
    """Encode the examples again: with another encoder, or read in another way.

    What you leave out stays as it was. The old fit answers until the new one is complete.

    \b
    ilk reembed tickets --encoder multilingual
    ilk reembed tickets --max-tokens 128
    """
    with progress_bar() as progress:
        collection.reembed(**choices, progress=progress)
    with reporting_change():
        views.show_info(collection.info(), as_json)
