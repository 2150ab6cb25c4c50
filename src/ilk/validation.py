"""Checking what a caller passes, before anything is encoded or written."""

import contextlib
import json
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ilk import limits
from ilk.arrays import Floats, lengths, same_vectors
from ilk.classifiers.heads import label_phrase
from ilk.config import Entry
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, parameter, plural, quote, warn
from ilk.frames import example_columns, is_frame, is_missing, with_empty_texts
from ilk.io.labels import are_vectors, named_labels
from ilk.label_warnings import warn_of_ids, warn_of_spellings
from ilk.options import MaxTokens
from ilk.records import NONE, Example
from ilk.text.keys import text_keys

DESCRIPTION = "describes_label"
"""The metadata key that marks an example made from a label's name and description."""
MAX_BUDGET = 1_000_000
GROUP = "group"

_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_MANY_DIGITS = 10**limits.NAME_CHARACTERS
_LISTS = (list, tuple, AbstractSet, np.ndarray)


def one_each(values: Any, name: str) -> Iterable[Any]:
    """`values`, if iterating over them gives one item per row."""
    if isinstance(values, str | bytes):
        raise InputError(f"{name} is one string; pass a list, as in [{quote(values)}]")
    if isinstance(values, Mapping) or not isinstance(values, Iterable) or is_frame(values):
        kind = type(values).__name__
        raise InputError(f"{name} is a {kind}; pass a list, an array or one column of a table")
    return values


def text_at(text: Any, where: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{where} is {quote(text)}, not a string; remove it or make it one")
    if len(text) > limits.TEXT_CHARACTERS:
        raise InputError(
            f"{where} has {len(text):,} characters and the limit is "
            f"{limits.TEXT_CHARACTERS:,}; split it"
        )
    if broken := _SURROGATE.search(text):
        raise InputError(f"{where} holds the lone surrogate {broken[0]!a}; remove it")
    return str(text)


def iter_texts(texts: Any, name: str = "texts") -> Iterator[str]:
    for place, text in enumerate(with_empty_texts(one_each(texts, name))):
        plain = type(text) is str and text.isascii() and len(text) <= limits.TEXT_CHARACTERS
        yield text if plain else text_at(text, f"{name}[{place}]")


def as_texts(texts: Any, name: str = "texts") -> list[str]:
    values = list(with_empty_texts(one_each(texts, name)))
    # The usual case is checked at once; the other is gone through, to name the culprit.
    if set(map(type, values)) == {str} and max(map(len, values)) <= limits.TEXT_CHARACTERS:
        with contextlib.suppress(UnicodeEncodeError):
            deque(map(str.encode, values), maxlen=0)
            return values
    return list(iter_texts(values, name))


def as_name(value: Any, where: str) -> str | None:
    """A label, id or group as a string; None for a missing or blank one."""
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating):
        value = str(int(value) if value.is_integer() else value)
    elif isinstance(value, int) and abs(value) >= _TOO_MANY_DIGITS:
        raise InputError(f"{where} has over {limits.NAME_CHARACTERS} digits; give a shorter one")
    elif isinstance(value, Real | np.bool_):
        value = str(value)
    name = unicodedata.normalize("NFC", text_at(value, where).strip())
    if len(name) > limits.NAME_CHARACTERS:
        raise InputError(
            f"{where} has {len(name):,} characters and the limit is {limits.NAME_CHARACTERS}; "
            "check that it is the right column"
        )
    return name or None


def required_name(value: Any, where: str) -> str:
    if (name := as_name(value, where)) is None:
        raise InputError(f"{where} is empty; give it a value")
    return name


def as_labels(value: Any, where: str) -> tuple[str, ...]:
    values = value if isinstance(value, _LISTS) else [value]
    return tuple(sorted({name for item in values if (name := as_name(item, where))}))


def _named(labels: list[Any], label_names: Any) -> list[Any]:
    """0/1 vectors and class numbers as the `label_names` that they stand for."""
    labels = [None if is_missing(value) else value for value in labels]
    if label_names is not None:
        names = [required_name(name, "a label") for name in one_each(label_names, "label_names")]
        return [named_labels(value, names) for value in labels]
    if are_vectors(labels):
        raise InputError(
            f"the labels are one-hot vectors, such as {quote(labels[0])}; give each text's labels "
            f"by name, or name the positions with {parameter('label_names')} in `build`"
        )
    return labels


def as_new_labels(value: Any) -> tuple[str, ...]:
    """Only an empty list takes an example's labels away; a blank is likelier a slip."""
    if not (labels := as_labels(value, "the new label")) and value != []:
        raise InputError("the new label is empty; give one")
    return labels


