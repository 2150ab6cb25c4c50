"""One request to the service: its JSON, when it is tried again, and the error that it raises."""

import functools
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any

from ilk import errors, validation
from ilk.client.connections import ConnectionPool
from ilk.errors import IlkError, InputError, ServiceError, quote
from ilk.predictions import COLUMNS_MEDIA_TYPE

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0  # seconds, where the server names none
NOT_STARTED = {408, 429}
"""The server has done nothing with the request, so even an edit can be sent again."""
UNAVAILABLE = {502, 503, 504}
"""The server, or a proxy, may have failed after an edit was made."""
MAY_BE_MADE = "the edit may have been made, so look at log() before sending it again"

_ENCODER = json.JSONEncoder(separators=(",", ":"), default=validation.as_plain)


class TooLargeError(InputError):
    """A request is past one of the server's limits. Its parts may not be."""


@dataclass(frozen=True)
class _Failure:
    error: IlkError
    may_retry: bool
    retry_after: float | None = None


class Session:
    """It may be shared by threads, used after a fork, and pickled with its key."""

    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout < 2**31:
            raise InputError(f"timeout is {quote(timeout)}; give a number of seconds above 0")
        self.url, self._key = validation.text_at(url, "the address").rstrip("/"), key
        self._timeout, self._retries = timeout, validation.as_count(retries, "retries")
        self._pool = ConnectionPool(self.url, timeout)
        self._headers = {"content-type": "application/json"}
        if key:
            if not isinstance(key, str) or not re.fullmatch("[!-~]+", key.strip()):
                raise InputError("the key would not survive in a header; give the server's own")
            self._headers["authorization"] = f"Bearer {key.strip()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.url, self._key, self._timeout, self._retries)

    @functools.cached_property
    def limits(self) -> Mapping[str, int]:
        """What one request may hold, as `/v1/server` names it."""
        found: Mapping[str, int] = self.request("GET", "/v1/server")["limits"]
        return found

    def request(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, edits: bool = False
    ) -> Any:
        """The reply's JSON. A request that `edits` is sent again only if it cannot have counted."""
        content = None if body is None else self._encode(body)
        for attempt in range(self._retries + 1):
            outcome = self._attempt(method, path, content, edits)
            if not isinstance(outcome, _Failure):
                return outcome
            pause = outcome.retry_after
            if not outcome.may_retry or attempt == self._retries or (pause or 0) > self._timeout:
                break
            backoff = min(FIRST_PAUSE * 2 ** min(attempt, 10), LONGEST_PAUSE)
            time.sleep(backoff if pause is None else pause)
        raise outcome.error

    def close(self) -> None:
        self._pool.close()

    def _encode(self, body: Mapping[str, Any]) -> bytes:
        given = {name: value for name, value in body.items() if value is not None}
        try:
            content = _ENCODER.encode(given).encode()
        except (TypeError, ValueError) as error:
            raise InputError(f"an argument is not JSON ({error}); use plain values") from None
        # The server would refuse it while it is still being sent, which can break the connection.
        if len(content) > (limit := self.limits["body_bytes"]):
            raise TooLargeError(f"the body is over {limit:,} bytes; send less, or raise --max-body")
        return content

    def _attempt(self, method: str, path: str, content: bytes | None, edits: bool) -> Any:
        """The reply's JSON, or a `_Failure`."""
        sent = False
        try:
            with self._pool.borrowed() as connection:
                sent = True
                connection.request(method, self._pool.prefix + path, content, self._headers)
                response = connection.getresponse()
                reply = response.read()
        except (OSError, HTTPException) as error:
            in_doubt = sent and edits
            remedy = MAY_BE_MADE if in_doubt else "check the address, and that `ilk serve` runs"
            failure = ServiceError(f"no answer from {self.url} ({_cause(error)}); {remedy}")
            failure.__cause__ = error
            is_broken = isinstance(error, ConnectionError | HTTPException)
            return _Failure(failure, is_broken and not in_doubt)
        if (status := response.status) == 200:
            with suppress(ValueError):
                return _decode(reply, response.getheader("content-type"))
        in_doubt = edits and status >= 500
        kind = _kind(status, response.getheader(errors.ERROR_HEADER, ""))
        message = _detail(reply) or (
            f"{self.url} answered with status {status}, and not as ilk does; "
            "check the address and any proxy"
        )
        return _Failure(
            kind(f"{message}; {MAY_BE_MADE}" if in_doubt else message),
            status in NOT_STARTED | UNAVAILABLE and not in_doubt,
            _seconds(response.getheader("retry-after", "")),
        )


def _decode(reply: bytes, media_type: str | None) -> Any:
    if media_type != COLUMNS_MEDIA_TYPE:
        return json.loads(reply)
    line, _, matrix = reply.partition(b"\n")
    return json.loads(line) | {"matrix": matrix}


def _cause(error: Exception) -> str:
    return quote(getattr(error, "strerror", None) or str(error), 200).strip("'")


def _kind(status: int, name: str) -> type[IlkError]:
    """The error that the server's own call raised, if there was one."""
    if isinstance(named := getattr(errors, name, None), type) and issubclass(named, IlkError):
        return named
    return {413: TooLargeError, 422: InputError}.get(status, ServiceError)


def _detail(reply: bytes) -> str:
    try:
        return str(json.loads(reply)["detail"])
    except (ValueError, LookupError, TypeError):
        return ""


def _seconds(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
