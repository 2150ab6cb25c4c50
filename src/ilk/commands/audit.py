"""`ilk audit`."""

from typing import TYPE_CHECKING

import click

from ilk import Collection, Store
from ilk.commands.common import flags
from ilk.commands.common.editing import Run, editing
from ilk.commands.common.findings import TERMINAL_ROWS, Outputs, writing_findings
from ilk.commands.common.inputs import for_collection
from ilk.commands.common.terminal import progress_bar
from ilk.errors import plural, quote, warn
from ilk.io import ReadOptions

if TYPE_CHECKING:
    pass


@click.command()
@flags.name
@click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help="List N suspects. Default: every likely error, and at least a tenth of the examples.",
)
@writing_findings
@click.option("--apply", metavar="FILE", help="Carry out an edited --output file, as one edit.")
@click.option("--encoding", default="utf-8", show_default=True, help="Of that file.")
@editing
@flags.store
def audit(
    store: Store,
    name: str,
    top: int | None,
    outputs: Outputs,
    apply: str | None,
    encoding: str,
    run: Run,
) -> None:
    """Find wrong labels, duplicates, outliers, and labels that overlap or are too small.

    In the --output file, write accept or remove under `decision`, or change the `label`.

    \b
    ilk audit tickets --output review.csv
    ilk audit tickets --apply review.csv
    """
    from ilk.pipelines.audit.sheets import AUDIT_COLUMNS, audit_rows
    from ilk.reports.health import audit_blocks

    if apply is not None:
        if top is not None or any(vars(outputs).values()):
            raise click.UsageError("--apply only edits; audit again afterwards for new findings.")
        _apply(store[name], apply, encoding, run)
        return
    if run.dry_run or run.against or not run.refit:
        raise click.UsageError("--dry-run, --against and --no-refit go with --apply FILE.")
    with outputs.sheet(AUDIT_COLUMNS) as write:
        with progress_bar() as progress:
            result = store[name].audit(top=top, progress=progress)
        write(audit_rows(result))
    screen = None if run.as_json else audit_blocks(result, top or TERMINAL_ROWS, top is None)
    outputs.show(f"Audit of {name}", result, audit_blocks(result), screen)


def _apply(collection: Collection, file: str, encoding: str, run: Run) -> None:
    from ilk.pipelines.audit.sheets import read_decisions

    summary = collection.summary()
    decisions = read_decisions(file, for_collection(ReadOptions(encoding=encoding), summary))
    if not decisions:
        warn(
            f"{file} decides nothing; write accept or remove under `decision`, or change a `label`"
        )
    run(collection, collection.review, decisions)
    if new := sorted({label for each in decisions for label in each.to or ()} - {*summary.labels}):
        warn(f"this makes {plural(len(new), 'new label')}, such as {quote(new[0])}; is it a typo?")
