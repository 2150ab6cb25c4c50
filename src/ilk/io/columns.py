"""Which of a file's columns hold the text, the labels, the id and the group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ilk.errors import InputError, parameter, warn
from ilk.io.batch import ABSENT, Batch
from ilk.io.header import position_name
from ilk.io.options import ReadOptions, column_key
from ilk.io.paths import follow
from ilk.io.source import Records


@dataclass(frozen=True)
class Column:
    """A column of the file, or the values that `steps` lead to inside it."""

    key: str
    steps: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return ".".join([self.key, *self.steps])

    def cells(self, batch: Batch) -> Sequence[Any]:
        """With `ABSENT` where a record has none."""
        cells = batch.columns.get(self.key) or [ABSENT] * len(batch)
        return [follow(cell, self.steps) for cell in cells] if self.steps else cells


class Columns:
    """Those that the options name, else the defaults. Raises InputError for a missing one."""

    def __init__(self, name: str, records: Records, options: ReadOptions) -> None:
        self._name, self._records = name, records
        self.by_key = {column_key(column): column for column in records.columns}
        self.labels = tuple(dict.fromkeys(self._find(each, "label") for each in options.labels))
        self.text = tuple(self._find(each, "text") for each in options.text)
        self.id = self._single(options.id, "id") if options.id is not None else None
        self.group = self._single(options.group, "group") if options.group is not None else None
        self.order_is_assumed = False
        """Whether two nameless columns were taken for a text and its label."""
        if not self.text and records.by_position and len(records.columns) == 2:
            self.order_is_assumed = not self.labels
            self.labels = self.labels or (Column(records.columns[1]),)
            self.text = tuple(c for c in map(Column, records.columns) if c not in self.labels)
        if not self.labels and (default := records.label_column or self.by_key.get("label")):
            self.labels = (self._single(default, "label"),)
        self.text = self.text or (self._default_text(),)

    def _find(self, name: str, option: str) -> Column:
        spellings = [name]
        if name.strip().isdecimal() and self._records.by_position:
            spellings = [position_name(name.strip())]
        elif column_key(name).startswith(prefix := column_key(self._records.prefix)) and prefix:
            spellings.insert(0, name.split(".", prefix.count("."))[-1])
        for steps in (spelling.split(".") for spelling in spellings):
            for count in range(len(steps), 0, -1):  # a column's name may hold dots itself
                if (key := column_key(".".join(steps[:count]))) in self.by_key:
                    return Column(self.by_key[key], tuple(steps[count:]))
        if self._records.by_position:
            raise InputError(
                f"{self._name} has no column {name!r}; give {parameter(option)} a position from 1 "
                f"to {len(self.by_key)}"
            )
        listed = ", ".join(repr(column[:60]) for column in self._records.columns)
        if self._records.header_is_guess:
            listed += f"; if that row is data, pass {parameter('header', False)}"
        raise InputError(
            f"{self._name} has no column {name!r}; "
            f"name one of its columns with {parameter(option)}: {listed}"
        )

    def _single(self, name: str, option: str) -> Column:
        """For a use in which gathering the columns of one name may not be what the user meant."""
        column = self._find(name, option)
        if column.key in self._records.repeated:
            gather = f", or gather them with {parameter(option, name)}"
            raise InputError(
                f"{self._name}: two columns are called {column.key!r}; "
                f"rename one of them{gather if option in ('text', 'label') else ''}"
            )
        return column

    def _default_text(self) -> Column:
        columns = self._records.columns
        if len(columns) != 1 or self.labels:
            return self._single("text", "text")
        if self._records.header_is_guess:
            warn(
                f"{self._name}: {columns[0][:60]!r} was taken as the column's name, not as a text; "
                f"confirm that with {parameter('text')}, or pass {parameter('header', False)}"
            )
        return self._single(columns[0], "text")
