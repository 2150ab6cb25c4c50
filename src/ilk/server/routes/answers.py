"""The routes that answer texts: classify and search."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import APIRouter, Response

from ilk import Prediction, SearchResult
from ilk.predictions import COLUMNS_MEDIA_TYPE, to_columns
from ilk.server import schemas
from ilk.server.replies import HttpError, reply
from ilk.server.route import Authenticated
from ilk.server.service import Result, Service

ENCODER_FACTOR = 4  # how much more a text costs when it cannot take the fast lane
NEIGHBORS_PER_TOKEN = 2  # returning this many neighbors costs as much as encoding a token
# A reply may hold this many for each text that a request may hold:
MAX_NEIGHBORS, MAX_PROBABILITIES = 20, 200
WARM_UP_TEXT = "a text to warm up on"

Answer = Callable[..., Sequence[Result]]
"""From texts, `vectors` and options to one result for each text."""
Shown = tuple[dict[str, Any], bytes]
Show = Callable[[Sequence[Result]], Shown]
"""From a request's results to its reply: JSON, and any bytes that follow it."""


def add_routes(router: APIRouter) -> None:
    post = functools.partial(router.post, tags=["answers"])
    post("/v1/collections/{name}/classify", response_model=schemas.Predictions)(classify)
    post(
        "/v1/collections/{name}/classify/columns",
        response_class=Response,
        responses={200: {"content": {COLUMNS_MEDIA_TYPE: {}}}},
        name="classify",  # the metrics count the two as one
        operation_id="classify_columns",
    )(classify_columns)
    post("/v1/collections/{name}/search", response_model=schemas.SearchResults)(search)


async def classify(service: Authenticated, name: str, body: schemas.Classify) -> bytes:
    """Label each text, or answer "none of these". All results come from one revision."""

    def show(predictions: Sequence[Prediction]) -> Shown:
        return {"results": [prediction.to_dict(body.top) for prediction in predictions]}, b""

    return await _classify(service, name, body, show, body.top)


async def classify_columns(service: Authenticated, name: str, body: schemas.Question) -> Response:
    """`classify` with every probability, in the form that `ilk.connect` reads.

    One line of JSON has `labels`, and `columns`: a list for each field of the predictions. The
    rest is little-endian float32: for each text, the probability of each label.
    """

    def show(predictions: Sequence[Prediction]) -> Shown:
        shown, matrix = to_columns(predictions)
        return shown, b"\n" + matrix

    return reply(await _classify(service, name, body, show), COLUMNS_MEDIA_TYPE)


async def _classify(
    service: Service, name: str, body: schemas.Question, show: Show[Prediction], top: int = 0
) -> bytes:
    cost = service.check_texts(body.texts)
    if body.explain or not body.fast_lane or body.allowed or body.threshold is not None:
        cost *= ENCODER_FACTOR
    cost += _results_cost(service, body, body.k if body.explain else 0, top)
    collection = await service.loader.collection(name)

    def count_and_show(predictions: Sequence[Prediction]) -> Shown:
        service.metrics.classified(collection.name, predictions)
        return show(predictions)

    return await _answer_in_batch(
        service, collection.name, body, collection.classify, count_and_show, cost
    )


async def search(service: Authenticated, name: str, body: schemas.Search) -> bytes:
    """Find the `k` examples nearest to each text."""
    cost = ENCODER_FACTOR * service.check_texts(body.texts) + _results_cost(service, body, body.k)
    collection = await service.loader.collection(name)

    def show(results: Sequence[SearchResult]) -> Shown:
        return {"results": [result.to_dict() for result in results]}, b""

    return await _answer_in_batch(service, collection.name, body, collection.search, show, cost)


def _results_cost(service: Service, body: schemas.Texts, k: int, top: int = 0) -> int:
    count = len(body.texts)
    for field, asked, each in (("k", k, MAX_NEIGHBORS), ("top", top, MAX_PROBABILITIES)):
        if count * asked > (limit := each * service.limits.texts):
            problem = f"{count:,} texts times {field}={asked} is over the limit of {limit:,}"
            raise HttpError(413, f"{problem}; send fewer texts, or raise --max-texts")
    return count * k // NEIGHBORS_PER_TOKEN


async def _answer_in_batch(
    service: Service,
    name: str,
    body: schemas.Texts,
    answer: Answer[Result],
    show: Show[Result],
    cost: int,
) -> bytes:
    """Requests that differ only in their texts and vectors share one call."""
    given = body.model_fields_set - {"texts", "vectors"}
    options = {field: getattr(body, field) for field in sorted(given)}
    key = type(body).__name__, repr(options), not body.vectors
    top = options.pop("top", 0)  # it is for `show`
    is_large = bool(top) or not isinstance(body, schemas.Question) or body.explain

    def work(bodies: Sequence[schemas.Texts]) -> list[bytes]:
        texts = [text for each in bodies for text in each.texts]
        vectors = body.vectors and [vector for each in bodies for vector in each.vectors or ()]
        results = iter(answer(texts, vectors=vectors or None, **options))
        shown = (show([*itertools.islice(results, len(each.texts))]) for each in bodies)
        return [service.encode(value, is_large, tail) for value, tail in shown]

    def warm_up() -> None:
        answer([WARM_UP_TEXT], vectors=body.vectors[:1] if body.vectors else None, **options)

    return await service.query(name, key, work, body, cost, warm_up)
