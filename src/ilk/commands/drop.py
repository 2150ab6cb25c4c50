"""`ilk drop`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.terminal import confirm, reporting_change, show, show_json
from ilk.errors import plural, quote


@flags.store_command
@click.argument("name")
@flags.yes
def drop(store: Store, name: str, yes: bool, as_json: bool) -> None:
    """Delete a collection, its history, and the vectors that no other collection uses.

    \b
    ilk drop tickets --yes
    """
    what = f"{quote(name)} with its {plural(len(store[name]), 'example')}"
    if not yes:
        confirm(f"Delete {what} for good?", f"this deletes {what} for good; pass --yes if meant")
    store.drop(name)
    with reporting_change():
        if as_json:
            show_json({"dropped": name})
        else:
            show(f"Dropped {what}.")
