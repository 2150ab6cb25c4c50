"""Pydantic models derived from the dataclasses of the library, which define each result."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from types import GenericAlias, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, create_model
from pydantic.fields import FieldInfo

_forms: dict[Any, Any] = {}


def json_form(
    record: Any, *, name: str = "", base: type[BaseModel] = BaseModel, **differences: Any
) -> Any:
    """The model of a dataclass's JSON: its fields, but for the `differences`.

    A difference is a `Field`, which keeps the type; a type and a `Field`; or None, to leave it out.
    The model stands for the dataclass within the forms that are made after it.
    """
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(record):
        # A reply has every field, except one that is None until it is asked for.
        optional = field.default is None or base is not BaseModel
        default = field.default if optional and field.default is not dataclasses.MISSING else ...
        fields[field.name] = _in_json(field.type), default
    for key, change in differences.items():
        fields[key] = (fields[key][0], change) if isinstance(change, FieldInfo) else change
    kept = {key: value for key, value in fields.items() if value is not None}
    _forms[record] = create_model(name or record.__name__, __base__=base, **kept)
    return _forms[record]


def _in_json(kind: Any) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return functools.reduce(operator.or_, map(_in_json, inner))
    if origin in (list, Sequence) or (origin is tuple and ... in inner):
        return GenericAlias(list, _in_json(inner[0]))
    return _forms.get(kind, kind)
