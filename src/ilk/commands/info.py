"""`ilk info`."""

import click

from ilk import Store
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import (
    show,
    show_table,
)


@click.command()
@flags.name
@flags.store
@flags.as_json
def info(store: Store, name: str, as_json: bool) -> None:
    """Show a collection's labels, threshold, fast lane and freshness.

    \b
    ilk info tickets
    """
    details = store[name].info()
    views.show_info(details, as_json)
    if details.labels and not as_json:
        show()
        show_table(
            ("examples", "label"), ((f"{n:,}", label) for label, n in details.labels.items())
        )
