"""`ilk backup`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.terminal import reporting_change, show, show_json
from ilk.errors import plural


@flags.store_command
@click.argument("folder", metavar="DIR")
def backup(store: Store, folder: str, as_json: bool) -> None:
    """Copy the store, even while it is in use. The copy is a store too.

    \b
    ilk backup backups/monday
    """
    store.backup(folder)
    names = Store(folder).names()
    with reporting_change():
        if as_json:
            show_json({"backup": folder, "collections": names})
        else:
            show(f"Copied {plural(len(names), 'collection')} to {folder}.")
