"""A client for `ilk serve`, whose collections are used like local ones."""

from ilk.client.collection import RemoteCollection
from ilk.client.store import RemoteStore, connect

__all__ = ["RemoteCollection", "RemoteStore", "connect"]
