"""Files named on the command line, as examples and texts. Errors name the file and the line."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ilk import Collection, Example, limits
from ilk.errors import InputError, quote, warn
from ilk.io import ReadOptions, Row, Table, open_table
from ilk.validation import as_name, text_at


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


def checked_rows(table: Table) -> Iterator[Row]:
    for row in table:
        if len(row.text) > limits.TEXT_CHARACTERS:
            text_at(row.text, f"{table.name}, line {row.line}: the text")
        yield row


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

    def __iter__(self) -> Iterator[Row]:
        for place, file in enumerate(self._files):
            self._done = place
            if place not in self._open:
                self._open[place] = open_table(file, self._options)
            with self._open[place] as table:
                yield from checked_rows(table)
            del self._open[place]

    def fraction_read(self) -> float | None:
        table = self._open.get(self._done)
        fraction = table.fraction_read() if table else 1.0
        return None if fraction is None else (self._done + fraction) / len(self._files)


def read_examples(
    files: Sequence[str], options: ReadOptions, need_labels: bool = False
) -> Examples:
    examples: list[Example] = []
    group = None
    seen: dict[str, str] = {}
    for file in expand(files):
        with open_table(file, options) as table:
            start, group = len(examples), group or table.group_column
            for row in checked_rows(table):
                where = f"{table.name}, line {row.line}"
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
    return Examples(examples, group)


def read_labelled(file: str, options: ReadOptions, collection: Collection) -> list[Example]:
    """A file's examples, which must have labels if the collection's do."""
    need_labels = bool(collection.summary().labels)
    return read_examples([file], for_collection(options, collection), need_labels).rows


def _no_labels(table: Table, need_labels: bool) -> None:
    others = [quote(name) for name in table.columns if name not in table.text_columns]
    remedy = f"; name the label column with --label: {', '.join(others[:20])}" if others else ""
    if need_labels:
        raise InputError(f"{table.name} has no labels{remedy or '; add a column called label'}")
    if others:
        warn(f"{table.name} has no labels{remedy}")


def read_texts(file: str, options: ReadOptions) -> list[str]:
    """The texts of a second file, which need not have the first one's columns or format."""
    options = ReadOptions(text=options.text, encoding=options.encoding)
    try:
        table = open_table(file, options)
    except InputError:
        if not options.text or file == "-":
            raise
        table = open_table(file, replace(options, text=()))
    with table:
        return [row.text for row in checked_rows(table)]


def read_descriptions(file: str, encoding: str) -> dict[str, str]:
    """From a table with the columns `label` and `description`."""
    descriptions: dict[str, str] = {}
    with open_table(file, ReadOptions(("description",), "label", encoding=encoding)) as table:
        for row in table:
            if len(row.labels) != 1 or row.labels[0] in descriptions:
                raise InputError(f"{table.name}, line {row.line}: give each row a label of its own")
            descriptions[row.labels[0]] = row.text
    return descriptions
