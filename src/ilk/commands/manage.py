"""Commands about a store and its collections: list, info, export, drop, backup."""

import sys

import click

from ilk import Store
from ilk.commands import options, views
from ilk.commands.terminal import (
    confirm,
    label_text,
    reporting_change,
    say,
    show,
    show_json,
    show_table,
)
from ilk.errors import plural, quote
from ilk.io import open_writer
from ilk.io.options import column_key

EXPORT_COLUMNS = ("id", "text", "label", "metadata")


@click.command("list")
@options.store
@options.as_json
def list_collections(store: Store, as_json: bool) -> None:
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


@click.command()
@options.name
@options.store
@options.as_json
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


@click.command()
@options.name
@options.output
@options.output_format
@options.store
@options.as_json
def export(
    store: Store, name: str, output: str | None, output_format: str | None, as_json: bool
) -> None:
    """Write every example: a table on a terminal, else JSON Lines or the --output file.

    \b
    ilk export tickets --output tickets.csv
    ilk build copy tickets.csv --id id
    """
    summary, examples = store[name].summary(), store[name].export()
    # The group is a column too, so that `build --group` finds it.
    groups = [key for key in [summary.group] if key and column_key(key) not in EXPORT_COLUMNS]
    rows = (
        e.to_dict(summary.multi_label) | {key: e.metadata.get(key) for key in groups}
        for e in examples
    )
    if output or output_format:
        with open_writer(output or "-", [*EXPORT_COLUMNS, *groups], output_format) as write:
            write(rows)
        if output:
            say(f"Wrote {plural(len(examples), 'example')} to {output}.")
    elif as_json or not sys.stdout.isatty():
        for row in rows:
            show_json(row)
    else:
        table = ((e.id or "", label_text(list(e.labels)), e.text) for e in examples)
        show_table(("id", "label", "text"), table)


@click.command()
@options.name
@options.yes
@options.store
@options.as_json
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


@click.command()
@click.argument("folder", metavar="DIR")
@options.store
@options.as_json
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
