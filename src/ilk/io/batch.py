"""Rows held by column, so that reading and writing cost little per row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any, Self

Record = tuple[int, Mapping[str, Any]]
"""The line on which a record starts, and its values by column."""

ABSENT: Any = object()
"""The cell of a JSON record that lacks the key. It differs from null only in JSON output."""
RECORDS_PER_BATCH = 1024  # where their size is unknown: a record may hold a whole document


@dataclass(frozen=True)
class Batch:
    lines: Sequence[int]
    """Where each row starts."""
    columns: Mapping[str, Sequence[Any]]
    has_absent: bool = False
    """Whether any cell is `ABSENT`."""

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        records = list(records)
        rows = [row for _, row in records]
        names = dict.fromkeys(chain.from_iterable(rows))
        columns = {name: [row.get(name, ABSENT) for row in rows] for name in names}
        has_absent = sum(map(len, rows)) < len(rows) * len(names)
        return cls([line for line, _ in records], columns, has_absent)

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Sequence[Any]:
        """Its cells, with None for those that are absent."""
        if name not in self.columns:
            return [None] * len(self)
        cells = self.columns[name]
        return [None if cell is ABSENT else cell for cell in cells] if self.has_absent else cells

    def rows(self) -> Iterator[dict[str, Any]]:
        by_row = zip(*self.columns.values(), strict=True) if self.columns else repeat((), len(self))
        for cells in by_row:
            row = dict(zip(self.columns, cells, strict=True))
            if self.has_absent:
                row = {name: cell for name, cell in row.items() if cell is not ABSENT}
            yield row


def in_batches(records: Iterable[Record]) -> Iterator[Batch]:
    records = iter(records)
    while batch := Batch.of(islice(records, RECORDS_PER_BATCH)):
        yield batch
