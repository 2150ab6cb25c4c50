"""The routes that keep a collection healthy: audit and its decisions, discover, and learn."""

import functools

from fastapi import APIRouter

from ilk import Audit, Collection, Decision, Discovery, Learning
from ilk.server import schemas
from ilk.server.route import EDITS, Authenticated

# `discover` and `learn` need many texts, so they take these multiples of the usual limits.
TRAFFIC_TEXTS, TRAFFIC_TOKENS = 20, 4


def add_routes(router: APIRouter) -> None:
    router.post("/v1/collections/{name}/audit", tags=["health"], response_model=Audit)(audit)
    router.post("/v1/collections/{name}/discover", tags=["health"], response_model=Discovery)(
        discover
    )
    router.post("/v1/collections/{name}/review", tags=[EDITS], response_model=schemas.Edit)(review)
    traffic = functools.partial(router.add_api_route, tags=[EDITS], response_model=Learning)
    traffic("/v1/collections/{name}/learn", learn, methods=["POST"])
    traffic("/v1/collections/{name}/forget", forget, methods=["POST"])


async def audit(service: Authenticated, name: str, body: schemas.AuditRequest) -> bytes:
    """Find suspect labels, duplicates and outliers. It takes about as long as a refit."""
    top = None if body.top == "auto" else body.top
    return await service.analyze(name, lambda collection: collection.audit(top=top))


async def discover(service: Authenticated, name: str, body: schemas.Discover) -> bytes:
    """In unlabelled traffic, find missing labels, the texts to label next, and any drift."""
    service.check_texts(body.texts, TRAFFIC_TEXTS, TRAFFIC_TOKENS)
    return await service.analyze(
        name, lambda found: found.discover(body.texts, vectors=body.vectors, count=body.count)
    )


async def learn(service: Authenticated, name: str, body: schemas.Learn) -> bytes:
    """Store a sample of unlabelled traffic, and refit with what it teaches. `undo` goes back."""
    service.keys.check_may_edit()
    service.check_texts(body.texts, TRAFFIC_TEXTS, TRAFFIC_TOKENS)
    return await service.analyze(name, lambda found: found.learn(body.texts, vectors=body.vectors))


async def forget(service: Authenticated, name: str, body: schemas.Forget) -> bytes:
    """Erase the stored traffic for good, and refit without it."""
    service.keys.check_may_edit()
    return await service.analyze(name, Collection.forget)


async def review(service: Authenticated, name: str, body: schemas.Review) -> bytes:
    """Relabel or remove examples as one edit, unless one has changed since it was seen."""
    decisions = [Decision(**dict(decision)) for decision in body.decisions]
    service.check_texts([decision.id for decision in decisions])
    change = functools.partial(Collection.review, decisions=decisions)
    return await service.edit(name, change, body.dry_run)
