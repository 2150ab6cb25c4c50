"""Many predictions at once, as columns."""

import base64
import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np

from ilk.records import Prediction

FLOAT32 = "<f4"
PUBLIC_FIELDS = tuple(field.name for field in dataclasses.fields(Prediction))
_PARAMETERS = tuple(inspect.signature(Prediction).parameters)


def columns_of(predictions: Sequence[Prediction]) -> dict[str, list[Any]]:
    """Each public field, with one value per prediction."""
    return {name: list(map(attrgetter(name), predictions)) for name in PUBLIC_FIELDS}


def to_columns(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """The predictions of one call, with every probability. It is quicker than `to_dict`."""
    matrix = np.array([each._probabilities for each in predictions], FLOAT32)
    return {
        "columns": columns_of(predictions),
        "labels": predictions[0]._labels if predictions else [],
        "probabilities": base64.b64encode(matrix.data).decode(),
    }


def from_columns(result: Mapping[str, Any]) -> list[Prediction]:
    """The reverse of `to_columns`. A field that has no column is None."""
    columns, labels = result["columns"], tuple(result["labels"])
    matrix = np.frombuffer(base64.b64decode(result["probabilities"]), FLOAT32)
    rows = matrix.reshape(len(columns["text"]), len(labels))
    given = {**columns, "_labels": repeat(labels), "_probabilities": rows}
    return list(map(Prediction, *(given.get(name, repeat(None)) for name in _PARAMETERS)))
