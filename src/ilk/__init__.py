"""Label text by its likeness to examples.

>>> tickets = ilk.Store("ilk-store").build("tickets", texts, labels)
>>> tickets.classify(["I was charged twice"])[0].label
'billing'
"""

from ilk.collection import Collection
from ilk.errors import (
    IlkError,
    IlkWarning,
    InputError,
    NeedsForceError,
    NotFoundError,
    StoreError,
)
from ilk.pipelines.describing import Info, Rejection, Summary
from ilk.pipelines.editing import Edit, Flip
from ilk.pipelines.evaluation import Evaluation
from ilk.records import Example, Neighbor, Prediction, Revision, SearchResult
from ilk.store import Store

__version__ = "0.1.0"

__all__ = [
    "Collection",
    "Edit",
    "Evaluation",
    "Example",
    "Flip",
    "IlkError",
    "IlkWarning",
    "Info",
    "InputError",
    "NeedsForceError",
    "Neighbor",
    "NotFoundError",
    "Prediction",
    "Rejection",
    "Revision",
    "SearchResult",
    "Store",
    "StoreError",
    "Summary",
]
