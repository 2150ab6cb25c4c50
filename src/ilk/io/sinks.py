"""One writer per format. Each yields a function that takes a batch, and then ends the file."""

import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain, repeat
from typing import IO, Any

from ilk.errors import missing_extra
from ilk.io.batch import Batch
from ilk.io.cells import escape_xlsx, jsonable, to_json, to_text
from ilk.io.text_rows import delimited_text, json_objects

Put = Callable[[Batch], object]
Write = Callable[[str], object]

# From Excel's published limits. openpyxl cuts a longer cell silently.
_XLSX_MAX_ROWS = 1_048_576
_XLSX_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_INTEGER = 10**15 - 1  # Excel keeps 15 digits, and so does a double
_PARQUET_GROUP_BYTES = 2**23  # bounds memory, and is large enough to compress well


class DoesNotFitError(Exception):
    """The format cannot hold a value of this row, counted from 1."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


@contextmanager
def _delimited(write: Write, columns: Sequence[str], delimiter: str) -> Iterator[Put]:
    write(delimited_text([[column.strip()] for column in columns], delimiter))
    yield lambda batch: write(delimited_text(list(map(batch.column, columns)), delimiter))


@contextmanager
def _json_lines(write: Write, columns: Sequence[str]) -> Iterator[Put]:
    yield lambda batch: write("\n".join([*json_objects(batch), ""]))


@contextmanager
def _json(write: Write, columns: Sequence[str]) -> Iterator[Put]:
    separators = chain(["\n"], repeat(",\n"))
    write("[")
    yield lambda batch: write(next(separators) + ",\n".join(json_objects(batch)))
    write("\n]\n")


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
    sheet, written = book.create_sheet(), 0

    def as_cell(column: str, value: Any) -> Any:
        if not isinstance(value := _scalar(value), str):
            return value
        text = escape_xlsx(value)
        if len(text.encode("utf-16-le")) // 2 > _XLSX_MAX_CELL_LENGTH:
            limit = f"{_XLSX_MAX_CELL_LENGTH:,}"
            problem = f"{column!r} is longer than the {limit} characters of a cell"
            raise DoesNotFitError(written, problem)
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # else "=1+1" is a formula and "#N/A" an error
        return cell

    def put(batch: Batch) -> None:
        nonlocal written
        for row in batch.rows():
            if (written := written + 1) >= _XLSX_MAX_ROWS:  # the header is a row too
                raise DoesNotFitError(written, f"a sheet holds only {_XLSX_MAX_ROWS:,} rows")
            sheet.append([as_cell(column, row.get(column)) for column in columns])

    try:
        sheet.append([as_cell(column, column) for column in columns])
        yield put
    finally:
        sheet.close()
    book.save(packed := io.BytesIO())  # the zip writer seeks, which `file` may not allow
    file.write(packed.getbuffer())


def _parquet_column(arrow_type: str, cells: Iterable[Any]) -> list[Any]:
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

        def put(batch: Batch) -> None:
            by_column = [list(map(_scalar, batch.column(column))) for column in columns]
            for seen, cells in zip(kinds, by_column, strict=True):
                seen.update(map(type, cells))
            spool.write(f"{to_json(by_column)}\n".encode())

        yield put
        spool.seek(0)
        types = [arrow_type(seen) for seen in kinds]
        schema = pyarrow.schema(list(zip(columns, types, strict=True)))
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            while lines := spool.readlines(_PARQUET_GROUP_BYTES):
                parts = zip(*map(json.loads, lines), strict=True)
                by_column = map(chain.from_iterable, parts)
                arrays = list(map(_parquet_column, types, by_column))
                writer.write_table(pyarrow.table(arrays, schema=schema))


TEXT_SINKS: dict[str, Callable[[Write, Sequence[str]], AbstractContextManager[Put]]] = {
    "csv": partial(_delimited, delimiter=","),
    "tsv": partial(_delimited, delimiter="\t"),
    "jsonl": _json_lines,
    "json": _json,
}
BINARY_SINKS = {"xlsx": _xlsx, "parquet": _parquet}
