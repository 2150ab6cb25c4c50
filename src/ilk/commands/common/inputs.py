"""Files named on the command line, as examples and texts. Errors name the file and the line."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ilk import Collection, Example, limits
from ilk.errors import InputError, quote, warn
from ilk.io import ReadOptions, Row, Table, Texts, open_table
from ilk.io.cells import scalar_text
from ilk.io.options import column_key
from ilk.records import PREDICTION_FIELDS
from ilk.validation import as_name, text_at, with_none

Stored = Callable[[], Iterable[Example]]
"""Gives a collection's examples, if they are needed."""

INPUT_PREFIX = "input_"
"""What `classify` puts before the name of an input column that is named like a result."""


@dataclass(frozen=True)
class Examples:
    rows: list[Example]
    group: str | None
    """The group column's name, as the files spell it."""


def for_collection(options: ReadOptions, collection: Collection) -> ReadOptions:
    """A multi-label collection's label cells are split as at its build, unless told otherwise."""
    if options.multi_label or not collection.multi_label:
        return options
    # With any separator at all, a cell that holds a JSON list, as in an export, is read as one.
    return replace(options, multi_label=collection.summary().separator or "\n")


def split_labels(label: str, separator: str | None, collection: Collection) -> list[str] | str:
    """A LABEL argument, read as a file's label cell would be."""
    separator = for_collection(ReadOptions(multi_label=separator), collection).multi_label
    return label.split(separator) if separator else label


def checked_texts(table: Table) -> Iterator[Texts]:
    for each in table.texts():
        if max(map(len, each.texts)) > limits.TEXT_CHARACTERS:
            for line, text in zip(each.batch.lines, each.texts, strict=True):
                text_at(text, f"{table.name}, line {line}: the text")
        yield each


def texts_of_files(files: Sequence[str], read: ReadOptions) -> Iterator[str]:
    """Lazily, one file after another."""
    for file in expand(files):
        with open_table(file, read) as table:
            yield from all_texts(table)


def all_texts(table: Table) -> Iterator[str]:
    return chain.from_iterable(each.texts for each in checked_texts(table))


def expand(files: Sequence[str], output: str | None = None) -> list[str]:
    """Replace each name that does not exist by the files that match it as a pattern, if any do.

    `output` never matches, or a second run would read what the first wrote.
    """
    names, written = [], output and os.path.realpath(output)
    for file in files:
        found = [] if os.path.lexists(file) else glob.glob(file, recursive=True)  # noqa: PTH207
        names += sorted(name for name in found if os.path.realpath(name) != written) or [file]
    return names


class Inputs(ExitStack):
    """Several files as one table. Only one is open at a time, except for pipes."""

    def __init__(self, files: Sequence[str], options: ReadOptions, output: str | None) -> None:
        super().__init__()
        self._files = expand(files, output)
        self._options = options
        self._done = 0
        self._open: dict[int, Table] = {}
        self.columns: list[str] = []
        with ExitStack() as kept:
            for place, file in enumerate(self._files):
                table = kept.enter_context(open_table(file, options))
                self.columns = list(dict.fromkeys([*self.columns, *table.columns]))
                if place == 0:
                    self.text_columns = table.text_columns
                elif table.text_columns != self.text_columns:
                    raise InputError(
                        f"{table.name} has its texts in {quote(table.text_columns[0])}, and "
                        f"{self._files[0]} in {quote(self.text_columns[0])}; name the columns alike"
                    )
                if place and Path(file).is_file():
                    table.__exit__()
                else:
                    self._open[place] = table
            self.push(kept.pop_all())

    def __iter__(self) -> Iterator[Texts]:
        for place, file in enumerate(self._files):
            self._done = place
            if place not in self._open:
                self._open[place] = open_table(file, self._options)
            with self._open[place] as table:
                yield from checked_texts(table)
            del self._open[place]

    def fraction_read(self) -> float | None:
        table = self._open.get(self._done)
        fraction = table.fraction_read() if table else 1.0
        return None if fraction is None else (self._done + fraction) / len(self._files)


