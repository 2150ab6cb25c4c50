"""Label text by its likeness to examples.

>>> tickets = ilk.Store("ilk-store").build("tickets", texts, labels)
>>> tickets.classify(["I was charged twice"])[0].label
'billing'
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ilk.client import RemoteCollection, RemoteStore, connect
    from ilk.collection import Collection
    from ilk.errors import (
        EncoderError,
        IlkError,
        IlkWarning,
        InputError,
        NeedsForceError,
        NotFoundError,
        OutdatedError,
        ServiceError,
        StoreError,
    )
    from ilk.frames import Predictions
    from ilk.model.fitted import TrafficReport
    from ilk.pipelines.audit import Audit, Decision
    from ilk.pipelines.compare import Comparison
    from ilk.pipelines.describe import Info, Rejection, Summary
    from ilk.pipelines.discover import Discovery
    from ilk.pipelines.edit import Edit, Flip
    from ilk.pipelines.evaluate import Evaluation
    from ilk.pipelines.feedback import Feedback
    from ilk.pipelines.labels import NewLabel
    from ilk.pipelines.learn import Learning
    from ilk.pipelines.quality import Quality, Share
    from ilk.pipelines.tune import Tuning
    from ilk.records import (
        NONE,
        Example,
        Neighbor,
        Page,
        Passage,
        Prediction,
        Revision,
        SearchResult,
    )
    from ilk.store import Store

__version__ = "0.1.0"

__all__ = [
    "NONE",
    "Audit",
    "Collection",
    "Comparison",
    "Decision",
    "Discovery",
    "Edit",
    "EncoderError",
    "Evaluation",
    "Example",
    "Feedback",
    "Flip",
    "IlkError",
    "IlkWarning",
    "Info",
    "InputError",
    "Learning",
    "NeedsForceError",
    "Neighbor",
    "NewLabel",
    "NotFoundError",
    "OutdatedError",
    "Page",
    "Passage",
    "Prediction",
    "Predictions",
    "Quality",
    "Rejection",
    "RemoteCollection",
    "RemoteStore",
    "Revision",
    "SearchResult",
    "ServiceError",
    "Share",
    "Store",
    "StoreError",
    "Summary",
    "TrafficReport",
    "Tuning",
    "connect",
]

_MODULES = (
    "errors",
    "records",
    "store",
    "frames",
    "pipelines.describe",
    "pipelines.edit",
    "pipelines.evaluate",
    "pipelines.quality",
    "pipelines.feedback",
    "client",
    "pipelines.audit",
    "pipelines.discover",
    "pipelines.compare",
    "pipelines.learn",
    "pipelines.tune",
)


def __getattr__(name: str) -> Any:
    """NumPy and FAISS load with the first name that needs them, not with the package."""
    for module in _MODULES if name in __all__ else ():
        if value := getattr(importlib.import_module(f"ilk.{module}"), name, None):
            globals()[name] = value
            return value
    raise AttributeError(f"module 'ilk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
