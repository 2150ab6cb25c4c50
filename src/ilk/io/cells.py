"""Single values: as JSON types, as text, and the escapes that spreadsheets need."""

import datetime
import json
import math
import re
from collections.abc import Mapping
from typing import Any

# What starts a formula, after OWASP's list. Leading apostrophes count too, so that a text which
# merely looks escaped is escaped again and reads back as it was.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# XML cannot hold these, or would turn them into \n. Excel spells them _xHHHH_.
_XLSX_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_XLSX_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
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


def escape_xlsx(cell: str) -> str:
    return _XLSX_UNSAFE.sub(lambda match: f"_x{ord(match[0]):04X}_", cell)


def unescape_xlsx(cell: str) -> str:
    return _XLSX_ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
