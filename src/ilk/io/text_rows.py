"""A batch as lines of CSV or JSON.

They are spelled a column at a time, since most columns hold one type and need no escape. Row by
row, the `csv` and `json` modules would take half as long as the method `fast` does.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any

from ilk.io.batch import Batch
from ilk.io.cells import escape_formulas, jsonable, to_json, to_text

_NULL = type(None)


def delimited_text(columns: Sequence[Sequence[Any]], delimiter: str) -> str:
    """As `csv.writer` writes these columns' rows, after the formula escape."""
    fields = [_fields(cells, delimiter) for cells in columns]
    if len(fields) == 1:  # a blank line would be no row
        fields = [[field or '""' for field in fields[0]]]
    return "\r\n".join([*map(delimiter.join, zip(*fields, strict=True)), ""])


def json_objects(batch: Batch, ascii_only: bool = False) -> Iterable[str]:
    """One JSON object for each row."""
    spell = _to_ascii_json if ascii_only else to_json
    if batch.has_absent or not batch.columns:
        return map(spell, batch.rows())
    keys = (spell(name).replace("%", "%%") for name in batch.columns)
    template = "{" + ", ".join(f"{key}: %s" for key in keys) + "}"
    spell_string = encode_basestring_ascii if ascii_only else encode_basestring
    columns = [_json_values(cells, spell, spell_string) for cells in batch.columns.values()]
    return map(template.__mod__, zip(*columns, strict=True))


def _to_ascii_json(value: Any) -> str:
    return json.dumps(jsonable(value))


def _numbers(cells: Sequence[Any], null: str) -> list[str]:
    return [null if cell is None or not math.isfinite(cell) else repr(cell) for cell in cells]


def _fields(cells: Sequence[Any], delimiter: str) -> Sequence[str]:
    kinds = set(map(type, cells))
    if kinds <= {float, _NULL}:
        return _numbers(cells, "")
    if kinds == {int}:
        return list(map(repr, cells))
    if kinds != {str}:
        cells = [cell or "" for cell in cells] if kinds == {str, _NULL} else [*map(to_text, cells)]
    cells = escape_formulas(cells)
    whole = "".join(cells)
    if not any(special in whole for special in (delimiter, '"', "\n", "\r")):
        return cells
    return [
        '"' + cell.replace('"', '""') + '"'
        if delimiter in cell or '"' in cell or "\n" in cell or "\r" in cell
        else cell
        for cell in cells
    ]


def _json_values(
    cells: Sequence[Any], spell: Callable[[Any], str], spell_string: Callable[[str], str]
) -> Iterable[str]:
    kinds = set(map(type, cells))
    if kinds <= {float, _NULL}:
        return _numbers(cells, "null")
    if kinds <= {str, _NULL}:
        return ["null" if cell is None else spell_string(cell) for cell in cells]
    return map(repr if kinds == {int} else spell, cells)
