"""`ilk undo`."""

from ilk import Collection
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing


@flags.collection_command
@editing
def undo(collection: Collection, run_edit: EditRunner) -> None:
    """Reverse the latest edit, tuning or `build --replace`. Repeat to go further back.

    \b
    ilk undo tickets
    """
    run_edit(collection, collection.undo)
