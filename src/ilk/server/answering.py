"""The routes that answer texts: classify and search."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import APIRouter

from ilk.server import schemas
from ilk.server.replies import Refusal, encode
from ilk.server.route import Served
from ilk.server.service import Service

QUICK_WEIGHT = 2_000  # some twenty short texts
ENCODER_FACTOR = 4  # when no text can take the fast lane
NEIGHBOR_WEIGHT = 2
# For each text that a request may hold, its answer may hold this many:
MOST_NEIGHBORS, MOST_PROBABILITIES = 20, 200

Answer = Callable[..., list[dict[str, Any]]]
"""From texts, `vectors` and options to one result for each text."""


def add_routes(router: APIRouter) -> None:
    post = functools.partial(router.post, tags=["answers"])
    post("/v1/collections/{name}/classify", response_model=schemas.Predictions)(classify)
    post("/v1/collections/{name}/search", response_model=schemas.SearchResults)(search)


async def classify(service: Served, name: str, body: schemas.Classify) -> bytes:
    """Label each text, or answer "none of these". All results come from one revision."""
    weight = service.weigh(body.texts)
    if body.explain or not body.fast_lane or body.allowed or body.threshold is not None:
        weight *= ENCODER_FACTOR
    weight += _weigh_results(service, body, body.k if body.explain else 0, body.top)
    collection = await service.collection(name)

    def answer(texts: list[str], top: int = 0, **options: Any) -> list[dict[str, Any]]:
        predictions = collection.classify(texts, **options)
        service.metrics.classified(collection.name, predictions)
        return [prediction.to_dict(top) for prediction in predictions]

    # The untrained methods calibrate themselves at their first call.
    may_fit = bool(body.where) or body.method not in ("blend", "fast")
    return await _merged(service, name, body, answer, weight, may_fit)


async def search(service: Served, name: str, body: schemas.Search) -> bytes:
    """Find the `k` examples nearest to each text."""
    weight = ENCODER_FACTOR * service.weigh(body.texts) + _weigh_results(service, body, body.k)
    collection = await service.collection(name)

    def answer(texts: list[str], **options: Any) -> list[dict[str, Any]]:
        return [result.to_dict() for result in collection.search(texts, **options)]

    return await _merged(service, name, body, answer, weight, bool(body.where))


def _weigh_results(service: Service, body: schemas.Texts, k: int, top: int = 0) -> int:
    count = len(body.texts)
    for field, asked, each in (("k", k, MOST_NEIGHBORS), ("top", top, MOST_PROBABILITIES)):
        if count * asked > (most := each * service.limits.texts):
            problem = f"{count:,} texts times {field}={asked} is over the limit of {most:,}"
            raise Refusal(413, f"{problem}; send fewer texts, or raise --max-texts")
    return NEIGHBOR_WEIGHT * count * k


async def _merged(
    service: Service, name: str, body: schemas.Texts, answer: Answer, weight: int, may_fit: bool
) -> bytes:
    """Requests that differ only in their texts and vectors share one call."""
    given = body.model_fields_set - {"texts", "vectors"}
    options = {field: getattr(body, field) for field in sorted(given)}

    def work(bodies: Sequence[schemas.Texts]) -> list[bytes]:
        texts = [text for each in bodies for text in each.texts]
        vectors = body.vectors and [vector for each in bodies for vector in each.vectors or ()]
        results = iter(answer(texts, vectors=vectors or None, **options))
        return [encode({"results": [*itertools.islice(results, len(b.texts))]}) for b in bodies]

    lane = service.slow if may_fit or weight > QUICK_WEIGHT else service.quick
    return await lane.merge((name, type(body), repr(options), not body.vectors), work, body, weight)
