"""A call's filters: which examples it may see, by their metadata and their labels."""

from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from typing import Any

import numpy as np

from ilk.errors import InputError, quote
from ilk.records import NONE, Example
from ilk.validation import one_each, required_name

Where = Mapping[str, Any]
Conditions = tuple[tuple[str, frozenset[str]], ...]


def _spelling(value: Any) -> str:
    """Values match as text, so 7 or 7.0 from a JSON file is found by "7" from a command line."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def _spellings(value: Any) -> frozenset[str]:
    values = value if isinstance(value, list | tuple | AbstractSet) else [value]
    return frozenset(map(_spelling, values))


def values_of(example: Example, key: str) -> frozenset[str]:
    return _spellings(example.labels if key == "label" else example.metadata.get(key))


def metadata_values(example: Example) -> frozenset[tuple[str, frozenset[str]]]:
    """Its metadata as `where` sees it: 7 equals "7", and an empty value equals a missing one."""
    spelled = ((key, _spellings(value)) for key, value in example.metadata.items())
    return frozenset((key, values) for key, values in spelled if values != {""})


def differing_keys(examples: Iterable[Example]) -> set[str]:
    """The metadata keys by which `where` could tell these examples apart."""
    each = list(map(metadata_values, examples))
    return {key for other in each[1:] for key, _ in other ^ each[0]}


@dataclass(frozen=True)
class Filter:
    """An example passes if it has one of the values of every key, and a label given or `NONE`."""

    where: Conditions = ()
    labels: frozenset[str] | None = None

    @classmethod
    def of(cls, where: Where | None, labels: Iterable[Any] | None = None) -> "Filter":
        if where is None and labels is None:
            return NO_FILTER
        if not isinstance(where, Mapping | None):
            raise InputError(f"where is {quote(where)}; pass a dict, as in {{'tenant': 'acme'}}")
        spelled = {str(key): _spellings(value) for key, value in (where or {}).items()}
        wanted = tuple(sorted(spelled.items()))
        if labels is None:
            return cls(wanted)
        names = one_each(labels, "allowed")
        return cls(wanted, frozenset(required_name(name, "an allowed label") for name in names))

    def metadata(self) -> dict[str, Any]:
        """What a new example needs in order to pass, from the keys that have one value."""
        single = (pair for pair in self.where if len(pair[1]) == 1 and pair[0] != "label")
        return {key: value for key, (value,) in single if value}

    def passes(self, example: Example) -> bool:
        if self.labels is not None and {NONE, *self.labels}.isdisjoint(example.labels):
            return False
        return all(values & values_of(example, key) for key, values in self.where)


NO_FILTER = Filter()
