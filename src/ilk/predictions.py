"""Many predictions at once, as columns."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np

from ilk.records import Prediction

COLUMNS_MEDIA_TYPE = "application/octet-stream"
"""That of a line of JSON that is followed by a matrix's bytes."""
FLOAT32 = "<f4"
PUBLIC_FIELDS = tuple(field.name for field in dataclasses.fields(Prediction))
_PARAMETERS = tuple(inspect.signature(Prediction).parameters)


def columns_of(predictions: Sequence[Prediction]) -> dict[str, list[Any]]:
    """Each public field, with one value per prediction."""
    return {name: list(map(attrgetter(name), predictions)) for name in PUBLIC_FIELDS}


def to_columns(predictions: Sequence[Prediction]) -> tuple[dict[str, Any], bytes]:
    """The predictions of one call: their JSON, and every probability as a matrix's bytes.

    Writing and reading those numbers as JSON would take longer than the method `fast` does.
    """
    labels = predictions[0]._labels if predictions else []
    matrix = np.array([each._probabilities for each in predictions], FLOAT32)
    return {"columns": columns_of(predictions), "labels": labels}, matrix.tobytes()


def from_columns(
    columns: Mapping[str, Sequence[Any]], labels: Sequence[str], matrix: bytes
) -> list[Prediction]:
    """The reverse of `to_columns`. A field that has no column is None."""
    rows = np.frombuffer(matrix, FLOAT32).reshape(len(columns["text"]), len(labels))
    given = {**columns, "_labels": repeat(labels), "_probabilities": rows}
    return list(map(Prediction, *(given.get(name, repeat(None)) for name in _PARAMETERS)))
