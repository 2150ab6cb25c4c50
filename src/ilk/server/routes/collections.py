"""The routes that show a store: its collections, their examples and their history."""

import functools
from dataclasses import replace
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Query

from ilk import Collection, Info, Summary
from ilk.encoders.tuned import TUNED
from ilk.server import schemas
from ilk.server.route import Authenticated


def add_routes(router: APIRouter) -> None:
    get = functools.partial(router.get, tags=["collections"])
    get("/v1/collections", response_model=schemas.Collections)(list_collections)
    get("/v1/collections/{name}", response_model=Info)(info)
    get("/v1/collections/{name}/examples", response_model=schemas.Examples)(list_examples)
    get("/v1/collections/{name}/examples/{id:path}", response_model=schemas.Example)(get_example)
    get("/v1/collections/{name}/log", response_model=schemas.Log)(log)


async def list_collections(service: Authenticated) -> bytes:
    """Every collection's sizes and labels."""

    def summaries() -> bytes:
        found = service.each(Collection.summary).values()
        return service.encode({"collections": [*map(_without_path, found)]})

    return await service.lookups.run(summaries)


def _without_path(summary: Summary) -> Summary:
    """An encoder in one of the server's folders goes by that folder's name."""
    base = summary.encoder.removeprefix(TUNED)
    name = PurePath(base).name if PurePath(base).is_absolute() else base
    return replace(summary, encoder=summary.encoder.replace(base, name))


async def info(service: Authenticated, name: str) -> bytes:
    """Labels, the threshold and what moving it would cost, the fast lane, and freshness."""
    return await service.look_up(name, lambda collection: _without_path(collection.info()))


async def list_examples(
    service: Authenticated, name: str, query: Annotated[schemas.Page, Query()]
) -> bytes:
    """One page of the examples, newest first."""

    def page(collection: Collection) -> dict[str, Any]:
        found, multi_label = collection.browse(**query.model_dump()), collection.multi_label
        examples = [example.to_dict(multi_label) for example in found.examples]
        return {"total": found.total, "examples": examples, "revision": found.revision}

    return await service.look_up(name, page)


async def get_example(service: Authenticated, name: str, id: str) -> bytes:
    """One example."""
    return await service.look_up(name, lambda found: found.example(id).to_dict(found.multi_label))


async def log(service: Authenticated, name: str, query: Annotated[schemas.Range, Query()]) -> bytes:
    """The build and every edit since, newest first."""
    rows = slice(query.offset, query.offset + query.limit)
    return await service.look_up(name, lambda collection: {"revisions": collection.log()[rows]})