def as_metadata(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{where} is {quote(value)}; pass a dict")
    if not value:
        return {}
    try:
        stored = json.dumps(dict(value), ensure_ascii=False, default=as_plain)
        # JSON has no NaN or infinity, and pandas writes NaN for a missing value.
        plain: dict[str, Any] = json.loads(text_at(stored, where), parse_constant=lambda _: None)
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}); use strings, numbers and lists") from None
    if stored.count("{") + stored.count("[") > limits.METADATA_DEPTH and _is_too_deep(plain):
        raise InputError(f"{where} is nested over {limits.METADATA_DEPTH} deep; flatten it")
    return plain


def _is_too_deep(value: Any, room: int = limits.METADATA_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return room == 0 or any(_is_too_deep(item, room - 1) for item in items)


def as_plain(value: Any) -> Any:
    """A date or a NumPy value as JSON can hold it."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def as_column(values: Any, name: str, count: int) -> list[Any]:
    column = [None] * count if values is None else list(one_each(values, name))
    if len(column) != count:
        raise InputError(f"there are {count:,} texts but {len(column):,} {name}; give one for each")
    return column


def as_examples(
    texts: Any,
    labels: Any = None,
    ids: Any = None,
    metadata: Any = None,
    groups: Any = None,
    optional_ids: bool = False,
    label_names: Any = None,
) -> list[Example]:
    """One checked example per row. `texts` may be `Example`s, which the other columns override."""
    if is_frame(texts):
        texts, labels, ids, metadata = example_columns(texts, labels, ids, metadata)
    rows = list(with_empty_texts(one_each(texts, "texts")))
    named = {"labels": labels, "ids": ids, "metadata": metadata, "groups": groups}
    columns = [as_column(values, name, len(rows)) for name, values in named.items()]
    columns[0] = _named(columns[0], label_names)
    examples, seen = [], dict[str, int]()
    for place, (row, label, identity, extra, group) in enumerate(zip(rows, *columns, strict=True)):
        if isinstance(row, Example):
            label = row.labels if labels is None else label
            identity = row.id if ids is None else identity
            extra = row.metadata if metadata is None else extra
            row = row.text
        if identity is not None or (ids is not None and not optional_ids):
            identity = required_name(identity, f"ids[{place}]")
            if (first := seen.setdefault(identity, place)) != place:
                raise InputError(
                    f"the id {quote(identity)} is given twice, at positions {first} and {place}; "
                    "make the ids unique"
                )
        extra = as_metadata(extra, f"metadata[{place}]")
        if groups is not None:
            extra[GROUP] = as_name(group, f"groups[{place}]")
        text = text_at(row, f"texts[{place}]")
        examples.append(Example(text, as_labels(label, f"labels[{place}]"), identity, extra))
    return examples


def with_none(examples: list[Example], none_label: Any) -> list[Example]:
    """The examples, with `NONE` in place of the label that means "none of these"."""
    if (name := as_name(none_label, "none_label")) is None:
        return examples
    if not any(name in example.labels for example in examples):
        warn(f'no row has the label {quote(name)}, which is to mean "none of these"')
    return [
        replace(e, labels=tuple(sorted({*e.labels} - {name} | {NONE}))) if name in e.labels else e
        for e in examples
    ]


def as_corrections(texts: Any, labels: Any, ids: Any, metadata: Any) -> list[Example]:
    new = list(map(as_new_labels, _named(list(one_each(labels, "labels")), None)))
    return as_examples(texts, new, ids, metadata, optional_ids=True)


def as_selection(ids: Any, texts: Any, labels: Any) -> tuple[list[str], list[str], list[str]]:
    return (
        [required_name(value, "an id") for value in one_each(ids, "ids")],
        as_texts(texts),
        [required_name(value, "a label") for value in one_each(labels, "labels")],
    )


def storable(
    examples: Sequence[Example], multi_label: bool, collection: str, known: Sequence[str] = ()
) -> list[Example]:
    """The examples that have a text. It warns of the rest, and of doubtful labels.

    `known` are the labels that the collection has already.
    """
    check_label_counts(examples, multi_label)
    kept = [example for example in examples if example.text.strip()]
    if blank := len(examples) - len(kept):
        warn(f"left out {plural(blank, 'row')} with no text")
    bare = sum(not example.labels for example in kept)
    if bare and (known or bare < len(kept)):
        use = "they teach that no label applies" if multi_label else "they teach no label"
        warn(f"no label on {plural(bare, 'row')}: they are kept and can be searched, and {use}")
    given = [example.labels for example in kept if not example.metadata.get(DESCRIPTION)]
    warn_of_ids(given, known)
    warn_of_spellings([example.labels for example in kept], known, collection)
    return kept


def check_label_counts(examples: Iterable[Example], multi_label: bool) -> None:
    for example in examples:
        if len(example.labels) > 1 and NONE in example.labels:
            raise InputError(f'{quote(example.text)} has both a label and "none of these"')
        if len(example.labels) > 1 and not multi_label:
            raise InputError(
                f"{quote(example.text)} has several labels, {quote(list(example.labels))}, and the "
                "collection takes one a text; "
                f"give one, or build with {parameter('multi_label', True)}"
            )


def check_label_limit(labels: AbstractSet[str]) -> None:
    if len(labels) > limits.LABELS:
        raise InputError(
            f"that makes {len(labels):,} labels and the limit is {limits.LABELS:,}; "
            "check that the label column is the right one"
        )


def described(descriptions: Any) -> list[Example]:
    """An example for each label, from its name and its description if it has one."""
    if not isinstance(descriptions, Mapping):
        descriptions = dict.fromkeys(one_each(descriptions, "descriptions"), "")
    examples = []
    for name, description in descriptions.items():
        label = required_name(name, "a described label")
        detail = text_at(description or "", f"the description of {quote(label)}").strip()
        text = ": ".join(filter(None, [label_phrase(label), detail])) or label
        examples.append(Example(text, (label,), None, {DESCRIPTION: True}))
    return examples


def as_vectors(vectors: Any, count: int, dimension: int | None = None) -> Floats:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(vectors if isinstance(vectors, np.ndarray) else list(vectors), "f4")
    except (TypeError, ValueError) as error:
        raise InputError(f"vectors must be rows of numbers, all one length ({error})") from None
    if count == 0 and array.size == 0:
        return array.reshape(0, dimension or 0)
    if array.ndim != 2 or len(array) != count or dimension not in (None, array.shape[1]):
        wanted = f"({count}, {dimension or 'any width'})"
        raise InputError(f"vectors have the shape {array.shape}; give one for each text, {wanted}")
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = lengths(array)
    if len(bad := np.flatnonzero(~((sizes >= 1e-6) & (sizes <= 1e12)))):
        raise InputError(f"vectors[{bad[0]}] has the length {sizes[bad[0]]:g}; give 1e-6 to 1e12")
    return array


def as_embeddings(texts: Sequence[str], vectors: Any, dimension: int | None = None) -> Embeddings:
    """The user's vectors by text."""
    array = as_vectors(vectors, len(texts), dimension)
    keys, first, copies = np.unique(text_keys(texts), return_index=True, return_inverse=True)
    again = np.flatnonzero(first[copies] != np.arange(len(texts)))
    if len(odd := again[~same_vectors(array[again], array[first[copies[again]]])]):
        raise InputError(
            f"texts[{first[copies[odd[0]]]}] and texts[{odd[0]}] are equal but their vectors are "
            "not, and a text has only one; make the texts differ"
        )
    return Embeddings(keys, array[first])


def as_max_tokens(value: Any) -> MaxTokens:
    """A number may come as its digits, from a command line."""
    if value in ("auto", "all"):
        return "auto" if value == "auto" else "all"
    if not (digits := str(value)).isdecimal() or not 0 < int(digits[:10]) <= MAX_BUDGET:
        raise InputError(
            f"{parameter('max_tokens')} is {quote(value)}; "
            f"give a whole number from 1 to {MAX_BUDGET:,}, all or auto"
        )
    return int(digits)


def as_share(value: Any, name: str) -> float:
    if not isinstance(value, Real) or value <= 0 or not value <= 1:
        raise InputError(
            f"{name} is {quote(value)}; give a fraction above 0 and up to 1, like 0.95"
        )
    return float(value)


def as_count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 0:
        raise InputError(f"{name} is {quote(value)}; give a whole number from 0 up")
    return int(value)


def with_ids(examples: Sequence[Example], entry: Entry) -> tuple[list[Example], Entry]:
    """Give ids to the examples that have none: the prefix, and a number never used with it."""
    prefix = entry.id_prefix
    given = (e.id.removeprefix(prefix) for e in examples if e.id and e.id.startswith(prefix))
    numbers = (int(n) for n in given if n.isascii() and n.isdecimal() and len(n) < 19)
    next_id = max([entry.next_id, *(number + 1 for number in numbers)])
    numbered = []
    for example in examples:
        if example.id is None:
            example = replace(example, id=f"{prefix}{next_id}")
            next_id += 1
        numbered.append(example)
    return numbered, replace(entry, next_id=next_id)
