"""Dotted paths, such as `fields.issuetype.name`, into the lists and objects of a cell."""

from collections.abc import Sequence
from typing import Any

from ilk.io.batch import ABSENT
from ilk.io.cells import parse_nested
from ilk.io.options import column_key


def follow(value: Any, steps: Sequence[str]) -> Any:
    """What lies at the end of the `steps`, or `ABSENT`.

    In a list, a number from 0 picks an item, and any other step is taken in every item.
    """
    if not steps or value is None:
        return value
    value = parse_nested(value)
    if isinstance(value, list):
        if steps[0].isdecimal():
            return follow(value[int(steps[0])], steps[1:]) if int(steps[0]) < len(value) else None
        found = [each for item in value if (each := follow(item, steps)) is not ABSENT]
        flat = [item for each in found for item in (each if isinstance(each, list) else [each])]
        return flat if found or not value else ABSENT
    if isinstance(value, dict):
        keys = {column_key(str(key)): key for key in value}
        for count in range(len(steps), 0, -1):  # a key may hold dots itself
            if (key := column_key(".".join(steps[:count]))) in keys:
                return follow(value[keys[key]], steps[count:])
    return ABSENT


def first_path(value: Any) -> str:
    """The steps to a text inside `value`, each after a dot: an example for a message."""
    if isinstance(value, list):
        return first_path(value[0]) if value else ""
    if not isinstance(value, dict) or not value:
        return ""
    texts = [key for key, item in value.items() if isinstance(item, str)]
    key = "name" if "name" in texts else next(iter(texts or value))
    return f".{key}{first_path(value[key])}"
