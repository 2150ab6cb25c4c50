"""pandas in and out. It is imported only to make a DataFrame, so it stays optional."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ilk.errors import IlkError, InputError, parameter, quote, warn
from ilk.predictions import columns_of
from ilk.records import Prediction

if TYPE_CHECKING:
    import pandas as pd

_JSON = (str, int, float, list, tuple, dict, np.generic, np.ndarray)
_NUMBERS = ("probability", "familiarity")
_ON_REQUEST = {field.name for field in fields(Prediction) if field.default is None}


def is_frame(values: Any) -> bool:
    return hasattr(values, "columns") and hasattr(values, "iloc")


def is_missing(value: Any) -> bool:
    """None, NaN, `pd.NA` or `pd.NaT`."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def with_empty_texts(texts: Iterable[Any]) -> Iterable[Any]:
    """In a pandas column or an array, a missing text is an empty one. In a list it is a mistake."""
    if not hasattr(texts, "dtype"):
        return texts
    return ("" if type(text) is not str and is_missing(text) else text for text in texts)


class ExampleColumns(NamedTuple):
    texts: Any
    labels: Any
    ids: Any
    metadata: Any


def example_columns(frame: Any, labels: Any, ids: Any, metadata: Any) -> ExampleColumns:
    """A DataFrame's columns, chosen as a file's are. `labels` and `ids` may name one."""
    by_key = {str(name).strip().casefold(): name for name in frame.columns}
    listed = quote(list(frame.columns), 200)
    if len(by_key) < len(frame.columns):
        raise InputError(f"two of the DataFrame's columns have one name, in {listed}; rename one")

    others = dict(by_key)

    def take(name: str, remedy: str) -> Any:
        if (key := name.strip().casefold()) not in by_key:
            raise InputError(f"the DataFrame has no column {name!r}, only {listed}; {remedy}")
        others.pop(key, None)
        return frame[by_key[key]]

    if labels is None:
        labels = next((key for key in ("label", "labels") if key in by_key), None)
    if isinstance(labels, str):
        labels = take(labels, f"name one with {parameter('labels')}")
    if isinstance(ids, str):
        ids = take(ids, f"name one with {parameter('ids')}")
    only = next(iter(others)) if len(by_key) == len(others) == 1 else "text"
    texts = take(only, "rename the one with the texts, or pass it alone")
    if labels is None and others:
        warn(f"none of the columns {listed} is called 'label'; name one with {parameter('labels')}")
    if metadata is None and others:
        metadata = list(_metadata(frame[list(others.values())]))
    return ExampleColumns(texts, labels, ids, metadata)


def _metadata(frame: Any) -> Iterator[dict[str, Any]]:
    """A dict in the column `metadata`, as in an export, is merged in."""
    names = list(map(str, frame.columns))
    for cells in frame.itertuples(index=False, name=None):
        row = dict(zip(names, map(_cell, cells), strict=True))
        is_nested = "metadata" in row and isinstance(row["metadata"], Mapping | None)
        yield {**(row.pop("metadata") or {}), **row} if is_nested else row


def _cell(value: Any) -> Any:
    if is_missing(value):
        return None
    return value if isinstance(value, _JSON) or hasattr(value, "isoformat") else str(value)


class Predictions(list[Prediction]):
    """A list with one `Prediction` per text. It remembers the index of a pandas column."""

    __slots__ = ("_index", "_rows")

    def __init__(self, predictions: Iterable[Prediction] = (), texts: Any = None) -> None:
        # A copy, so that sorting the list cannot put an answer on another row's index.
        self._rows = tuple(predictions)
        self._index = texts.index if hasattr(texts, "iloc") else None
        super().__init__(self._rows)

    def to_frame(self, *, probabilities: bool = False) -> "pd.DataFrame":
        """A row for each text that was given, on the texts' index, and a column for each field.

        probabilities: add a column `probability:LABEL` for each label.
        """
        try:
            import pandas as pd
        except ImportError:
            raise IlkError("a DataFrame needs pandas: pip install pandas") from None
        columns: dict[str, Any] = {
            name: np.array(values, float) if name in _NUMBERS else values
            for name, values in columns_of(self._rows).items()
            if name not in _ON_REQUEST or any(value is not None for value in values)
        }
        columns["due_for_check"] = [each.due_for_check for each in self._rows]
        if probabilities:
            shares = pd.DataFrame([each.probabilities for each in self._rows], dtype=float)
            columns |= {f"probability:{name}": shares[name].array for name in sorted(shares)}
        return pd.DataFrame(columns, index=self._index)
