"""Where collections are kept.

`base` defines the interface, `open_storage` returns the backend that implements it, and
`embedding_cache` finds or computes texts' vectors through it. Nothing outside this package imports
a backend.
"""

from pathlib import Path

from ilk.storage.base import ExampleTable, Storage, Transaction
from ilk.storage.sqlite.storage import SqliteStorage

__all__ = ["ExampleTable", "Storage", "Transaction", "open_storage"]


def open_storage(folder: Path) -> Storage:
    """Nothing is read or made until it is used."""
    return SqliteStorage(folder)
