"""One writer per format. Each yields a function that takes a row, and ends the file on success."""

import csv
import io
import json
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import IO, Any

from ilk.errors import missing_extra
from ilk.io.cells import escape_formula, escape_xlsx, jsonable, to_json, to_text

Put = Callable[[Mapping[str, Any]], object]

# From Excel's published limits. openpyxl cuts a longer cell silently.
_XLSX_MAX_ROWS = 1_048_576
_XLSX_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_INTEGER = 10**15 - 1  # Excel keeps 15 digits, and so does a double
_PARQUET_GROUP_BYTES = 2**23  # bounds memory, and is large enough to compress well


class DoesNotFitError(Exception):
    """The format cannot hold a value."""


def _cell(value: Any) -> Any:
    """Empty cells and plain numbers need no escape, and the csv module writes them faster."""
    kind = type(value)
    if value is None or kind is int or (kind is float and math.isfinite(value)):
        return value
    return escape_formula(value if kind is str else to_text(value))


@contextmanager
def _delimited(file: IO[bytes], columns: Sequence[str], delimiter: str) -> Iterator[Put]:
    encoder = SimpleNamespace(write=lambda line: file.write(line.encode()))
    writer = csv.writer(encoder, delimiter=delimiter)
    writer.writerow([escape_formula(column.strip()) for column in columns])
    yield lambda row: writer.writerow(map(_cell, map(row.get, columns)))


@contextmanager
def _json_lines(file: IO[bytes], columns: Sequence[str]) -> Iterator[Put]:
    yield lambda row: file.write(f"{to_json(row)}\n".encode())


@contextmanager
def _json(file: IO[bytes], columns: Sequence[str]) -> Iterator[Put]:
    written = count()
    file.write(b"[")
    yield lambda row: file.write(f"{',' if next(written) else ''}\n{to_json(row)}".encode())
    file.write(b"\n]\n")


def _scalar(value: Any) -> str | float | None:
    """What a typed cell can hold: lists, objects and very long integers become text."""
    value = jsonable(value)
    too_long = isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER
    return to_json(value) if too_long or isinstance(value, list | dict) else value


@contextmanager
def _xlsx(file: IO[bytes], columns: Sequence[str]) -> Iterator[Put]:
    try:
        import openpyxl
    except ImportError as error:
        raise missing_extra("Writing xlsx", "xlsx") from error
    book = openpyxl.Workbook(write_only=True)
    sheet, row_numbers = book.create_sheet(), count(2)

    def as_cell(column: str, value: Any) -> Any:
        if not isinstance(value := _scalar(value), str):
            return value
        text = escape_xlsx(value)
        if len(text.encode("utf-16-le")) // 2 > _XLSX_MAX_CELL_LENGTH:
            limit = f"{_XLSX_MAX_CELL_LENGTH:,}"
            raise DoesNotFitError(f"{column!r} is longer than the {limit} characters of a cell")
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # else "=1+1" is a formula and "#N/A" an error
        return cell

    def put(row: Mapping[str, Any]) -> None:
        if next(row_numbers) > _XLSX_MAX_ROWS:
            raise DoesNotFitError(f"a sheet holds only {_XLSX_MAX_ROWS:,} rows")
        sheet.append([as_cell(column, row.get(column)) for column in columns])

    try:
        sheet.append([as_cell(column, column) for column in columns])
        yield put
    finally:
        sheet.close()
    book.save(packed := io.BytesIO())  # the zip writer seeks, which `file` may not allow
    file.write(packed.getbuffer())


def _parquet_column(arrow_type: str, cells: Sequence[Any]) -> list[Any]:
    as_text = arrow_type == "string"
    return [to_text(cell) if as_text and cell is not None else cell for cell in cells]


@contextmanager
def _parquet(file: IO[bytes], columns: Sequence[str]) -> Iterator[Put]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("Writing Parquet", "parquet") from error
    kinds: list[set[type]] = [set() for _ in columns]

    def arrow_type(seen: set[type]) -> str:
        seen = seen - {type(None)}
        if seen in ({float}, {int, float}):
            return "double"
        return "int64" if seen == {int} else "bool" if seen == {bool} else "string"

    # A column's type is known only after its last row, so the rows wait on disk until then.
    with tempfile.TemporaryFile() as spool:

        def put(row: Mapping[str, Any]) -> None:
            cells = [_scalar(row.get(column)) for column in columns]
            for seen, cell in zip(kinds, cells, strict=True):
                seen.add(type(cell))
            spool.write(f"{to_json(cells)}\n".encode())

        yield put
        spool.seek(0)
        types = [arrow_type(seen) for seen in kinds]
        schema = pyarrow.schema(list(zip(columns, types, strict=True)))
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            while lines := spool.readlines(_PARQUET_GROUP_BYTES):
                by_column = zip(*map(json.loads, lines), strict=True)
                arrays = list(map(_parquet_column, types, by_column))
                writer.write_table(pyarrow.table(arrays, schema=schema))


SINKS: dict[str, Callable[[IO[bytes], Sequence[str]], AbstractContextManager[Put]]] = {
    "csv": partial(_delimited, delimiter=","),
    "tsv": partial(_delimited, delimiter="\t"),
    "jsonl": _json_lines,
    "json": _json,
    "xlsx": _xlsx,
    "parquet": _parquet,
}
