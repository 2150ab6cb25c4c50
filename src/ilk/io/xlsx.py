"""Read xlsx, through its optional library."""

import warnings
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ilk.errors import InputError, missing_extra, warn
from ilk.io.batch import RECORDS_PER_BATCH
from ilk.io.cells import jsonable, unescape_xlsx
from ilk.io.header import HEADER_SEARCH_ROWS, Header, Rows, count_filled, count_known, is_header
from ilk.io.options import ReadOptions
from ilk.io.source import Records, Source, mistake, reading_binary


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

    with reading_binary(source.name, "xlsx"):
        sheets = [sheet for sheet in load(False).worksheets if sheet.sheet_state == "visible"]
    with_header, without_header = [], []
    for sheet in sheets:
        total, rows = sheet.max_row, _sheet_rows(source.name, sheet, load)
        head = list(islice(rows, HEADER_SEARCH_ROWS))
        starts = [at for at, cells in enumerate(head) if is_header(cells, head[:at], options)]
        if starts and options.header:
            with_header.append((sheet.title, total, starts[0], chain(head, rows)))
        elif filled := [at for at, cells in enumerate(head) if cells]:
            without_header.append((sheet.title, total, filled[0], chain(head, rows)))
    if not (found := with_header + without_header):
        raise InputError(f"{source.name} is empty; it needs a header row, such as text and label")
    title, total, start, all_rows = found[0]
    if len(found) > 1:
        message = f"{source.name} has {len(found)} sheets, and only {title!r} was read"
        warn(f"{message}; save any other as a file of its own")
    numbered: Iterator[tuple[int, list[Any]]] = islice(enumerate(all_rows, 1), start, None)
    if options.header:
        line, names = next(numbered)
        header = Header(names)
    else:
        line, first_rows = start, list(islice(numbered, RECORDS_PER_BATCH))
        header = Header.by_position(max(len(cells) for _, cells in first_rows))
        numbered = chain(first_rows, numbered)
    width = len(header.names)

    def padded_rows() -> Iterator[Rows]:
        nonlocal line
        while some := list(islice(numbered, RECORDS_PER_BATCH)):
            for line, cells in some:
                if count_filled(cells[width:]):
                    problem = "a cell lies to the right of the header; name its column, or clear it"
                    raise mistake(source.name, line, problem)
            padded = [(cells + [None] * width)[:width] if cells else [] for _, cells in some]
            yield Rows([number for number, _ in some], padded)

    return Records(
        header.columns,
        header.batches(source.name, padded_rows()),
        lambda: line / total if total and line <= total else source.fraction_read(),
        repeated=header.repeated,
        header_is_guess=options.header and not count_known(header.names, options),
        by_position=not options.header,
    )


def _sheet_rows(name: str, sheet: Any, load: Callable[[bool], Any]) -> Iterator[list[Any]]:
    """Each row's values up to its last filled cell. A formula gives its saved result.

    A formula that has none is most often a text starting with "=" that a script wrote, and is
    given as typed. openpyxl shows either formulas or results, hence the second pass.
    """
    results = None
    with reading_binary(name, "xlsx"):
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