def read_examples(
    files: Sequence[str],
    options: ReadOptions,
    need_labels: bool = False,
    stored: Stored = tuple,
) -> Examples:
    """A column `id` that holds the ids of `stored` examples is left out of the metadata."""
    examples: list[Example] = []
    group = None
    seen: dict[str, str] = {}
    for file in expand(files):
        with open_table(file, options) as table:
            start, group = len(examples), group or table.group_column
            if not options.labels:
                refuse_predictions(table)
            rows = list(table)
            own_ids = _column_of_ids(rows, table, stored)
            for row in rows:
                where = f"{table.name}, line {row.line}"
                text_at(row.text, f"{where}: the text")
                if own_ids:
                    row.fields.pop(own_ids, None)
                for label in row.labels:
                    as_name(label, f"{where}: the label")
                if options.id and row.id is None:
                    raise InputError(f"{where} has no id; fill it in, or leave out --id")
                if row.id and seen.setdefault(row.id, where) is not where:
                    raise InputError(
                        f"{where} repeats the id {quote(row.id)} of {seen[row.id]}; "
                        "make the ids unique, or leave out --id"
                    )
                metadata = table.metadata(row) | ({group: row.group} if group else {})
                examples.append(Example(row.text, row.labels, row.id, metadata))
            if len(examples) > start and not any(e.labels for e in examples[start:]):
                _no_labels(table, need_labels)
    return Examples(with_none(examples, options.none_label), group)


def refuse_predictions(table: Table) -> None:
    """In the output of `classify`, `label` is ilk's own guess, which would pass for the truth."""
    by_key = {column_key(column): column for column in table.columns}
    given = [name for key, name in by_key.items() if re.fullmatch(f"({INPUT_PREFIX})+label", key)]
    evidence = {"best", "probability", "familiarity"} & by_key.keys()
    if "label" not in by_key or not (given or len(evidence) > 1):
        return
    others = [name for key, name in by_key.items() if key not in PREDICTION_FIELDS]
    if given:
        truth = f"name the true labels with --label {shlex.quote(max(given, key=len))}"
    elif others := [quote(name) for name in others if name not in table.text_columns]:
        truth = f"name the column of true labels with --label ({', '.join(others[:20])})"
    else:
        truth = "it has no column of true labels, so add one"
    raise InputError(
        f"{table.name} is an output of `classify`, and its 'label' holds ilk's own answers; "
        f"{truth}, or pass --label label if you have checked those answers"
    )


def _column_of_ids(rows: Sequence[Row], table: Table, stored: Stored) -> str:
    """The column `id`, if it holds ids of `stored` and does not just repeat their metadata."""
    column = next((name for name in table.columns if column_key(name) == "id"), "")
    if not column:
        return ""
    own = {(e.id, e.text) for e in stored() if e.metadata.get(column) != e.id}
    return column if any((scalar_text(r.fields.get(column)), r.text) in own for r in rows) else ""


def read_labelled(
    file: str, options: ReadOptions, collection: Collection, stored: Stored = tuple
) -> list[Example]:
    """A file's examples, which must have labels if the collection's do."""
    need_labels = bool(collection.summary().labels)
    return read_examples([file], for_collection(options, collection), need_labels, stored).rows


def _no_labels(table: Table, need_labels: bool) -> None:
    others = [quote(name) for name in table.columns if name not in table.text_columns]
    remedy = f"; name the label column with --label: {', '.join(others[:20])}" if others else ""
    if need_labels:
        raise InputError(f"{table.name} has no labels{remedy or '; add a column called label'}")
    if others:
        warn(f"{table.name} has no labels{remedy}")


def read_texts(file: str, options: ReadOptions) -> list[str]:
    """The texts of a second file, which need not have the first one's columns or format."""
    options = ReadOptions(text=options.text if options.header else (), encoding=options.encoding)
    try:
        table = open_table(file, options)
    except InputError:
        if not options.text or file == "-":
            raise
        table = open_table(file, replace(options, text=()))
    with table:
        return list(all_texts(table))


def read_descriptions(file: str, encoding: str) -> dict[str, str]:
    """From a table with the columns `label` and `description`."""
    descriptions: dict[str, str] = {}
    with open_table(file, ReadOptions(("description",), "label", encoding=encoding)) as table:
        for row in table:
            if len(row.labels) != 1 or row.labels[0] in descriptions:
                raise InputError(f"{table.name}, line {row.line}: give each row a label of its own")
            descriptions[row.labels[0]] = row.text
    return descriptions
