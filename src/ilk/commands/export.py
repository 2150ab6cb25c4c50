"""`ilk export`."""

import sys

from ilk import Collection
from ilk.commands.common import flags
from ilk.commands.common.terminal import label_text, say, show_json, show_table
from ilk.errors import plural
from ilk.io import open_writer
from ilk.io.options import column_key

EXPORT_COLUMNS = ("id", "text", "label", "metadata")


@flags.collection_command
@flags.output
@flags.output_format
@flags.output_encoding
def export(
    collection: Collection,
    output: str | None,
    output_format: str | None,
    output_encoding: str | None,
    as_json: bool,
) -> None:
    """Write every example: a table on a terminal, else JSON Lines or the --output file.

    \b
    ilk export tickets --output tickets.csv
    ilk build copy tickets.csv --id id
    """
    summary, examples = collection.summary(), collection.export()
    # The group is a column too, so that `build --group` finds it.
    groups = [key for key in [summary.group] if key and column_key(key) not in EXPORT_COLUMNS]
    rows = (
        e.to_dict(summary.multi_label) | {key: e.metadata.get(key) for key in groups}
        for e in examples
    )
    if output or output_format or output_encoding:
        columns = [*EXPORT_COLUMNS, *groups]
        with open_writer(output or "-", columns, output_format, encoding=output_encoding) as write:
            write(rows)
        if output:
            say(f"Wrote {plural(len(examples), 'example')} to {output}.")
    elif as_json or not sys.stdout.isatty():
        for row in rows:
            show_json(row)
    else:
        table = ((e.id or "", label_text(list(e.labels)), e.text) for e in examples)
        show_table(("id", "label", "text"), table)
