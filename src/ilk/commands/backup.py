"""`ilk backup`."""

import click

from ilk import Store, options
from ilk.commands.common import flags
from ilk.commands.common.terminal import reporting_change, show, show_json
from ilk.errors import plural


@flags.store_command
@click.argument("folder", metavar="DIR")
@flags.flag(options.WITH_ENCODERS)
def backup(store: Store, folder: str, with_encoders: bool, as_json: bool) -> None:
    """Copy the store, even while it is in use. The copy is a store too.

    \b
    ilk backup backups/monday
    ilk backup model --with-encoders
    """
    store.backup(folder, with_encoders=with_encoders)
    names = Store(folder).names()
    with reporting_change():
        if as_json:
            show_json({"backup": folder, "collections": names})
        else:
            show(f"Copied {plural(len(names), 'collection')} to {folder}.")
