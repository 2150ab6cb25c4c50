"""Commands that keep a collection healthy: audit, discover.

They import their pipelines when they run, which keeps every other command's start short.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ilk import Collection, Store
from ilk.commands import options
from ilk.commands.edit import Run, editing
from ilk.commands.inputs import checked_rows, for_collection
from ilk.commands.terminal import progress_bar, say, show, show_facts, show_json, show_table
from ilk.errors import InputError, plural, quote, warn
from ilk.io import ReadOptions, open_table, open_writer

if TYPE_CHECKING:
    from ilk.reports.page import Block

TERMINAL_ROWS = 10


@dataclass(frozen=True)
class _Outputs:
    output: str | None
    output_format: str | None
    report: str | None

    @property
    def target(self) -> str | None:
        return self.output or ("-" if self.output_format else None)

    @contextmanager
    def sheet(self, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Any]], None]]:
        """Open it before the work, so that a bad name is refused at once."""
        if self.target is None:
            yield lambda rows: None
            return
        with open_writer(self.target, columns, self.output_format) as write:
            yield write

    def spare(self, source: str) -> None:
        for target in filter(None, (self.output, self.report)):
            with suppress(OSError):
                if Path(target).is_file() and Path(target).samefile(source):
                    raise InputError(f"writing {target} would erase the traffic; name another file")

    def show(
        self, title: str, result: Any, page: Iterable["Block"], screen: Iterable["Block"] | None
    ) -> None:
        """With no `screen`, it prints JSON."""
        from ilk.reports.page import write_page

        if self.report:
            write_page(self.report, title, page)
        if self.target != "-":
            show_json(result) if screen is None else _show(screen)


def _show(blocks: Iterable["Block"]) -> None:
    from ilk.reports.page import Facts, Heading, Paragraph, Table

    for block in blocks:
        match block:
            case Facts(pairs):
                show_facts(pairs)
            case Heading(text):
                show()
                show(text)
            case Paragraph(text):
                show(text)
            case Table(header, rows):
                show_table(header, rows)


_outputs = options.bundle(
    "outputs",
    _Outputs,
    output=options.output,
    output_format=options.output_format,
    report=click.option("--report", metavar="FILE.html", help="Write a page of the findings."),
)


@click.command()
@options.name
@click.option(
    "--top",
    type=click.IntRange(min=0),
    metavar="N",
    help="List N suspects. Default: every likely error, and at least a tenth of the examples.",
)
@_outputs
@click.option("--apply", metavar="FILE", help="Carry out an edited --output file, as one edit.")
@click.option("--encoding", default="utf-8", show_default=True, help="Of that file.")
@editing
@options.store
def audit(
    store: Store,
    name: str,
    top: int | None,
    outputs: _Outputs,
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


@click.command()
@options.name
@click.argument("file")
@click.option(
    "--count",
    type=click.IntRange(min=0),
    default=100,
    show_default=True,
    help="How many texts to suggest for labelling.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    default=20_000,
    show_default=True,
    help="Of a larger file, look at this many random rows.",
)
@_outputs
@options.reading()
@options.store
@options.as_json
def discover(
    store: Store,
    name: str,
    file: str,
    count: int,
    sample: int,
    outputs: _Outputs,
    read: ReadOptions,
    as_json: bool,
) -> None:
    """In unlabelled traffic, find missing labels, the texts to label next, and any drift.

    Fill in `label` in the --output file, and pass it to `ilk add --labelled-only`.

    \b
    ilk discover tickets last-week.csv --output to-label.csv
    """
    from ilk.pipelines.audit.sheets import DISCOVERY_COLUMNS, discovery_rows
    from ilk.pipelines.discover.run import sample_of
    from ilk.reports.health import discovery_blocks

    collection = store[name]
    outputs.spare(file)
    with open_table(file, read) as table:
        texts, total = sample_of((row.text for row in checked_rows(table)), sample)
    if total > sample:
        say(f"Looking at a random {sample:,} of the {total:,} texts; --sample takes more.")
    with outputs.sheet(DISCOVERY_COLUMNS) as write:
        with progress_bar() as progress:
            result = collection.discover(texts, count=count, sample=sample, progress=progress)
        write(discovery_rows(result))
    result = replace(result, texts=total)
    screen = None if as_json else discovery_blocks(result, TERMINAL_ROWS)
    outputs.show(f"Traffic of {name}", result, discovery_blocks(result), screen)
