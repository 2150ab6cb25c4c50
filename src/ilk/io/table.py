"""One reader for every format: turn a file's records into texts, labels and metadata."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from ilk.errors import InputError, parameter, quote
from ilk.io.batch import ABSENT, Batch
from ilk.io.cells import JSON_DECODER, scalar_text, to_json
from ilk.io.columns import Column, Columns
from ilk.io.formats import read_records
from ilk.io.labels import are_flags, are_vectors, flagged, labels_in, plain_text
from ilk.io.options import READ_FORMATS, ReadOptions
from ilk.io.plain_text import read_folder
from ilk.io.source import Records, Source, mistake

Result = TypeVar("Result")


class Row(NamedTuple):
    line: int
    """Where the record starts; in a format without lines, its position from 1."""
    text: str
    labels: tuple[str, ...]
    id: str | None
    """None if no id column was named or its cell is empty. Likewise `group`."""
    group: str | None
    fields: dict[str, Any]
    """Every column of the record under its own name, as JSON-serializable values."""


class Texts(NamedTuple):
    """Rows that were read together, and the text of each."""

    batch: Batch
    texts: Sequence[str]


class Table:
    """The rows of an open file, to be iterated once. Get one from `open_table`."""

    def __init__(self, name: str, records: Records, options: ReadOptions, stack: ExitStack) -> None:
        self.name, self.columns = name, records.columns
        self._records, self._options, self._stack = records, options, stack
        self._used = used = Columns(name, records, options)
        self.text_columns = tuple(column.name for column in used.text)
        self.label_columns = tuple(column.name for column in used.labels)
        self.group_column = used.group.name if used.group else None
        # In JSON, the first label may come after the records that gave the columns.
        self._labels = used.labels or (Column("label"),)
        self._are_flags: dict[Column, bool | None] = {}
        self._not_metadata = {c.name for c in (*used.text, *self._labels, used.id) if c}
        self._not_metadata.discard(self.group_column or "")
        self._paths_found: dict[str, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def texts(self) -> Iterator[Texts]:
        """The quick way through a file, for a caller that needs no labels.

        From a pipe, a batch holds the rows that have arrived.
        """
        for number, batch in enumerate(filter(None, self._records.batches)):
            if number == 0 and self._used.order_is_assumed:
                self._check_order(batch)
            yield Texts(batch, self._texts(batch))
        for path, found in self._paths_found.items():
            if not found:
                raise InputError(f"{self.name}: no record has {path!r}; check that path")

    def __iter__(self) -> Iterator[Row]:
        for batch, texts in self.texts():
            by_column = [self._labels_of(column, batch) for column in self._labels]
            labels = [_distinct(*found) for found in zip(*by_column, strict=True)]
            ids = self._names(self._used.id, "id", batch)
            groups = self._names(self._used.group, "group", batch)
            yield from map(Row, batch.lines, texts, labels, ids, groups, batch.rows())

    def metadata(self, row: Row) -> dict[str, Any]:
        """The fields other than text, label and id. An object in `metadata` is merged in."""
        others = {key: value for key, value in row.fields.items() if key not in self._not_metadata}
        column = self._used.by_key.get("metadata", "metadata")
        nested = {} if others.get(column) in (None, "") else others[column]
        if isinstance(nested, str):
            with suppress(ValueError, RecursionError):
                parsed = JSON_DECODER.decode(nested)
                to_json(parsed).encode()  # with a lone surrogate, the cell stays text
                nested = parsed
        if not isinstance(nested, dict):
            return others
        others.pop(column, None)
        # An export has its group in both places, and only the object keeps the value's type.
        same = {key for key in nested if scalar_text(nested[key]) == scalar_text(others.get(key))}
        return nested | {key: value for key, value in others.items() if key not in same}

    def fraction_read(self) -> float | None:
        """From 0 to 1, or None if the size is unknown, as for a pipe."""
        return self._records.fraction_read()

    def labels_in(self, line: int, cell: Any) -> tuple[str, ...]:
        """A cell of any column, read as a label cell is."""
        return _distinct(*self._each([line], [cell], self._label_reader(self._labels[0])))

    def _each(
        self, lines: Sequence[int], cells: Sequence[Any], read: Callable[[Any], Result]
    ) -> list[Result]:
        """`read` of each cell. Its errors get the file's name and the line."""
        results: list[Result] = []
        try:
            results.extend(map(read, cells))
        except InputError as error:
            raise mistake(self.name, lines[len(results)], str(error)) from None
        return results

    def _cells(self, column: Column, batch: Batch) -> Sequence[Any]:
        """With None where a record has none."""
        if not column.steps:
            return batch.column(column.key)
        cells = column.cells(batch)
        found = any(cell is not ABSENT and cell not in (None, []) for cell in cells)
        self._paths_found[column.name] = self._paths_found.get(column.name) or found
        return [None if cell is ABSENT else cell for cell in cells]

    def _check_order(self, batch: Batch) -> None:
        first, second = (len(set(cells)) for cells in batch.columns.values())
        if first < second:
            raise InputError(
                f"{self.name}: the second column varies more than the first, so it may be the "
                f"text; name the columns, as in {parameter('text', '2')} {parameter('label', '1')}"
            )

    def _texts(self, batch: Batch) -> Sequence[str]:
        columns = [self._cells(column, batch) for column in self._used.text]
        if len(columns) == 1 and set(map(type, columns[0])) == {str}:
            return columns[0]
        for place, cells in enumerate(zip(*(c.cells(batch) for c in self._used.text), strict=True)):
            if all(cell is ABSENT for cell in cells):
                keys = [key for key, column in batch.columns.items() if column[place] is not ABSENT]
                raise mistake(
                    self.name,
                    batch.lines[place],
                    f"the record has no {self.text_columns[0]!r}, only {keys}; "
                    f"add it, or name another key with {parameter('text')}",
                )
        return self._each(batch.lines, list(zip(*columns, strict=True)), self._joined)

    def _joined(self, cells: Sequence[Any]) -> str:
        parts = []
        for column, cell in zip(self._used.text, cells, strict=True):
            is_gathered = column.steps or column.key in self._records.repeated
            items = cell if is_gathered and isinstance(cell, list) else [cell]
            parts += [plain_text(item, column.name, "text") for item in items]
        return parts[0] if len(parts) == 1 else "\n".join(filter(str.strip, parts))

    def _names(self, column: Column | None, option: str, batch: Batch) -> Sequence[str | None]:
        if column is None:
            return [None] * len(batch)
        cells, name = self._cells(column, batch), column.name
        return self._each(batch.lines, cells, lambda c: plain_text(c, name, option).strip() or None)

    def _label_reader(self, column: Column) -> Callable[[Any], list[str]]:
        name, options = column.name, self._options
        return lambda cell: labels_in(cell, name, options.multi_label, options.label_names)

    def _labels_of(self, column: Column, batch: Batch) -> list[list[str]]:
        cells, names = self._cells(column, batch), self._options.label_names
        if len(self._labels) > 1 and not names and self._are_flags.get(column) is None:
            self._are_flags[column] = are_flags(cells)
        if self._are_flags.get(column):
            label = column.steps[-1] if column.steps else column.key
            return self._each(batch.lines, cells, lambda cell: flagged(cell, label))
        if not names and are_vectors(cells):
            line, cell = next(each for each in zip(batch.lines, cells, strict=True) if each[1])
            raise mistake(
                self.name,
                line,
                f"{column.name!r} holds {quote(cell)}, a one-hot vector and not label names; "
                f"name its positions, as in {parameter('label_names', ['first', 'second'])}",
            )
        return self._each(batch.lines, cells, self._label_reader(column))


def _distinct(*lists: list[str]) -> tuple[str, ...]:
    return tuple({label: None for labels in lists for label in labels if label})


def open_table(source: str | Path, options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    """Open a file, a folder with one subfolder per label, or `-` for standard input.

    Raises InputError: here for a bad file or header, and during iteration for a bad row.
    """
    if options.format not in (None, *READ_FORMATS):
        known = ", ".join(READ_FORMATS)
        raise InputError(
            f"unknown format {options.format!r}; give {parameter('format')} one of {known}"
        )
    if options.multi_label == "":
        raise InputError(
            f"the label separator is empty; give {parameter('multi_label')} one, such as ','"
        )
    if source == "":
        raise InputError("the file name is empty; name a file, or - for standard input")
    path = Path(source)
    stack = ExitStack()
    try:
        if str(path) != "-" and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir may raise)
            name, records = str(path), read_folder(path, options)
        else:
            opened = Source(path, stack)
            name, records = opened.name, read_records(opened, options)
        return Table(name, records, options, stack)
    except BaseException:
        stack.close()
        raise
