"""The three kinds of request to a collection's routes: a lookup, a query and an edit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from ilk.client.results import edit_from
from ilk.client.session import Session, TooLargeError
from ilk.client.splitting import Reply, Rows, edit_in_parts, in_parts
from ilk.errors import InputError, parameter
from ilk.pipelines.edit import Edit, EditOptions

PAGE = 1_000  # the most that a route lists at once


@dataclass(frozen=True)
class Endpoint:
    """A `route` is what follows the collection's path. A field that is None is not sent."""

    session: Session
    name: str

    def get(self, route: str = "", **query: Any) -> Any:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self.session.request("GET", self._path(route) + (given and f"?{given}"))

    def pages(
        self, route: str, field: str, offset: int = 0, limit: int | None = None, **query: Any
    ) -> Iterator[Reply]:
        """At least one reply, and as many as hold up to `limit` entries of the list `field`."""
        size, stop = PAGE, float("inf") if limit is None else offset + limit
        while True:
            wanted = int(min(size, stop - offset))
            try:
                reply = self.get(route, offset=offset, limit=wanted or 1, **query)
            except TooLargeError:
                if not (size := wanted // 2):
                    raise
                continue
            found = reply[field][:wanted]
            yield reply | {field: found}
            offset += len(found)
            if len(found) < wanted or offset == stop:
                return

    def post(self, route: str, **body: Any) -> Any:
        """A request that is safe to repeat, and cannot be split."""
        return self.session.request("POST", self._path(route), body)

    def change(self, route: str, **body: Any) -> Any:
        """Like `post`, but it is not retried if that could apply it twice."""
        return self.session.request("POST", self._path(route), body, edits=True)

    def query(self, route: str, rows: Rows, **body: Any) -> Iterator[Reply]:
        """A reply for each part of `rows`."""
        most = self.session.limits["texts"]
        return in_parts(lambda part: self.post(route, **part, **body), rows, most)

    def edit(
        self, route: str, rows: Rows, options: EditOptions, method: str = "POST", **body: Any
    ) -> Edit:
        return edit_from(self.edit_replies(route, rows, options, method, **body))

    def edit_replies(
        self, route: str, rows: Rows, options: EditOptions, method: str = "POST", **body: Any
    ) -> list[Reply]:
        """The server refits in the background, so `refit` and `progress` have no effect."""
        check_keywords(options, EditOptions)
        refuse_local_only(against=options.get("against"), only_at=options.get("only_at"))

        def send(part: Rows, dry_run: bool) -> Any:
            fields = {**part, **body, "dry_run": dry_run or None}
            return self.session.request(method, self._path(route), fields, edits=not dry_run)

        most = self.session.limits["texts"]
        return edit_in_parts(send, rows, most, bool(options.get("dry_run")))

    def _path(self, route: str) -> str:
        return f"/v1/collections/{quote(self.name, safe='')}{route}"


def check_keywords(given: Any, options: Any) -> None:
    """Refuse a keyword that the `TypedDict` of a call's `options` lacks."""
    if unknown := given.keys() - options.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")


def refuse_local_only(**given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(
                f"the service does not take {parameter(name)} here; leave it out, or open the "
                "store with ilk.Store on the server's machine"
            )
