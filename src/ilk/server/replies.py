"""From results and failures to HTTP responses."""

import dataclasses
import itertools
import json
import logging
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cachetools import TTLCache
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json
from starlette.responses import Response

from ilk.errors import (
    ERROR_HEADER,
    EncoderError,
    IlkError,
    InputError,
    NeedsRefitError,
    NotFoundError,
    OutdatedError,
    StoreError,
    quote,
)
from ilk.records import fields_of

RETRY = {"retry-after": "1"}
# Nothing but the console's own files may run, and no string may become markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]

SPLIT_LEVELS = 4  # a reply, its results, one result, its neighbors

log = logging.getLogger("uvicorn.error")
_logged: TTLCache[str, bool] = TTLCache(maxsize=1_000, ttl=60)


class HttpError(Exception):
    """A request that is answered with an error status and one line: the cause, then the remedy."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.detail, self.headers = status, detail, headers

    def response(self) -> Response:
        return reply(encode({"detail": self.detail}), status=self.status, headers=self.headers)


def encode(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:  # stored metadata may be nested deeper than it goes
        return json.dumps(value, default=fields_of).encode()


def encode_within(max_bytes: int, value: Any, split: bool = True, tail: bytes = b"") -> bytes:
    """JSON, refused as soon as it passes `max_bytes`. Other threads may run between its parts.

    `split=False` is quicker, for a value that cannot be much larger than its request.
    `tail` follows the JSON.
    """
    parts, size = [], 0
    for part in itertools.chain(_parts(value, SPLIT_LEVELS if split else 0), [tail]):
        parts.append(part)
        if (size := size + len(part)) > max_bytes:
            problem = f"the reply would be over {max_bytes:,} bytes"
            raise HttpError(413, f"{problem}; ask for less at a time, or raise --max-reply")
    return b"".join(parts)


def _parts(value: Any, levels: int) -> Iterator[bytes]:
    """The JSON of `value`, with each record of a list as a part of its own."""
    if levels and dataclasses.is_dataclass(value):
        value = fields_of(value)
    if (
        levels
        and isinstance(value, dict)
        and not {list, tuple}.isdisjoint(map(type, value.values()))
    ):
        for place, (key, each) in enumerate(value.items()):
            yield (b"," if place else b"{") + encode(key) + b":"
            yield from _parts(each, levels - 1)
        yield b"}"
    elif levels and isinstance(value, list | tuple) and value:
        for place, each in enumerate(value):
            yield b"," if place else b"["
            yield from _parts(each, levels - 1)
        yield b"]"
    else:
        yield encode(value)


def reply(
    content: bytes,
    media_type: str = "application/json",
    status: int = 200,
    headers: dict[str, str] | None = None,
) -> Response:
    response = Response(content, status, headers, media_type)
    response.raw_headers += _ALWAYS
    return response


def busy() -> HttpError:
    return HttpError(429, "too many requests are waiting; try again in a second", RETRY)


def unavailable(error: Exception) -> HttpError:
    """A 503. Its cause may name the server's files, so that goes to the log only."""
    kind = EncoderError if isinstance(error, EncoderError) else StoreError
    what = "a collection's encoder" if kind is EncoderError else "the store"
    detail = f"{what} cannot be used now; the server's log says why"
    return HttpError(503, detail, RETRY | _naming(kind))


def _naming(kind: type[IlkError]) -> dict[str, str]:
    """By this header, `ilk.connect` raises the same error."""
    return {ERROR_HEADER: kind.__name__}


def http_error_for(error: Exception, store: Path) -> HttpError:
    """The reply names none of the server's folders, and the log quotes no user's text."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, ValidationError):
        return HttpError(422, _first_error(error))
    if isinstance(error, NeedsRefitError):
        detail = "this undo needs a refit, which would hold up edits; run `ilk undo`"
        return HttpError(409, detail, _naming(NeedsRefitError))
    for kind, status in ((OutdatedError, 409), (NotFoundError, 404), (InputError, 422)):
        if isinstance(error, kind):
            return HttpError(status, without_path(str(error), store), _naming(kind))
    log_failure(error, "Cannot answer a request")
    if isinstance(error, IlkError):
        return unavailable(error)
    return HttpError(500, "ilk failed on this request; the server's log says where")


def as_field(name: str, value: object) -> str:
    """A parameter of the library, as a request's body spells it."""
    return f'"{name}"' if value is ... else f'"{name}": {json.dumps(value)}'


def without_path(message: str, store: Path) -> str:
    return re.sub(f"(the store )?{re.escape(str(store))}", "the store", message)


def log_failure(error: Exception, what: str) -> None:
    """Log an unexpected error's type and traceback, but not its message: it may quote a text."""
    if isinstance(error, IlkError):
        warn_operator(f"{what}: {error}")
    else:
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s. Unexpected %s at\n%s", what, type(error).__name__, frames)


def warn_operator(message: str) -> None:
    """Logs a message at most once a minute. Call it from the event loop."""
    if message not in _logged:
        _logged[message] = True
        log.warning("%s", message)


def _first_error(error: ValidationError) -> str:
    fault = error.errors(include_url=False, include_input=False, include_context=False)[0]
    if fault["type"] == "extra_forbidden":
        return f"there is no field {quote(fault['loc'][-1])}; /openapi.json lists the fields"
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    return f"{where[1:200] or 'the body'}: {fault['msg']}; /openapi.json describes the request"
