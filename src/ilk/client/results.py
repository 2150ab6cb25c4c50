"""The library's own results, from the service's JSON."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import GenericAlias, NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from ilk.errors import warn
from ilk.pipelines.edit import Edit
from ilk.pipelines.feedback import Feedback
from ilk.pipelines.labels import NewLabel
from ilk.pipelines.quality import Quality
from ilk.predictions import from_columns
from ilk.records import Example, Neighbor, Prediction, fields_of

Result = TypeVar("Result")
Json = Mapping[str, Any]


def from_json(kind: type[Result], value: Any) -> Result:
    """A dataclass, by its annotations. A `Sequence` becomes a list.

    A field that `kind` does not have is ignored, so a server may be newer than its client.
    """
    result: Result = _reader(cast(Any, kind))(value)
    return result


def predictions_from(reply: Json) -> list[Prediction]:
    """From a reply of `/classify/columns`."""
    given, readers = reply["columns"], _column_readers()
    columns = {name: read(given[name]) for name, read in readers.items() if name in given}
    return from_columns(columns, tuple(reply["labels"]), reply["matrix"])


@dataclass(frozen=True)
class ShortenedEdit(Edit):
    """An edit whose lists the server has cut."""

    totals: tuple[int, int, int] = (0, 0, 0)

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.totals


def edit_from(replies: Sequence[Json]) -> Edit:
    """The reverse of `Edit.to_dict`, as one result for all parts. It repeats their warnings."""

    def joined(name: str) -> list[Any]:
        return [each for reply in replies for each in reply[name]]

    def total(name: str) -> int:
        return sum(reply[name] for reply in replies)

    def pairs(name: str) -> list[Any]:
        read = _reader(Example | None)
        return [(read(each["before"]), read(each["after"])) for each in joined(name)]

    for message in dict.fromkeys(joined("warnings")):
        warn(message)
    difference = pairs("difference")
    converted = {
        "added": [new for old, new in difference if old is None],
        "changed": [(old, new) for old, new in difference if old and new],
        "removed": [old for old, new in difference if new is None],
        "conflicts": {each["text"]: each["labels"] for each in joined("conflicts")},
        "reverted": pairs("reverted") or (),
        "new_labels": tuple(dict.fromkeys(map(_reader(NewLabel), joined("new_labels")))),
        "still_held_by": joined("still_held_by") or (),
    }
    edit: Edit = _record(Edit, {**replies[-1], **converted}, converted=[*converted])
    totals = total("added"), total("replaced"), total("removed")
    if edit.counts == totals:
        return edit
    warn(f"the server lists {len(difference):,} of this edit's {sum(totals):,} examples")
    return ShortenedEdit(**fields_of(edit), totals=totals)


def feedback_from(replies: Sequence[Json]) -> Feedback:
    edit, counts = edit_from(replies), ("decisions", "mistakes", "checked", "held_out")
    values = {each.name: getattr(edit, each.name) for each in dataclasses.fields(Edit)}
    values |= {name: sum(reply[name] for reply in replies) for name in counts}
    return Feedback(**values, quality=from_json(Quality, replies[-1]["quality"]))


def _example(value: Json) -> Example:
    label = value["label"]
    labels = [label] if isinstance(label, str) else label or []
    example: Example = _record(Example, {**value, "labels": labels})
    return example


_OWN_FORMS: dict[Any, Callable[[Any], Any]] = {
    Example: _example,
    Neighbor: lambda value: _record(Neighbor, {"metadata": {}, **value}),
}
"""The records whose `to_dict` is not simply their fields."""


def _unchanged(value: Any) -> Any:
    return value


@functools.cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    if dataclasses.is_dataclass(kind):
        return _OWN_FORMS.get(kind, functools.partial(_record, kind))
    origin = get_origin(kind)
    inner = [each for each in get_args(kind) if each not in (NoneType, ...)]
    if origin is tuple and ... not in get_args(kind):
        return lambda values: tuple(_reader(k)(v) for k, v in zip(inner, values, strict=True))
    if origin not in (tuple, list, Sequence, dict, Mapping, Union, UnionType):
        return _unchanged
    read = _reader(inner[-1])
    if origin is tuple:
        return lambda values: tuple(map(read, values))
    if read is _unchanged:
        return _unchanged
    if origin in (dict, Mapping):
        return lambda values: {key: read(value) for key, value in values.items()}
    if origin in (list, Sequence):
        return lambda values: list(map(read, values))
    return lambda value: None if value is None else read(value)


@functools.cache
def _column_readers() -> dict[str, Callable[[Any], Any]]:
    return {f.name: _reader(GenericAlias(list, f.type)) for f in dataclasses.fields(Prediction)}


@functools.cache
def _field_readers(kind: Any) -> dict[str, Callable[[Any], Any]]:
    return {name: _reader(hint) for name, hint in get_type_hints(kind).items()}


def _record(kind: Any, value: Json, converted: Sequence[str] = ()) -> Any:
    """The fields named in `converted` are no longer JSON."""
    return kind(
        **{
            name: value[name] if name in converted else read(value[name])
            for name, read in _field_readers(kind).items()
            if name in value
        }
    )
