"""`ilk log`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.terminal import (
    show_json,
    show_table,
)


@click.command()
@flags.name
@flags.store
@flags.as_json
def log(store: Store, name: str, as_json: bool) -> None:
    """List a collection's build and edits, newest first.

    \b
    ilk log tickets
    """
    entries = store[name].log()
    if as_json:
        for entry in entries:
            show_json(entry)
        return
    undone = {entry.undoes for entry in entries}
    show_table(
        ("revision", "time", "action", "added", "replaced", "removed", "note"),
        (
            (
                *(str(e.revision), e.time, e.action + " (undone)" * (e.revision in undone)),
                *(f"{e.added:,}", f"{e.changed:,}", f"{e.removed:,}", e.note),
            )
            for e in entries
        ),
    )
