"""`ilk discover`."""

from dataclasses import replace

import click

from ilk import Collection, options
from ilk.commands.common import flags
from ilk.commands.common.findings import TERMINAL_ROWS, Outputs, writing_findings
from ilk.commands.common.inputs import all_texts
from ilk.commands.common.terminal import progress_bar, say
from ilk.io import ReadOptions, open_table


@flags.collection_command
@click.argument("file")
@flags.flag(options.COUNT)
@flags.flag(options.SAMPLE)
@writing_findings
@flags.reading()
def discover(
    collection: Collection,
    file: str,
    count: int,
    sample: int,
    outputs: Outputs,
    read: ReadOptions,
    as_json: bool,
) -> None:
    """In unlabelled traffic, find missing labels, the texts to label next, and any drift.

    Fill in `label` in the --output file, and pass it to `ilk add --labelled-only`.

    \b
    ilk discover tickets last-week.csv --output to-label.csv
    """
    from ilk.pipelines.discover.run import sample_of
    from ilk.reports.health import discovery_blocks
    from ilk.reports.sheets import DISCOVERY_COLUMNS, discovery_rows

    outputs.refuse_overwriting(file)
    with open_table(file, read) as table:
        texts, total = sample_of(all_texts(table), sample)
    if total > sample:
        say(f"Looking at a random {sample:,} of the {total:,} texts; --sample takes more.")
    with outputs.sheet(DISCOVERY_COLUMNS) as write:
        with progress_bar() as progress:
            result = collection.discover(texts, count=count, sample=sample, progress=progress)
        write(discovery_rows(result))
    result = replace(result, texts=total)
    screen = None if as_json else discovery_blocks(result, TERMINAL_ROWS)
    outputs.show(f"Traffic of {collection.name}", result, discovery_blocks(result), screen)
