"""Tables with a header row: find the header, then match each row's cells to its names."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ilk.errors import InputError, parameter
from ilk.io.options import ReadOptions, column_key
from ilk.io.source import Record, mistake

HEADER_SEARCH_ROWS = 30  # room for a title and a block of export details


def count_filled(cells: Sequence[Any]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def count_known(cells: Sequence[Any], options: ReadOptions) -> int:
    return len(options.known_keys & {column_key(str(cell)) for cell in cells})


def is_header(cells: Sequence[Any], above: Sequence[Sequence[Any]], options: ReadOptions) -> bool:
    """Whether `cells` are the column names, so that the rows `above` can be dropped as a title.

    A row of data may happen to hold the word "text". One known name is therefore enough only
    if the rows above do not look like part of the same table.
    """
    known = count_known(cells, options)
    if known != 1:
        return known > 1
    widths = [count_filled(row) for row in above]
    return all(width < count_filled(cells) for width in widths) or widths[-1] == 0


def refuse_duplicates(where: str, columns: Iterable[str]) -> None:
    seen = set()
    for column in columns:
        if column_key(column) in seen:
            raise InputError(f"{where}: two columns are called {column!r}; rename one of them")
        seen.add(column_key(column))


def column_names(where: str, header: Sequence[Any]) -> tuple[str, ...]:
    """The trimmed names. Nameless columns are numbered, or dropped if they come last."""
    names = ["" if cell is None else str(cell).strip() for cell in header]
    while names and not names[-1]:
        names.pop()
    columns = tuple(name or f"column {number}" for number, name in enumerate(names, 1))
    refuse_duplicates(where, columns)
    return columns


def match_rows(
    name: str, columns: tuple[str, ...], header: list[Any], rows: Iterable[tuple[int, list[Any]]]
) -> Iterator[Record]:
    """Name the cells of each numbered row, and refuse a row that does not fit the header."""
    width = len(columns)
    blank_lines: list[int] = []
    for line, cells in rows:
        if len(cells) != width or (width > 1 and not any(cells)):
            if width == 1 and not cells:
                blank_lines.append(line)  # an empty text, unless only blank lines follow
                continue
            if not count_filled(cells):
                continue
            if not width <= len(cells) <= len(header) or count_filled(cells[width:]):
                raise mistake(name, line, _wrong_width(len(cells), width))
        if cells == header and width > 1:
            raise mistake(name, line, "the header is repeated here; delete this line")
        if blank_lines:
            yield from ((blank, {columns[0]: ""}) for blank in blank_lines)
            blank_lines.clear()
        yield line, dict(zip(columns, cells))  # noqa: B905 (the keyword costs a tenth of a read)


def _wrong_width(found: int, width: int) -> str:
    if found < width:
        remedy = "add the missing separators, or put quotes around a text that spans lines"
    elif width == 1:
        remedy = (
            "put quotes around a text that holds a comma, "
            f"or pass {parameter('format', 'tsv')} to keep commas"
        )
    else:
        remedy = "put quotes around a text that holds the separator, or name the extra column"
    fields = "1 field" if found == 1 else f"{found} fields"
    return f"{fields} where the header names {width}; {remedy}"
