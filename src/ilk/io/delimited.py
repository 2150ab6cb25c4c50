"""Read CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ilk import limits
from ilk.errors import InputError
from ilk.io.batch import Batch
from ilk.io.cells import unescape_formula, unescape_formulas
from ilk.io.header import HEADER_SEARCH_ROWS, Header, Rows, count_filled, count_known, is_header
from ilk.io.options import ReadOptions
from ilk.io.source import Block, Records, Source, mistake

_EXCEL_HINT = re.compile(r"sep=.\s*")
_MAX_WORDS_IN_NAME = 3  # tells the header "text,sent by" from the line "text, call or email me"


def has_header(start: str, options: ReadOptions) -> bool:
    """Whether the start of a file of unknown format holds column names, maybe under a title."""
    lines = list(filter(str.strip, islice(io.StringIO(start, newline=""), HEADER_SEARCH_ROWS)))
    for at, line in enumerate(lines):
        delimiter = _delimiter(line, ",", options)
        cells = _split(line, delimiter)
        known = count_known(cells, options)
        if known > 1 or (at == 0 and _EXCEL_HINT.fullmatch(line)):
            return True
        if known and all(len(cell.split()) <= _MAX_WORDS_IN_NAME for cell in cells):
            # Further down, plain lines may hold the word "text", so rows like it must follow.
            widths = [len(_split(row, delimiter)) for row in lines[at:]]
            if at == 0 or (len(widths) > 2 and min(widths) == max(widths) > 1):
                return True
    return False


class _Lines:
    """The lines of some blocks, one by one."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self.arrived = 0
        """How many lines can be taken in all, without waiting for another block."""
        self.rest = chain.from_iterable(map(self._count, blocks))

    def _count(self, block: Block) -> list[str]:
        self.arrived += len(block.lines)
        return block.lines


def read_delimited(
    source: Source, blocks: Iterator[Block], default: str, options: ReadOptions
) -> Records:
    """Read a table whose delimiter is `default` unless its first rows show another."""
    lines = _Lines(blocks)
    head, start, delimiter = (_find_header if options.header else _find_data)(
        lines, default, options
    )
    if start == len(head):
        raise InputError(f"{source.name} is empty; it needs a header row, such as text,label")
    # Leading spaces belong to a value, unless the first row has them too.
    spaced = head[start].count(delimiter + " ")
    padded = spaced > 0 and spaced >= count_filled(head[start].split(delimiter)) - 1
    lines.rest = chain(head[start:], lines.rest)
    groups = _rows(source.name, lines, start, delimiter, padded)
    first = next(groups)
    if options.header:
        header = Header(list(map(unescape_formula, first.cells[0])))
        first = Rows(first.lines[1:], first.cells[1:])
    else:
        header = Header.by_position(_width(first.cells))
    return Records(
        header.columns,
        map(_unescaped, header.batches(source.name, chain([first], groups))),
        source.fraction_read,
        repeated=header.repeated,
        header_is_guess=options.header and not count_known(header.names, options),
        by_position=not options.header,
    )


def _find_header(lines: _Lines, default: str, options: ReadOptions) -> tuple[list[str], int, str]:
    """The lines that were taken, the header's place among them, and the delimiter."""
    head: list[str] = []
    for line in islice(lines.rest, HEADER_SEARCH_ROWS):
        delimiter = _delimiter(line, default, options)
        above = [_split(earlier, delimiter) for earlier in head]
        head.append("" if _EXCEL_HINT.fullmatch(line) else line)
        if is_header(_split(line, delimiter), above, options):
            head += islice(lines.rest, min(HEADER_SEARCH_ROWS, lines.arrived) - len(head))
            return head, _past_summary(head, len(above), delimiter, options), delimiter

    def width(at: int) -> int:
        return count_filled(_split(head[at], _delimiter(head[at], default, options)))

    # No name is known. Export details end at a blank line, and are narrower than the table.
    starts = [
        at for at, line in enumerate(head) if _has_data(line) and not _has_data(["", *head][at])
    ]
    if not starts:
        return head, len(head), default
    start = max(starts, key=width)
    return head, start, _delimiter(head[start], default, options)


