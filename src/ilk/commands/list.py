"""`ilk list`."""

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.terminal import (
    show,
    show_json,
    show_table,
)


@click.command()
@flags.store
@flags.as_json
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
        show_table(
            ("name", "examples", "labels", "revision", "encoder"),
            (
                (
                    each.name,
                    f"{each.examples:,}",
                    f"{len(each.labels):,}",
                    str(each.revision),
                    each.encoder,
                )
                for each in summaries
            ),
        )
