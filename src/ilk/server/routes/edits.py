"""The routes that change a collection. Each edit is one transaction, and one step for `undo`."""

import functools
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query

from ilk import Collection, Example
from ilk.server import schemas
from ilk.server.route import EDITS, Authenticated


def add_routes(router: APIRouter) -> None:
    add = functools.partial(router.add_api_route, tags=[EDITS], response_model=schemas.Edit)
    add("/v1/collections/{name}/examples", add_examples, methods=["POST"])
    add("/v1/collections/{name}/examples/{id:path}", change_example, methods=["PATCH"])
    add("/v1/collections/{name}/examples/{id:path}", delete_example, methods=["DELETE"])
    add(
        "/v1/collections/{name}/feedback",
        feedback,
        methods=["POST"],
        response_model=schemas.Feedback,
    )
    for endpoint in (correct, relabel, remove, undo):
        add(f"/v1/collections/{{name}}/{endpoint.__name__}", endpoint, methods=["POST"])
    add(
        "/v1/collections/{name}/labels", set_labels, methods=["POST"], response_model=schemas.Labels
    )


async def add_examples(service: Authenticated, name: str, body: schemas.Add) -> bytes:
    """Append examples. One whose id is stored already replaces that example."""
    rows = body.examples
    change = functools.partial(
        Collection.add,
        texts=[Example(row.text, id=None if row.id is None else str(row.id)) for row in rows],
        labels=[row.label for row in rows],
        metadata=[row.metadata for row in rows],
        vectors=body.vectors,
    )
    return await service.edit(
        name, change, body.dry_run, service.check_texts([row.text for row in rows])
    )


async def change_example(service: Authenticated, name: str, id: str, body: schemas.Patch) -> bytes:
    """Change one example's text or label. What is left out stays, and so does its metadata."""
    change = functools.partial(
        Collection.update, id=id, text=body.text, label=body.label, vector=body.vector
    )
    return await service.edit(name, change, body.dry_run, service.check_texts([body.text or ""]))


async def delete_example(
    service: Authenticated,
    name: str,
    id: str,
    query: Annotated[schemas.DryRun, Query()],
    body: Annotated[schemas.Change, Body(default_factory=schemas.Change)],
) -> bytes:
    """Remove one example. `dry_run` may be in the query too, as some proxies drop the body."""
    change = functools.partial(Collection.remove, ids=[id])
    return await service.edit(name, change, query.dry_run or body.dry_run)


async def correct(service: Authenticated, name: str, body: schemas.Correct) -> bytes:
    """Give each text its label: its copies that pass `where` are relabelled, or it is added."""
    rows = body.examples
    texts = [row.text for row in rows]
    change = functools.partial(
        Collection.correct,
        texts=texts,
        labels=[row.label for row in rows],
        where=body.where,
        ids=[row.id for row in rows],
        metadata=[row.metadata for row in rows],
        vectors=body.vectors,
    )
    return await service.edit(name, change, body.dry_run, service.check_texts(texts))


async def feedback(service: Authenticated, name: str, body: schemas.Verdicts) -> bytes:
    """Take what people decided about answers: learn the mistakes, and count the checks."""
    rows = body.decisions
    texts = [row.text for row in rows]
    change = functools.partial(
        Collection.feedback,
        texts=texts,
        labels=[row.label for row in rows],
        answers=[row.answer for row in rows],
        checked=[row.checked for row in rows],
        where=body.where,
        vectors=body.vectors,
    )
    return await service.edit(name, change, body.dry_run, service.check_texts(texts))


async def relabel(service: Authenticated, name: str, body: schemas.Relabel) -> bytes:
    """Give the label `to` to examples by id or text, or rename or merge whole labels."""
    change = functools.partial(Collection.relabel, to=body.to, **_selected(service, body))
    return await service.edit(name, change, body.dry_run)


async def remove(service: Authenticated, name: str, body: schemas.Selection) -> bytes:
    """Remove examples by id or text, or whole labels."""
    change = functools.partial(Collection.remove, **_selected(service, body))
    return await service.edit(name, change, body.dry_run)


async def undo(service: Authenticated, name: str, body: schemas.Undo) -> bytes:
    """Reverse the latest edit that still stands, as a new revision."""
    change = functools.partial(Collection.undo, only_at=body.revision)
    return await service.edit(name, change, body.dry_run)


async def set_labels(service: Authenticated, name: str, body: schemas.Labels) -> bytes:
    """Close the collection to new labels, or open it again. It makes no revision."""
    await service.write(name, Collection.close_labels if body.closed else Collection.open_labels)
    return service.encode(body)


def _selected(service: Authenticated, body: schemas.Selection) -> dict[str, Any]:
    service.check_texts([*body.texts, *map(str, body.ids), *map(str, body.labels)])
    return {"ids": body.ids, "texts": body.texts, "labels": body.labels, "where": body.where}
