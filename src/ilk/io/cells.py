"""Single values: as JSON types, as text, and the escapes that spreadsheets need."""

import ast
import datetime
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

# What starts a formula, after OWASP's list. Leading apostrophes count too, so that a text which
# merely looks escaped is escaped again and reads back as it was.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_ANY_FORMULA = re.compile(f"\0{_FORMULA.pattern}")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# XML cannot hold these, or would turn them into \n. Excel spells them _xHHHH_.
_XLSX_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_XLSX_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_LIST_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[\d.]++|True|False"""
_NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{_LIST_ITEM})\s+)+(?:{_LIST_ITEM})\s*\]")
# What a terminal acts on: control characters, and the marks that reorder or break a line.
CONTROL_CODES = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def jsonable(value: Any) -> Any:
    """`value` in the types that JSON has. NaN and the infinities become None."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return jsonable(value.tolist())
    return str(value)


JSON_DECODER = json.JSONDecoder(
    parse_float=lambda s: jsonable(float(s)), parse_constant=lambda _: None
)
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=jsonable)


def to_json(value: Any) -> str:
    try:
        return _JSON_ENCODER.encode(value)
    except ValueError:  # NaN, which is too rare to search every value for
        return _JSON_ENCODER.encode(jsonable(value))


def to_text(value: Any) -> str:
    """The value as it is written in a cell that holds only text."""
    if isinstance(value, str):
        return value
    value = jsonable(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value)


def scalar_text(value: Any) -> str:
    """As `to_text`, but a whole number has no fraction, however its format stores it."""
    return to_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def parse_nested(cell: Any) -> Any:
    """The list or object that a text cell spells as JSON, Python or NumPy do; else the cell."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{")):
        return cell
    if _NUMPY_LIST.fullmatch(text):  # without its commas, Python would join the strings
        text = f"[{', '.join(re.findall(_LIST_ITEM, text))}]"
    for parse in (JSON_DECODER.decode, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := parse(text), list | dict):
                to_json(value).encode()  # with a lone surrogate, the cell stays text
                return value
    return cell


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a CSV cell that a spreadsheet would run.

    The result never ends in an apostrophe, so that reading leaves '@quoted texts' alone.
    """
    if not _FORMULA.match(cell) or _NEGATIVE_NUMBER.fullmatch(cell):
        return cell
    return f"'{cell} " if cell.rstrip(" ").endswith("'") else f"'{cell}"


def unescape_formula(cell: str) -> str:
    originals = (cell[1:], cell[1:-1]) if cell.startswith("'") else ()
    return next((original for original in originals if escape_formula(original) == cell), cell)


def escape_formulas(cells: Sequence[str]) -> Sequence[str]:
    """Few columns need any escape, and one search of a whole column is quick."""
    needed = _ANY_FORMULA.search("\0" + "\0".join(cells))
    return list(map(escape_formula, cells)) if needed else cells


def unescape_formulas(cells: Sequence[str]) -> Sequence[str]:
    if "\0'" not in "\0" + "\0".join(cells):
        return cells
    return [unescape_formula(cell) if cell.startswith("'") else cell for cell in cells]


def escape_xlsx(cell: str) -> str:
    return _XLSX_UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", cell)


def unescape_xlsx(cell: str) -> str:
    return _XLSX_ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