def _past_summary(head: list[str], start: int, delimiter: str, options: ReadOptions) -> int:
    """The place of a wider header after a blank line, else `start`.

    Some bank statements open with a summary, which shares a column's name with the real table.
    """
    first = _split(head[start], delimiter)
    for at in range(start + 1, len(head)):
        in_quotes = "".join(head[start:at]).count('"') % 2
        if _has_data(head[at - 1]) or in_quotes:
            continue
        cells = _split(head[at], delimiter)
        is_wider = count_filled(cells) > len(first) > 1
        if is_wider and count_known(cells, options) >= count_known(first, options):
            return at
    return start


def _find_data(lines: _Lines, default: str, options: ReadOptions) -> tuple[list[str], int, str]:
    """As `_find_header`, for the first row. Its delimiter is the one that splits rows evenly."""
    head: list[str] = []
    for line in lines.rest:
        head.append(line)
        if _has_data(line) and not _EXCEL_HINT.fullmatch(line):
            break
    else:
        return head, len(head), default
    start = len(head) - 1
    head += islice(lines.rest, min(HEADER_SEARCH_ROWS, lines.arrived - len(head)))

    def score(delimiter: str) -> tuple[int, bool, int]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(_reader(head[start:], delimiter, padded=True))
        width, count = Counter(map(len, filter(None, rows)) if rows else [1]).most_common(1)[0]
        return (count, delimiter == "\t", width) if width > 1 else (0, delimiter == default, 1)

    return head, start, default if default == "\t" else max("\t;|,", key=score)


def _width(rows: list[list[str]]) -> int:
    """Of a table without a header: that of its first row, less the last columns that are empty."""
    width = len(rows[0])
    while width > 1 and not any(count_filled(row[width - 1 : width]) for row in rows):
        width -= 1
    return width


def _has_data(line: str) -> bool:
    return bool(line.strip(" ,;\t\r\n"))


def _reader(lines: Iterable[str], delimiter: str, padded: bool, strict: bool = False) -> Any:
    # The limit that is left stops an unclosed quote from swallowing all memory.
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=strict)


def _split(line: str, delimiter: str) -> list[str]:
    reader = _reader([line[: limits.TEXT_CHARACTERS]], delimiter, padded=True)
    return [unescape_formula(cell) for cell in next(reader)]


def _delimiter(header: str, default: str, options: ReadOptions) -> str:
    def score(delimiter: str) -> tuple[int, int]:
        cells = _split(header, delimiter)
        return count_known(cells, options), len(cells)

    return max(default + ",\t;|", key=score)


def _rows(name: str, lines: _Lines, skipped: int, delimiter: str, padded: bool) -> Iterator[Rows]:
    """The rows, in groups that end where the lines that have arrived do."""
    reader = _reader(lines.rest, delimiter, padded, strict=True)
    starts: list[int] = []
    rows: list[list[str]] = []
    line = first = skipped + 1
    last = 0
    try:
        for cells in reader:
            if not rows:
                last = lines.arrived
            starts.append(line)
            rows.append(cells)
            if (line := first + reader.line_num) > last:
                yield Rows(starts, rows)
                starts, rows = [], []
    except csv.Error as error:
        raise mistake(
            name,
            line,
            "a field opens with a quote that is not closed at its end; put the whole field in "
            'quotes, and write each quote inside it twice ("")',
        ) from error


def _unescaped(batch: Batch) -> Batch:
    def cells(column: Sequence[Any]) -> Sequence[object]:
        is_repeated = isinstance(column[0], list)
        return list(map(unescape_formulas, column)) if is_repeated else unescape_formulas(column)

    return replace(batch, columns={name: cells(column) for name, column in batch.columns.items()})
