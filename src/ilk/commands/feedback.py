"""`ilk feedback`."""

from typing import Any

import click

from ilk import Collection, InputError
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing, scope
from ilk.commands.common.inputs import for_collection, refuse_predictions
from ilk.errors import quote
from ilk.io import ReadOptions, Row, Table, open_table
from ilk.io.options import column_key


@flags.collection_command
@click.argument("file")
@click.option(
    "--answer",
    metavar="COL",
    help="The column with ilk's answers, blank if rejected. Default: that of `classify`'s output; "
    "in another file, the texts are classified now.",
)
@click.option(
    "--checked/--no-checked",
    default=None,
    help="All rows are a random sample of the traffic; or none is. "
    "Default: those that were due for a check are.",
)
@scope
@flags.reading("label", "multi_label")
@editing
def feedback(
    collection: Collection,
    file: str,
    answer: str | None,
    checked: bool | None,
    where: flags.Where,
    read: ReadOptions,
    run_edit: EditRunner,
) -> None:
    """Take what people decided about answers: learn the mistakes, and count the checks.

    \b
    ilk feedback tickets answers.csv --label decided --none-label none
    """
    multi_label = collection.multi_label
    with open_table(file, for_collection(read, collection)) as table:
        if not read.labels:
            refuse_predictions(table)
        rows = list(table)
        answers = _answers(table, rows, answer, multi_label)
    if not any(row.labels for row in rows):
        raise InputError(f"{table.name} has no decisions; name their column with --label")
    labels = [None if row.labels == (read.none_label,) else row.labels or "" for row in rows]
    given = {"answers": answers, "checked": checked, "where": where}
    run_edit(collection, collection.feedback, [row.text for row in rows], labels, **given)


def _answers(
    table: Table, rows: list[Row], column: str | None, multi_label: bool
) -> list[Any] | None:
    """None if the file does not hold ilk's answers."""
    by_key = {column_key(name): name for name in table.columns}

    def cells(key: str) -> list[tuple[str, ...]]:
        return [table.labels_in(row.line, row.fields.get(by_key[key])) for row in rows]

    if column is not None:
        if column_key(column) not in by_key:
            raise InputError(f"{table.name} has no column {quote(column)}; check --answer")
        return [labels or None for labels in cells(column_key(column))]
    if not {"label", "best", "reason"} <= by_key.keys():
        return None
    is_overwritten = by_key["label"] in table.label_columns
    if is_overwritten and multi_label:  # `best` is only one of the labels that it gave
        return None
    deferred = cells("from_fallback") if "from_fallback" in by_key else [()] * len(rows)
    found = zip(
        cells("best" if is_overwritten else "label"), cells("reason"), deferred, strict=True
    )
    return [
        None if reason or "true" in map(str.lower, flag) else labels
        for labels, reason, flag in found
    ]
