"""Tables with a header row: find the header, then match each row's cells to its names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from ilk.errors import InputError, parameter, plural, quote, warn
from ilk.io.batch import Batch
from ilk.io.options import ReadOptions, column_key
from ilk.io.source import mistake

HEADER_SEARCH_ROWS = 30  # room for a title and a block of export details
_MAX_FOOTER_LINES = 10  # room for a statement's totals and balances
_AFTER_COMMA_IN_SENTENCE = re.compile(r" [^\W\d]")


class Rows(NamedTuple):
    """Rows of cells, and the line on which each starts."""

    lines: list[int]
    cells: list[list[Any]]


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


def position_name(position: int | str) -> str:
    return f"column {position}"


class Header:
    """Names are trimmed. Nameless columns are numbered, or dropped if they come last.

    Columns that share a name, as Jira writes a field with several values, become one of lists.
    """

    def __init__(self, cells: list[Any], in_file: bool = True) -> None:
        self._cells, self._in_file = cells, in_file
        names = ["" if cell is None else str(cell).strip() for cell in cells]
        while names and not names[-1]:
            names.pop()
        self.names = [name or position_name(number) for number, name in enumerate(names, 1)]
        spellings: dict[str, str] = {}
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            self._places.setdefault(spellings.setdefault(column_key(name), name), []).append(place)
        self.columns = tuple(self._places)
        self.repeated = frozenset(name for name, at in self._places.items() if len(at) > 1)

    @classmethod
    def by_position(cls, width: int) -> Self:
        return cls([position_name(number) for number in range(1, width + 1)], in_file=False)

    def named(self, columns: Sequence[Sequence[Any]]) -> dict[str, Sequence[Any]]:
        """The `columns`, which are in the header's order, by name."""
        named = {name: columns[places[0]] for name, places in self._places.items()}
        for name in self.repeated:
            rows = zip(*(columns[place] for place in self._places[name]), strict=True)
            named[name] = [[cell for cell in cells if count_filled([cell])] for cells in rows]
        return named

    def batches(self, name: str, groups: Iterable[Rows]) -> Iterator[Batch]:
        """A batch for each group of rows. A row that does not fit the header is refused."""
        fitter = _RowFitter(name, self._cells, len(self.names), self._in_file)
        for lines, cells in map(fitter.fit, groups):
            if cells:
                yield Batch(lines, self.named(list(zip(*cells, strict=True))))
        fitter.warn_of_footer()


class _RowFitter:
    """Gives every row the header's width. What a blank or short row is depends on what follows."""

    def __init__(self, name: str, header: list[Any], width: int, has_header: bool) -> None:
        self._name, self._header, self._width = name, header, width
        self._has_header = has_header
        self._blank_lines: list[int] = []
        self._footer: list[tuple[int, list[Any]]] = []
        self._last_width: int | None = None

    def fit(self, rows: Rows) -> Rows:
        if (
            not (self._blank_lines or self._footer)
            and set(map(len, rows.cells)) == {self._width}
            and all(map(any, rows.cells))
            and self._header not in rows.cells
        ):
            self._last_width = self._width
            return rows
        fitted = [row for line, cells in zip(*rows, strict=True) for row in self._fit(line, cells)]
        return Rows([line for line, _ in fitted], [cells for _, cells in fitted])

    def _fit(self, line: int, cells: list[Any]) -> Iterator[tuple[int, list[Any]]]:
        width = self._width
        if width == 1 and not cells:
            self._blank_lines.append(line)  # an empty text, unless only blank lines follow
            return
        if (width > 1 or len(cells) > 1) and not count_filled(cells):
            return
        if len(cells) < width and self._last_width and len(self._footer) < _MAX_FOOTER_LINES:
            self._footer.append((line, cells))
            return
        if self._footer:
            line, cells = self._footer[0]
        if len(cells) < width or count_filled(cells[width:]) or self._is_split_text(cells):
            raise mistake(self._name, line, _wrong_width(len(cells), width, self._has_header))
        if cells[:width] == self._header[:width] and width > 1:
            raise mistake(self._name, line, "the header is repeated here; delete this line")
        yield from ((blank, [""]) for blank in self._blank_lines)
        self._blank_lines.clear()
        self._last_width = len(cells)
        yield line, cells[:width]

    def _is_split_text(self, cells: list[Any]) -> bool:
        """Whether an empty last field was pushed past the header by a comma, as in `hi, you,`."""
        if len(cells) <= len(self._header) or len(cells) == self._last_width:
            return False
        return any(map(_AFTER_COMMA_IN_SENTENCE.match, cells[1:]))

    def warn_of_footer(self) -> None:
        if self._footer:
            lines = ", ".join(f"line {at} ({quote(' '.join(cells))})" for at, cells in self._footer)
            warn(
                f"{self._name}: left out {lines} as a footer, for having fewer fields than the "
                "header; if that is data, add the missing separators"
            )


def _wrong_width(found: int, width: int, has_header: bool) -> str:
    if found < width:
        remedy = "add the missing separators, or put quotes around a text that spans lines"
    elif width == 1:
        remedy = (
            "put quotes around a text that holds a comma, "
            f"or pass {parameter('format', 'tsv')} to keep commas"
        )
    else:
        remedy = "put quotes around a text that holds the separator, or name the extra column"
    expected = "the header names" if has_header else "the first row has"
    return f"{plural(found, 'field')} where {expected} {width}; {remedy}"
