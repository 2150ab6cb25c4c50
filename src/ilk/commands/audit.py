"""`ilk audit`."""

import click

from ilk import Collection, options
from ilk.commands.common import flags
from ilk.commands.common.editing import EditRunner, editing
from ilk.commands.common.findings import TERMINAL_ROWS, Outputs, writing_findings
from ilk.commands.common.inputs import for_collection
from ilk.commands.common.terminal import progress_bar
from ilk.errors import plural, quote, warn
from ilk.io import ReadOptions


@flags.collection_command
@flags.flag(
    options.SUSPECTS,
    "Default: every likely error, and at least a tenth of the examples.",
    metavar="N",
)
@writing_findings
@click.option("--apply", metavar="FILE", help="Carry out an edited --output file, as one edit.")
@click.option("--encoding", default=ReadOptions.encoding, show_default=True, help="Of that file.")
@editing
def audit(
    collection: Collection,
    top: int | None,
    outputs: Outputs,
    apply: str | None,
    encoding: str,
    run_edit: EditRunner,
) -> None:
    """Find wrong labels, duplicates, outliers, and labels that overlap or are too small.

    In the --output file, write accept or remove under `decision`, or change the `label`.

    \b
    ilk audit tickets --output review.csv
    ilk audit tickets --apply review.csv
    """
    from ilk.reports.health import audit_blocks
    from ilk.reports.sheets import AUDIT_COLUMNS, audit_rows

    if apply is not None:
        if top is not None or any(vars(outputs).values()):
            raise click.UsageError("--apply only edits; audit again afterwards for new findings.")
        _apply(collection, apply, encoding, run_edit)
        return
    if run_edit.dry_run or run_edit.against or not run_edit.refit:
        raise click.UsageError("--dry-run, --against and --no-refit go with --apply FILE.")
    with outputs.sheet(AUDIT_COLUMNS) as write:
        with progress_bar() as progress:
            result = collection.audit(top=top, progress=progress)
        write(audit_rows(result))
    screen = None if run_edit.as_json else audit_blocks(result, top or TERMINAL_ROWS, top is None)
    outputs.show(f"Audit of {collection.name}", result, audit_blocks(result), screen)


def _apply(collection: Collection, file: str, encoding: str, run_edit: EditRunner) -> None:
    from ilk.reports.sheets import read_decisions

    known = set(collection.summary().labels)
    decisions = read_decisions(file, for_collection(ReadOptions(encoding=encoding), collection))
    if not decisions:
        warn(
            f"{file} decides nothing; write accept or remove under `decision`, or change a `label`"
        )
    run_edit(collection, collection.review, decisions)
    if new := sorted({label for each in decisions for label in each.to or ()} - known):
        warn(f"this makes {plural(len(new), 'new label')}, such as {quote(new[0])}; is it a typo?")
