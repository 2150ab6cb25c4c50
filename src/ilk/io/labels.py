"""The ways in which data spells labels: names, lists, class numbers, 0/1 vectors and columns."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ilk.errors import InputError, parameter, quote
from ilk.io.cells import parse_nested, scalar_text
from ilk.io.label_studio import chosen
from ilk.io.paths import first_path

NO_CLASS = -1  # Hugging Face's mark for a text without a label
_YES = {"1", "1.0", "true", "yes", "y", "x"}
_NO = {"0", "0.0", "false", "no", "n", ""}
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]*)?([eE]-?[0-9]{1,2})?")
# With two numbers and no brackets, "1,0" could be a decimal.
_BARE_VECTOR = re.compile(r"\(?[01](\.0?)?([,;| ] ?[01](\.0?)?){2,}\)?|\([01], ?[01]\)")


def class_name(number: int, names: Sequence[str]) -> str | None:
    if not NO_CLASS <= number < len(names):
        raise InputError(
            f"the class {number} has no name, as the {len(names)} names are numbered from 0; "
            "add its name"
        )
    return None if number == NO_CLASS else names[number]


def as_vector(value: Any) -> list[float] | None:
    """The value as two or more numbers from 0 to 1, if it is such a list or spells one."""
    if isinstance(value, str) and _BARE_VECTOR.fullmatch(value.strip()):
        value = re.findall(r"[\d.]+", value)
    value = parse_nested(value.tolist() if hasattr(value, "tolist") else value)
    if not isinstance(value, list | tuple) or len(value) < 2:
        return None
    numbers = [number for number in map(_as_number, value) if number is not None]
    if len(numbers) < len(value) or not all(0 <= number <= 1 for number in numbers):
        return None
    are_names = all(isinstance(item, str) for item in value) and len({*value}) == len(value)
    return None if are_names else numbers


def are_vectors(values: Iterable[Any]) -> bool:
    """Whether these labels are vectors with a position per label, and not names or numbers."""
    seen = set()
    for value in values:
        if value is not None and not (isinstance(value, str) and not value.strip()):
            if (vector := as_vector(value)) is None:
                return False
            seen.add(tuple(vector))
    return bool(seen - {(0, 1)})  # that alone is as likely the classes 0 and 1


def named_labels(value: Any, names: Sequence[str]) -> list[str]:
    """The labels that a 0/1 vector, a class number or a list of class numbers stands for."""
    vector = as_vector(value)
    if vector and (len(vector) == len(names) or vector != [0, 1]):
        if len(vector) != len(names) or not {*vector} <= {0, 1}:
            raise InputError(
                f"{quote(value)} is not a 0 or a 1 for each of the {len(names)} "
                f"{parameter('label_names')}; give one name for each position"
            )
        return [name for name, applies in zip(names, vector, strict=True) if applies]
    value = value.tolist() if hasattr(value, "tolist") else value
    labels = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if (number := _as_number(item)) is not None and number.is_integer():
            labels.append(class_name(int(number), names))
        elif text := scalar_text(item).strip():
            raise InputError(
                f"{quote(text)} is no class number or 0/1 vector; "
                f"leave out {parameter('label_names')}"
            )
    return [label for label in labels if label]


def labels_in(cell: Any, column: str, separator: str | None, names: Sequence[str]) -> list[str]:
    """The labels in one cell of a file."""
    value = parse_nested(cell)
    if isinstance(value, str) and separator and not (names and as_vector(value)):
        value = value.split(separator)
    if names:
        return named_labels(value, names)
    items = value if isinstance(value, list) else [value]
    return [label for item in items for label in _item_labels(item, column)]


def _item_labels(item: Any, column: str) -> list[str]:
    if (choices := chosen(item)) is not None:
        return [label for choice in choices for label in _item_labels(choice, column)]
    if isinstance(item, dict) and all(value in (0, 1) for value in item.values()):
        return [str(label) for label, applies in item.items() if applies]  # as spaCy's `cats`
    return [plain_text(item, column, "label").strip()]


def plain_text(value: Any, column: str, option: str) -> str:
    """A cell that must hold a single value, as text. `option` is what named its column."""
    if isinstance(value, dict | list):
        kind = "an object" if isinstance(value, dict) else "a list"
        path = first_path(value) or ".0"
        raise InputError(
            f"{column!r} holds {kind} where a text should be; name another column, "
            f"or a part of this one, as in {parameter(option, column + path)}"
        )
    return scalar_text(value)


def are_flags(cells: Sequence[Any]) -> bool | None:
    """Whether a column says if its label applies, and holds no names. None if it is empty."""
    filled = [text for cell in cells if (text := scalar_text(cell).strip().casefold())]
    flags = sum(text in _YES or text in _NO or bool(_NUMBER.fullmatch(text)) for text in filled)
    return 2 * flags >= len(filled) if filled else None


def flagged(cell: Any, column: str) -> list[str]:
    """The column's name, if the cell says that it applies."""
    text = scalar_text(cell).strip().casefold()
    if text not in _YES and text not in _NO:
        raise InputError(
            f"{column!r} holds {quote(cell)}, and as one of several label columns it says whether "
            "its label applies; write 1 or 0"
        )
    return [column] if text in _YES else []


def _as_number(value: Any) -> float | None:
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value.strip()) else None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
