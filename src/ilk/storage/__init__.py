"""Where collections are kept. Everything outside this package uses only the classes of `base`."""

from pathlib import Path

from ilk.storage.base import ExampleTable, Storage, Transaction
from ilk.storage.sqlite.storage import SqliteStorage

__all__ = ["ExampleTable", "Storage", "Transaction", "open_storage"]


def open_storage(folder: Path) -> Storage:
    """Nothing is read or made until it is used."""
    return SqliteStorage(folder)
