"""A server's collections, by name."""

from collections.abc import Iterator
from typing import Self

from ilk import validation
from ilk.client.collection import RemoteCollection
from ilk.client.session import Session


def connect(
    url: str, *, key: str | None = None, timeout: float = 600, retries: int = 8
) -> "RemoteStore":
    """The collections of the `ilk serve` at `url`. Nothing is sent until they are used.

    key:     the server's `ILK_API_KEY` or `ILK_READ_KEY`, if it has one.
    timeout: how many seconds the server may stay silent.
    retries: how often a request is sent again while the server is busy or away.
    """
    return RemoteStore(Session(url, key, timeout, retries))


class RemoteStore:
    """Like a `Store`, without building, dropping and backing up. Get one from `connect`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __repr__(self) -> str:
        return f"ilk.connect({self._session.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __contains__(self, name: object) -> bool:
        return name in self.names()

    def __getitem__(self, name: str) -> RemoteCollection:
        name = validation.required_name(name, "the collection's name")
        (collection := RemoteCollection(self._session, name)).load()
        return collection

    def names(self) -> list[str]:
        listed = self._session.request("GET", "/v1/collections")["collections"]
        return [summary["name"] for summary in listed]

    def close(self) -> None:
        """Close the idle connections. A later call opens another."""
        self._session.close()
