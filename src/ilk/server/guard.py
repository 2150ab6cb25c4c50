"""Access control: it refuses cross-site requests and, if a key is set, requests without it."""

import functools
import hashlib
import hmac
import ipaddress
from contextvars import ContextVar
from urllib.parse import quote, urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from ilk.server.replies import HttpError
from ilk.server.settings import EDIT_KEY, Settings

Headers = dict[bytes, bytes]

_may_edit = ContextVar("may_edit", default=False)  # each request runs in a context of its own


@functools.lru_cache(maxsize=64)
def _is_loopback(host: bytes) -> bool:
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _is_from_another_site(headers: Headers, path: str) -> bool:
    """A browser names the page behind a request. A link to the console may come from anywhere."""
    site = headers.get(b"sec-fetch-site")
    if site == b"same-origin":  # true even where a proxy rewrites Host
        return False
    if origin := headers.get(b"origin"):
        return origin.partition(b"://")[2] != headers.get(b"host")
    return site not in (None, b"none") and path != "/"


class SiteGuard:
    """ASGI middleware that refuses cross-site requests, and makes routes match the raw path."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        # The Host check stops DNS rebinding. A key stops that too, so then any Host is allowed.
        self._app, self._any_host = app, settings.has_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            if not (self._any_host or _is_loopback(headers.get(b"host", b""))):
                remedy = f"use localhost, or start the server with {EDIT_KEY} set"
                app = HttpError(403, f"the Host header is not this machine; {remedy}").response()
            elif _is_from_another_site(headers, scope["path"]):
                app = HttpError(403, "another site's page sent this; call from a server").response()
            scope["path"] = quote(scope["raw_path"], safe="/%")  # so %2F stays inside a name
        await app(scope, receive, send)


class Keys:
    """Compared as digests in constant time, which hides their lengths too."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._edit, self._read = (
            _digest(key.encode()) if key else b"" for key in (settings.edit_key, settings.read_key)
        )

    def admit(self, headers: Headers) -> bool:
        """Whether this request may edit. It refuses one that may not even read."""
        edits = not self._settings.has_key or self._has_edit_key(headers)
        _may_edit.set(edits and not self._settings.read_only)
        return _may_edit.get()

    def check_may_edit(self) -> None:
        """Refuses unless the request under way was admitted as one that may edit."""
        if _may_edit.get():
            return
        if self._settings.read_only:
            raise HttpError(403, "this server is read-only; edit through another, or with `ilk`")
        raise HttpError(403, f"this key only reads; edit with the server's {EDIT_KEY}")

    def _has_edit_key(self, headers: Headers) -> bool:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        given = _digest(key.strip() if scheme.lower() == b"bearer" else b"")
        edits = hmac.compare_digest(given, self._edit)
        if not edits | hmac.compare_digest(given, self._read):
            detail = "the key is missing or wrong; send the header Authorization: Bearer KEY"
            raise HttpError(401, detail, {"www-authenticate": "Bearer"})
        return edits


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()
