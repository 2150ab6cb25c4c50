"""`ilk classify`."""

import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ilk import Collection, Prediction, options
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import Inputs
from ilk.commands.common.terminal import progress_bar, show_json
from ilk.io import ReadOptions, Row, open_writer
from ilk.io.options import column_key
from ilk.io.writer import is_stream
from ilk.pipelines.dask import discard
from ilk.records import PREDICTION_FIELDS, Progress

MAX_ROWS_PER_REPORT = 4_096


class _ColumnMerger:
    """Copies a row's columns into its result. One that is named like a result gets a prefix."""

    def __init__(self, table: Inputs | None, results: Sequence[str]) -> None:
        self._taken = set(results)
        self._names: dict[str, str] = {}
        if table and [column_key(name) for name in table.text_columns] == ["text"]:
            self._names[table.text_columns[0]] = "text"
        input_columns = [self._name(column) for column in table.columns] if table else []
        self.columns = list(dict.fromkeys([*input_columns, *results]))

    def _name(self, column: str) -> str:
        if column not in self._names:
            name = column
            while column_key(name) in self._taken:
                name = f"input_{name}"
            self._taken.add(column_key(name))
            self._names[column] = name
        return self._names[column]

    def __call__(self, row: Row, result: dict[str, Any]) -> dict[str, Any]:
        return {self._name(column): value for column, value in row.fields.items()} | result


def _as_row(text: str) -> Row:
    return Row(line=0, text=text, labels=(), id=None, group=None, fields={})


def _classified(
    rows: Iterable[Row],
    classify: Callable[[Iterable[str]], Iterator[Prediction]],
    fraction_read: Callable[[], float | None],
    progress: Progress,
) -> Iterator[tuple[Row, Prediction]]:
    """Each row with its prediction. Rows wait here while `classify` reads ahead."""
    waiting: deque[Row] = deque()
    all_read = False

    def texts() -> Iterator[str]:
        nonlocal all_read
        for row in rows:
            waiting.append(row)
            yield row.text
        all_read = True

    def total(read: int) -> int:
        """0 if unknown: for a pipe, or for a JSON array, which is read whole before any row."""
        if all_read:
            return read
        fraction = fraction_read()
        return round(read / fraction) if fraction and fraction < 1 else 0

    # A batch's answers come all at once, so the rate is only true from one batch to the next.
    done_at_report = read_at_report = 0
    for done, prediction in enumerate(classify(texts())):
        read = done + len(waiting)
        if read > read_at_report or done - done_at_report >= MAX_ROWS_PER_REPORT:
            progress("Classifying", done, total(read))
            done_at_report, read_at_report = done, read
        yield waiting.popleft(), prediction


@flags.collection_command
@click.argument("texts", metavar="[TEXT...]", nargs=-1)
@click.option(
    "--input",
    "-i",
    "sources",
    metavar="FILE",
    multiple=True,
    help="Read the texts from a file, or - . Repeat it, or quote a pattern, for several.",
)
@flags.output
@flags.output_format
@flags.flag(options.EXPLAIN)
@flags.flag(
    options.TOP,
    f"Default: {options.TOP.default} in JSON for TEXT arguments, else 0.",
    metavar="N",
    default=None,
)
@flags.scheduler
@flags.method
@flags.reading()
def classify(
    collection: Collection,
    texts: tuple[str, ...],
    sources: tuple[str, ...],
    output: str | None,
    output_format: str | None,
    explain: bool,
    top: int | None,
    scheduler: str | None,
    method: dict[str, Any],
    read: ReadOptions,
    as_json: bool,
) -> None:
    """Label texts, or answer "none of these". A file streams, and keeps its other columns.

    \b
    ilk classify tickets "I was charged twice" --explain
    ilk classify tickets --input new.csv --output labelled.csv
    ilk classify tickets --input 'logs/*.csv' --output labelled.csv --scheduler local
    """
    if bool(texts) == bool(sources):
        raise click.UsageError("Give either TEXT arguments or --input FILE.")
    to_file = bool(output or output_format)
    if top is None:
        top = options.TOP.default if as_json and texts else 0
    with ExitStack() as stack:
        table = stack.enter_context(Inputs(sources, read, output)) if sources else None
        resumable = scheduler and output and not is_stream(Path(output))
        parts = Path(f"{Path(str(output)).resolve()}.parts") if resumable else None
        stream: Callable[..., Iterator[Prediction]] = collection.stream
        if scheduler is not None:
            stream = functools.partial(
                collection.distribute, scheduler=scheduler, parts=parts, top=top
            )
        show_progress = table is not None and (bool(output) or not sys.stdout.isatty())
        answered = _classified(
            table if table else map(_as_row, texts),
            functools.partial(stream, explain=explain, **method),
            table.fraction_read if table else lambda: None,
            stack.enter_context(progress_bar(show_progress)),
        )
        if not (to_file or as_json):
            views.show_predictions((prediction for _, prediction in answered), top)
            return
        extras = itertools.compress(
            ("probabilities", "neighbors", "passages"), (top, explain, explain)
        )
        merge = _ColumnMerger(table, [*PREDICTION_FIELDS, *extras])
        results = (merge(row, prediction.to_dict(top)) for row, prediction in answered)
        if to_file:
            writer = open_writer(output or "-", merge.columns, output_format, scratch=parts)
            stack.enter_context(writer)(results)
        else:
            for result in results:
                show_json(result)
    if parts:
        discard(parts)
