"""`ilk classify`."""

import functools
import gc
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

import click

from ilk import Collection, Prediction, options
from ilk.commands.common import flags, views
from ilk.commands.common.fallback import deferring
from ilk.commands.common.inputs import INPUT_PREFIX, Inputs
from ilk.commands.common.terminal import progress_bar, say
from ilk.io import Batch, ReadOptions, Texts, open_writer
from ilk.io.options import column_key
from ilk.io.text_rows import json_objects
from ilk.io.writer import is_stream
from ilk.pipelines.dask import discard
from ilk.records import PREDICTION_FIELDS, Progress

LARGE_FILE = 2_000  # texts

ClassifyBatches = Callable[[Iterable[Sequence[str]]], Iterator[list[Prediction]]]

# Python looks for cycles after every 700 new objects. Rows and predictions have none, and looking
# through them would be a sixth of the time under the method `fast`.
GARBAGE_THRESHOLD = 200_000


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(GARBAGE_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class _ColumnMerger:
    """Puts results beside the input's columns. One that is named like a result gets a prefix."""

    def __init__(self, table: Inputs | None, top: int, explain: bool, deferred: bool) -> None:
        extras = ("probabilities", "neighbors", "passages", "from_fallback")
        self._top, self._extras = (
            top,
            list(itertools.compress(extras, (top, explain, explain, deferred))),
        )
        results = [*PREDICTION_FIELDS, *self._extras]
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
                name = f"{INPUT_PREFIX}{name}"
            self._taken.add(column_key(name))
            self._names[column] = name
        return self._names[column]

    def __call__(self, batch: Batch, predictions: Sequence[Prediction]) -> Batch:
        columns = {self._name(column): cells for column, cells in batch.columns.items()}
        columns |= {name: list(map(attrgetter(name), predictions)) for name in PREDICTION_FIELDS}
        if self._extras:
            results = [prediction.to_dict(self._top) for prediction in predictions]
            columns |= {name: [result.get(name) for result in results] for name in self._extras}
        return Batch(batch.lines, columns, batch.has_absent)


def _regrouped(
    classify: Callable[[Iterable[str]], Iterator[Prediction]], batches: Iterable[Sequence[str]]
) -> Iterator[list[Prediction]]:
    """The predictions of a function that takes single texts, in the batches of their texts."""
    to_classify, to_count = itertools.tee(batches)
    predictions = classify(itertools.chain.from_iterable(to_classify))
    for batch in to_count:
        yield list(itertools.islice(predictions, len(batch)))
    next(predictions, None)  # so that it ends, and releases its cluster


def _classified(
    inputs: Iterable[Texts],
    classify: ClassifyBatches,
    fraction_read: Callable[[], float | None],
    progress: Progress,
) -> Iterator[tuple[Batch, list[Prediction]]]:
    """Each batch with its predictions. Batches wait here while a cluster reads ahead."""
    waiting: deque[Batch] = deque()
    done = 0

    def report() -> None:
        read, fraction = done + sum(map(len, waiting)), fraction_read()
        progress("Classifying", done, round(read / fraction) if fraction else 0)

    def texts() -> Iterator[Sequence[str]]:
        for each in inputs:
            waiting.append(each.batch)
            if not done and len(waiting) == 1:
                report()
            yield each.texts

    for predictions in classify(texts()):
        done += len(predictions)
        batch = waiting.popleft()
        report()
        yield batch, predictions
        sys.stdout.flush()  # the next batch of a pipe may be long in coming


def _naming_learn(
    collection: Collection, answered: Iterable[tuple[Batch, list[Prediction]]]
) -> Iterator[tuple[Batch, list[Prediction]]]:
    """Say once that `learn` would help, if a large file mostly misses the fast lane."""
    count = on_lane = 0
    for batch, predictions in answered:
        if count < LARGE_FILE:
            count += len(predictions)
            on_lane += sum(prediction.on_fast_lane for prediction in predictions)
            if count >= LARGE_FILE and 2 * on_lane < count and not collection.info().traffic:
                say("Most of these texts miss the fast lane. `ilk learn` on them can widen it.")
        yield batch, predictions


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
@flags.output_encoding
@flags.flag(options.EXPLAIN)
@flags.flag(
    options.TOP,
    f"Default: {options.TOP.default} in JSON for TEXT arguments, else 0.",
    metavar="N",
    default=None,
)
@flags.scheduler
@deferring
@flags.method
@flags.reading()
def classify(
    collection: Collection,
    texts: tuple[str, ...],
    sources: tuple[str, ...],
    output: str | None,
    output_format: str | None,
    output_encoding: str | None,
    explain: bool,
    top: int | None,
    scheduler: str | None,
    fallback: dict[str, Any],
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
    if fallback and scheduler is not None:
        raise click.UsageError("Give --fallback or --scheduler, not both.")
    to_file = bool(output or output_format or output_encoding)
    if top is None:
        top = options.TOP.default if as_json and texts else 0
    with _rare_garbage_collection(), ExitStack() as stack:
        table = stack.enter_context(Inputs(sources, read, output)) if sources else None
        resumable = scheduler and output and not is_stream(Path(output))
        parts = Path(f"{Path(str(output)).resolve()}.parts") if resumable else None
        asked = {"explain": explain, **method}
        stream: ClassifyBatches = functools.partial(collection.stream_batches, **asked)
        if fallback:
            stream = functools.partial(
                map, functools.partial(collection.classify, **asked, **fallback)
            )
        if scheduler is not None:
            on_cluster = functools.partial(
                collection.distribute, scheduler=scheduler, parts=parts, top=top, **asked
            )
            stream = functools.partial(_regrouped, on_cluster)
        show_progress = table is not None and (bool(output) or not sys.stdout.isatty())
        answered = _classified(
            table or [Texts(Batch(range(len(texts)), {}), texts)],
            stream,
            table.fraction_read if table else lambda: None,
            stack.enter_context(progress_bar(show_progress)),
        )
        if table and method["method"] == "blend" and method["fast_lane"] and not method["where"]:
            answered = _naming_learn(collection, answered)
        merge = _ColumnMerger(table, top, explain, bool(fallback))
        results = itertools.starmap(merge, answered)
        if to_file:
            writer = open_writer(
                output or "-", merge.columns, output_format, parts, output_encoding
            )
            write = stack.enter_context(writer)
            for batch in results:
                write(batch)
        elif as_json:
            for batch in results:
                sys.stdout.write("\n".join([*json_objects(batch, ascii_only=True), ""]))
        else:
            views.show_predictions((predictions for _, predictions in answered), top)
    if parts:
        discard(parts)
