"""`ilk log`."""

from ilk import Collection
from ilk.commands.common import flags
from ilk.commands.common.terminal import show_json, show_table


@flags.collection_command
def log(collection: Collection, as_json: bool) -> None:
    """List a collection's build and edits, newest first.

    \b
    ilk log tickets
    """
    entries = collection.log()
    if as_json:
        for entry in entries:
            show_json(entry)
        return
    undone = {entry.undoes for entry in entries}
    rows = []
    for entry in entries:
        action = f"{entry.action} (undone)" if entry.revision in undone else entry.action
        counts = [f"{count:,}" for count in (entry.added, entry.changed, entry.removed)]
        rows.append((str(entry.revision), entry.time, action, *counts, entry.note))
    show_table(("revision", "time", "action", "added", "replaced", "removed", "note"), rows)
