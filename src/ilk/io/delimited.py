"""Read CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from ilk.errors import InputError
from ilk.io.cells import unescape_formula
from ilk.io.header import (
    HEADER_SEARCH_ROWS,
    column_names,
    count_filled,
    count_known,
    is_header,
    match_rows,
)
from ilk.io.options import ReadOptions
from ilk.io.source import Records, Source, mistake

# Far above the longest text, yet it stops an unclosed quote from swallowing all memory.
_MAX_FIELD_CHARACTERS = 2**25
_EXCEL_HINT = re.compile(r"sep=.\s*")
_MAX_WORDS_IN_NAME = 3  # tells the header "text,sent by" from the line "text, call or email me"


def looks_like_header(line: str, options: ReadOptions) -> bool:
    """Whether the first line of a file of unknown format holds column names."""
    cells = _split(line, _delimiter(line, ",", options))
    known = count_known(cells, options)
    short = all(len(cell.split()) <= _MAX_WORDS_IN_NAME for cell in cells)
    return known > 1 or (known == 1 and short)


def read_delimited(
    source: Source, lines: Iterator[str], default: str, options: ReadOptions
) -> Records:
    """Read a table whose delimiter is `default` unless its header shows another."""
    head: list[str] = []
    for line in islice(lines, HEADER_SEARCH_ROWS):
        delimiter = _delimiter(line, default, options)
        above = [_split(earlier, delimiter) for earlier in head]
        head.append("" if _EXCEL_HINT.fullmatch(line) else line)
        if is_header(_split(line, delimiter), above, options):
            start = len(above)
            break
    else:
        start = next((at for at, line in enumerate(head) if line.strip(" ,;\t\r\n")), -1)
        if start < 0:
            raise InputError(f"{source.name} is empty; it needs a header row, such as text,label")
        delimiter = _delimiter(head[start], default, options)
    # Leading spaces belong to a value, unless the header has them too.
    spaced = head[start].count(delimiter + " ")
    padded = spaced > 0 and spaced >= count_filled(head[start].split(delimiter)) - 1
    rows = _rows(source.name, chain(head[start:], lines), start, delimiter, padded)
    header = next(rows)[1]
    columns = column_names(f"{source.name}, line {start + 1}", header)
    records = match_rows(source.name, columns, header, rows)
    guessed = not count_known(header, options)
    return Records(columns, records, source.fraction_read, header_is_guess=guessed)


def _split(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD_CHARACTERS))
    reader = csv.reader([line[:_MAX_FIELD_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    return [unescape_formula(cell) for cell in next(reader)]


def _delimiter(header: str, default: str, options: ReadOptions) -> str:
    def score(delimiter: str) -> tuple[int, int]:
        cells = _split(header, delimiter)
        return count_known(cells, options), len(cells)

    return max(default + ",\t;|", key=score)


def _rows(
    name: str, lines: Iterator[str], skipped: int, delimiter: str, padded: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            for cell in cells:
                if cell and cell[0] == "'":
                    cells = [unescape_formula(cell) for cell in cells]
                    break
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise mistake(
            name,
            line,
            "a field opens with a quote that is not closed at its end; put the whole field in "
            'quotes, and write each quote inside it twice ("")',
        ) from error
