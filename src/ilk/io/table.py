"""One reader for every format: choose the format, then turn its records into rows."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

from ilk.errors import IlkWarning, InputError, parameter
from ilk.io.binary import read_parquet, read_xlsx
from ilk.io.cells import JSON_DECODER, to_json, to_text
from ilk.io.delimited import looks_like_header, read_delimited
from ilk.io.json_records import read_json, read_json_lines
from ilk.io.options import READ_FORMATS, ReadOptions, column_key, format_by_name
from ilk.io.plain_text import FASTTEXT_LABEL, read_fasttext, read_folder, read_lines
from ilk.io.source import Records, Source, mistake

_FOREIGN_SUFFIXES = {".xls", ".xlsb", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".bz2", ".xz"}
# An array of objects, or brackets alone on the first line. "[urgent] call me" is a plain line.
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*\{\s*"|(\[|\{|\[\s*\{)\s*$)')


class Row(NamedTuple):
    line: int
    """Where the record starts; in Parquet and in a folder, its position from 1."""
    text: str
    labels: tuple[str, ...]
    id: str | None
    """None if no id column was named or its cell is empty. Likewise `group`."""
    group: str | None
    fields: dict[str, Any]
    """Every column of the record under its own name, as JSON-serializable values."""


class Table:
    """The rows of an open file, to be iterated once. Get one from `open_table`."""

    def __init__(self, name: str, records: Records, options: ReadOptions, stack: ExitStack) -> None:
        self.name, self.columns = name, records.columns
        self._records, self._stack, self._separator = records, stack, options.multi_label
        self._by_key = {column_key(column): column for column in self.columns}
        self.label_column = self._find(options.label, "label") or self._by_key.get("label")
        self.text_columns = self._find_text(options)
        self._id_column = self._find(options.id, "id")
        self.group_column = self._find(options.group, "group")
        # In JSON, the first label may come after the records that gave the columns.
        self._label_key = self.label_column or "label"
        self._not_metadata = {*self.text_columns, self._label_key, self._id_column}
        self._not_metadata -= {self.group_column}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __iter__(self) -> Iterator[Row]:
        # This runs for every row, so the usual case (one text, one label, both strings) is inline.
        text_key = self.text_columns[0] if len(self.text_columns) == 1 else None
        label_key, id_key, group_key = self._label_key, self._id_column, self.group_column
        splits, new = self._separator, tuple.__new__
        for line, fields in self._records.records:
            text = fields.get(text_key) if text_key else None
            if type(text) is not str:
                text = self._text(line, fields)
            label = fields.get(label_key, "")
            if type(label) is str and not splits:
                labels: tuple[str, ...] = (label,) if (label := label.strip()) else ()
            else:
                labels = self.labels_in(line, label)
            id = id_key and self._optional(line, id_key, fields)
            group = group_key and self._optional(line, group_key, fields)
            yield new(Row, (line, text, labels, id, group, fields))

    def metadata(self, row: Row) -> dict[str, Any]:
        """The fields other than text, label and id. An object in `metadata` is merged in."""
        others = {key: value for key, value in row.fields.items() if key not in self._not_metadata}
        column = self._by_key.get("metadata", "metadata")
        nested = {} if others.get(column) in (None, "") else others[column]
        if isinstance(nested, str):
            with suppress(ValueError, RecursionError):
                parsed = JSON_DECODER.decode(nested)
                to_json(parsed).encode()  # with a lone surrogate, the cell stays text
                nested = parsed
        if not isinstance(nested, dict):
            return others
        others.pop(column, None)
        return nested | others

    def fraction_read(self) -> float | None:
        """From 0 to 1, or None if the size is unknown, as for a pipe."""
        return self._records.fraction_read()

    def _find(self, name: str | None, option: str) -> str | None:
        if name is not None and column_key(name) not in self._by_key:
            listed = ", ".join(repr(column[:60]) for column in self.columns)
            problem = f"{self.name} has no column {name!r}"
            raise InputError(
                f"{problem}; name one of its columns with {parameter(option)}: {listed}"
            )
        return None if name is None else self._by_key[column_key(name)]

    def _find_text(self, options: ReadOptions) -> tuple[str, ...]:
        if options.text or len(self.columns) != 1 or self.label_column:
            return tuple(str(self._find(name, "text")) for name in options.text or ["text"])
        if self._records.header_is_guess:
            warnings.warn(
                f"{self.name}: {self.columns[0][:60]!r} was taken as the column's name, not as a "
                f"text; confirm that with {parameter('text')}, or put the header 'text' above it",
                IlkWarning,
                stacklevel=2,
            )
        return self.columns

    def _as_text(self, line: int, column: str, value: Any) -> str:
        if isinstance(value, dict | list):
            kind = "an object" if isinstance(value, dict) else "a list"
            problem = f"{column!r} holds {kind} where a text should be"
            raise mistake(self.name, line, f"{problem}; flatten it, or name another column")
        return to_text(int(value) if isinstance(value, float) and value.is_integer() else value)

    def _optional(self, line: int, column: str, fields: dict[str, Any]) -> str | None:
        return self._as_text(line, column, fields.get(column)).strip() or None

    def _text(self, line: int, fields: dict[str, Any]) -> str:
        if fields.keys().isdisjoint(self.text_columns):
            problem = f"the record has no {self.text_columns[0]!r}, only {list(fields)}"
            raise mistake(
                self.name, line, f"{problem}; add it, or name another key with {parameter('text')}"
            )
        parts = (self._as_text(line, column, fields.get(column)) for column in self.text_columns)
        return "\n".join(part for part in parts if part.strip())

    def labels_in(self, line: int, cell: Any) -> tuple[str, ...]:
        if isinstance(cell, str) and self._separator:
            cell = _split_labels(cell, self._separator)
        items = cell if isinstance(cell, list) else [cell]
        labels = (self._as_text(line, self._label_key, item).strip() for item in items)
        return tuple(dict.fromkeys(filter(None, labels)))


def _split_labels(cell: str, separator: str) -> list[Any]:
    """Split a cell, unless it is a list in JSON (as ilk writes) or in Python (as pandas does)."""
    if cell.lstrip().startswith("["):
        for parse in (JSON_DECODER.decode, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(labels := parse(cell.strip()), list):
                    to_json(labels).encode()  # with a lone surrogate, the cell stays text
                    return labels
    return cell.split(separator)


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
            name, records = str(path), read_folder(path, options.encoding)
        else:
            opened = Source(path, stack)
            name, records = opened.name, _read(opened, options)
        return Table(name, records, options, stack)
    except BaseException:
        stack.close()
        raise


def _read(source: Source, options: ReadOptions) -> Records:
    format = options.format or format_by_name(source.path)
    if format == "xlsx":
        return read_xlsx(source, options)
    if format == "parquet":
        return read_parquet(source)
    if format is None and source.path.suffix.lower() in _FOREIGN_SUFFIXES:
        raise InputError(
            f"{source.name} is in a format that ilk cannot read; save it as CSV or xlsx"
        )
    lines = source.lines(options.encoding)
    if first := next(lines, ""):
        lines = chain([first], lines)
    match format or _format_by_content(first, options):
        case "csv":
            return read_delimited(source, lines, ",", options)
        case "tsv":
            return read_delimited(source, lines, "\t", options)
        case "jsonl" if not _JSON_DOCUMENT.match(first):
            return read_json_lines(source, lines, options)
        case "json" | "jsonl":
            return read_json(source, lines, options)
        case "fasttext":
            return read_fasttext(source, lines)
        case _:
            return read_lines(source, lines)


def _format_by_content(first_line: str, options: ReadOptions) -> str:
    if re.match(r'\s*\{\s*"', first_line):
        return "jsonl"
    if _JSON_DOCUMENT.match(first_line):
        return "json"
    if FASTTEXT_LABEL.search(first_line):
        return "fasttext"
    names_columns = any(column_key(name) != "text" for name in options.named_columns)
    # A header shows its own delimiter. Under a lone "text", commas are then part of the texts.
    return "tsv" if names_columns or looks_like_header(first_line, options) else "lines"
