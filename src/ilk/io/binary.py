"""Read xlsx and Parquet, each through its optional library."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from ilk.errors import IlkError, IlkWarning, InputError, missing_extra, parameter
from ilk.io.cells import jsonable, unescape_xlsx
from ilk.io.header import (
    HEADER_SEARCH_ROWS,
    column_names,
    count_filled,
    count_known,
    is_header,
    match_rows,
)
from ilk.io.options import ReadOptions
from ilk.io.source import Record, Records, Source, mistake

_PARQUET_BATCH_ROWS = 1024  # small, as a row may hold a whole document


@contextmanager
def _reading(name: str, format: str) -> Iterator[None]:
    """Both libraries raise errors of many types at a damaged file."""
    try:
        yield
    except (IlkError, IlkWarning, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{name} is damaged or is not {format} ({cause}); "
            f"save it again, or name its {parameter('format')}"
        ) from error


def read_parquet(source: Source) -> Records:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("Reading Parquet", "parquet") from error
    with _reading(source.name, "Parquet"):
        file = pyarrow.parquet.ParquetFile(source.seekable())
        columns = column_names(source.name, file.schema_arrow.names)
    done, total = 0, file.metadata.num_rows

    def records() -> Iterator[Record]:
        nonlocal done
        with _reading(source.name, "Parquet"):
            for batch in file.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False):
                for cells in zip(*(jsonable(column.to_pylist()) for column in batch), strict=True):
                    done += 1
                    yield done, dict(zip(columns, cells, strict=False))

    return Records(columns, records(), lambda: done / total if total else 1.0)


def read_xlsx(source: Source, options: ReadOptions) -> Records:
    """Read the first visible sheet with a known header, else the first that is not empty."""
    try:
        import openpyxl
    except ImportError as error:
        raise missing_extra("Reading xlsx", "xlsx") from error
    file = source.seekable()

    def load(results: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=results)
        source.stack.callback(book.close)
        return book

    with _reading(source.name, "xlsx"):
        sheets = [sheet for sheet in load(False).worksheets if sheet.sheet_state == "visible"]
    with_header, without_header = [], []
    for sheet in sheets:
        total, rows = sheet.max_row, _sheet_rows(source.name, sheet, load)
        head = list(islice(rows, HEADER_SEARCH_ROWS))
        starts = [at for at, cells in enumerate(head) if is_header(cells, head[:at], options)]
        if starts:
            with_header.append((sheet.title, total, starts[0], chain(head, rows)))
        elif filled := [at for at, cells in enumerate(head) if cells]:
            without_header.append((sheet.title, total, filled[0], chain(head, rows)))
    if not (found := with_header + without_header):
        raise InputError(f"{source.name} is empty; it needs a header row, such as text and label")
    title, total, start, all_rows = found[0]
    if len(found) > 1:
        message = f"{source.name} has {len(found)} sheets, and only {title!r} was read"
        warnings.warn(f"{message}; save any other as a file of its own", IlkWarning, stacklevel=2)
    header = next(islice(all_rows, start, None))
    columns = column_names(f"{source.name}, line {start + 1}", header)
    line = start + 1

    def padded_rows() -> Iterator[tuple[int, list[Any]]]:
        nonlocal line
        for line, cells in enumerate(all_rows, start + 2):
            if count_filled(cells[len(columns) :]):
                problem = "a cell lies to the right of the header; name its column, or clear it"
                raise mistake(source.name, line, problem)
            yield line, (cells + [None] * len(columns))[: len(columns)] if cells else []

    return Records(
        columns,
        match_rows(source.name, columns, header, padded_rows()),
        lambda: line / total if total and line <= total else source.fraction_read(),
        header_is_guess=not count_known(header, options),
    )


def _sheet_rows(name: str, sheet: Any, load: Callable[[bool], Any]) -> Iterator[list[Any]]:
    """Each row's values up to its last filled cell. A formula gives its saved result.

    A formula that has none is most often a text starting with "=" that a script wrote, and is
    given as typed. openpyxl shows either formulas or results, hence the second pass.
    """
    results = None
    with _reading(name, "xlsx"):
        sheet.reset_dimensions()  # some programs state too small a size, which would cut the sheet
        for number, row in enumerate(sheet.iter_rows(), 1):
            if any(cell.data_type == "f" for cell in row):
                if results is None:
                    with_results = load(True)[sheet.title]
                    with_results.reset_dimensions()
                    results = enumerate(with_results.iter_rows(), 1)
                saved = next(cells for at, cells in results if at == number)
                row = [
                    typed if result.value is None and result.data_type == "n" else result
                    for typed, result in zip(row, saved, strict=True)
                ]
            values = [jsonable(cell.value) for cell in row]
            while values and values[-1] in (None, ""):
                values.pop()
            yield [unescape_xlsx(value) if isinstance(value, str) else value for value in values]
