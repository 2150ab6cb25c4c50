"""One request from its headers to its response: key, size, JSON, the endpoint, errors, timing.

FastAPI reads each endpoint's signature to write the OpenAPI document, but `Route` fills in the
arguments itself. Measured in process on a request of one text, with an endpoint that does nothing,
FastAPI's own dispatch with a key check takes 1.9 times as long.

An endpoint may take `service`, `may_edit`, path parameters, a `query` model and a `body` model.
Anything else in a request is an error, and so is a field that is given twice.
"""

import asyncio
import json
import time
import typing
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from ilk.errors import NotFoundError, quote
from ilk.server.guard import Headers
from ilk.server.replies import HttpError, encode, http_error_for, reply
from ilk.server.schemas import Problem
from ilk.server.service import Service

SECONDS_FOR_BODY = 30
# Without this pause, clients that retry at once keep the server refusing, and halve its throughput.
SECONDS_BEFORE_SHEDDING = 0.1
SECONDS_BEFORE_WATCHING = 0.02  # for a disconnect; starting sooner would slow quick answers
OPEN, EDITS = "open", "edits"
"""Tags of the routes that need no key, and of those that need the one that edits."""

_BEARER = HTTPBearer(scheme_name="key", description="Needed if the server was given a key.")
Authenticated = Annotated[Service, Depends(_BEARER)]
Public = Annotated[Service, Depends(lambda: None)]
MayEdit = Annotated[bool, Depends(_BEARER)]
PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused, and nothing was changed."},
    503: {"model": Problem, "description": "Not ready, or the store cannot be used."},
}


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        parameters = typing.get_type_hints(self.endpoint)
        is_open, edits = OPEN in self.tags, EDITS in self.tags

        async def answer(service: Service, request: Request) -> Response:
            headers: Headers = dict(request.scope["headers"])
            may_edit = not is_open and service.keys.admit(headers)
            if edits:
                service.keys.check_may_edit()  # the edit checks too, but after reading the body
            values: dict[str, Any] = {
                key: unquote(value) for key, value in request.path_params.items()
            }
            if "may_edit" in parameters:
                values["may_edit"] = may_edit
            if "query" in parameters or request.scope["query_string"]:
                values["query"] = _parse_query(request, parameters.get("query"))
            body = await _read(request, headers, service.limits.body_bytes)
            if "body" in parameters or body:
                values["body"] = _parse_body(body or b"{}", parameters.get("body"))
            result = await _while_connected(request, self.endpoint(service, **values))
            if isinstance(result, Response):
                return result
            return reply(result if isinstance(result, bytes) else encode(result))

        async def handle(request: Request) -> Response:
            start, service = time.perf_counter(), request.app.state.service
            try:
                response = await answer(service, request)
            except NotFoundError as error:
                cause = service.loader.lost_store() or error
                response = http_error_for(cause, service.store.path).response()
            except Exception as error:
                response = http_error_for(error, service.store.path).response()
            if response.status_code == 429:
                await asyncio.sleep(SECONDS_BEFORE_SHEDDING)
            service.metrics.answered(self.name, response.status_code, time.perf_counter() - start)
            return response

        return handle


def _parse_query(request: Request, model: type[BaseModel] | None) -> BaseModel:
    if model is None:
        raise HttpError(422, "this route takes no query string; /openapi.json says what it takes")
    _refuse_repeats(pairs := request.query_params.multi_items())
    return model.model_validate(dict(pairs))


def _parse_body(body: bytes | bytearray, model: type[BaseModel] | None) -> BaseModel:
    if model is None:
        raise HttpError(422, "this route takes no body; /openapi.json says what it takes")
    parsed = model.model_validate_json(body)
    if body.count(b":") > 1:  # pydantic silently takes the last of a repeated field
        _FIND_REPEATS.decode(body.decode())
    return parsed


def _refuse_repeats(pairs: Sequence[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise HttpError(422, f"{quote(name)} is given more than once; give it once")


# The values are not used, so `len` stands in for the slower reading of numbers.
_FIND_REPEATS = json.JSONDecoder(object_pairs_hook=_refuse_repeats, parse_float=len, parse_int=len)


async def _while_connected(request: Request, answer: Awaitable[Any]) -> Any:
    """`answer`, which is cancelled if the client leaves first."""
    task = typing.cast("asyncio.Task[Any]", asyncio.current_task())
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    timer = task.get_loop().call_later(
        SECONDS_BEFORE_WATCHING, lambda: watchers.append(asyncio.create_task(watch()))
    )
    try:
        return await answer
    except asyncio.CancelledError:
        if watchers and watchers[0].done() and not task.uncancel():
            raise HttpError(499, "the client left before the answer") from None
        raise
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()


async def _read(request: Request, headers: Headers, limit: int) -> bytearray:
    """The body, refused as soon as it is known to be too large."""
    declared = int(headers.get(b"content-length", 0))
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(SECONDS_FOR_BODY):
            while more and max(declared, len(body)) <= limit:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise TimeoutError
                body += message.get("body", b"")
                more = message.get("more_body", False)
    except TimeoutError:
        raise HttpError(408, "the body did not arrive in time; send it again") from None
    if max(declared, len(body)) > limit:
        raise HttpError(413, f"the body is over {limit:,} bytes; send less, or raise --max-body")
    # Without a CORS preflight, another site's page can send a form or plain text, but not JSON.
    media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if body and media_type != b"application/json":
        raise HttpError(
            415, "the body must be JSON; send the header Content-Type: application/json"
        )
    return body
