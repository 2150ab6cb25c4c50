"""From results and failures to HTTP responses."""

import logging
import re
import traceback
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.responses import Response

from ilk.errors import IlkError, InputError, NotFoundError, OutdatedError, quote

RETRY = {"retry-after": "1"}
# Nothing but the console's own files may run, and no string may become markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]

log = logging.getLogger("uvicorn.error")


class Refusal(Exception):
    """A request that is answered with an error status and one line: the cause, then the remedy."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.detail, self.headers = status, detail, headers

    def response(self) -> Response:
        return reply(encode({"detail": self.detail}), status=self.status, headers=self.headers)


def encode(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def reply(
    content: bytes,
    media_type: str = "application/json",
    status: int = 200,
    headers: dict[str, str] | None = None,
) -> Response:
    response = Response(content, status, headers, media_type)
    response.raw_headers += _ALWAYS
    return response


def busy() -> Refusal:
    return Refusal(429, "too many requests are waiting; try again in a second", RETRY)


def refusal_for(error: Exception, store: Path) -> Refusal:
    """The client learns nothing of the server's folders, and the log nothing of users' texts."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ValidationError):
        return Refusal(422, _first_fault(error))
    if isinstance(error, IlkError):
        detail = re.sub(f"(the store )?{re.escape(str(store))}", "the store", str(error))
        if isinstance(error, OutdatedError):
            return Refusal(409, detail)
        if isinstance(error, NotFoundError | InputError):
            return Refusal(404 if isinstance(error, NotFoundError) else 422, detail)
        return Refusal(503, detail, RETRY)
    log_failure(error)
    return Refusal(500, "ilk failed on this request; the server's log says where")


def log_failure(error: Exception) -> None:
    """The place and the kind, but not the message, which could quote a text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("Unexpected %s at\n%s", type(error).__name__, frames)


def _first_fault(error: ValidationError) -> str:
    fault = error.errors(include_url=False, include_input=False, include_context=False)[0]
    if fault["type"] == "extra_forbidden":
        return f"there is no field {quote(fault['loc'][-1])}; /openapi.json lists the fields"
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    return f"{where[1:200] or 'the body'}: {fault['msg']}; /openapi.json describes the request"
