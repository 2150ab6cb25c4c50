"""`ilk list`."""

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.terminal import show, show_json, show_table


@flags.store_command
def list(store: Store, as_json: bool) -> None:
    """List the store's collections.

    \b
    ilk list --store ./ilk-store
    """
    summaries = [store[name].summary() for name in store]
    if as_json:
        show_json({"collections": summaries})
    elif not summaries:
        show(f"No collections in {store.path}; `ilk build` or `ilk demo` makes one.")
    else:
        rows = (
            (s.name, f"{s.examples:,}", f"{len(s.labels):,}", str(s.revision), s.encoder)
            for s in summaries
        )
        show_table(("name", "examples", "labels", "revision", "encoder"), rows)
