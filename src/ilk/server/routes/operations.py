"""The routes about the server itself: probes, metrics, the OpenAPI document, the console."""

import functools
from importlib import resources
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

import ilk
from ilk.server import metrics as prometheus
from ilk.server import schemas
from ilk.server.replies import POLICY, HttpError, reply
from ilk.server.route import OPEN, Authenticated, MayEdit, Public

MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
PAGE_HEADERS = {"content-security-policy": POLICY, "referrer-policy": "no-referrer"}


def add_routes(router: APIRouter) -> None:
    router.get("/v1/server", tags=["server"], response_model=schemas.Server)(server)
    router.get("/metrics", tags=["server"], response_class=PlainTextResponse)(metrics)
    for probe in (healthz, readyz):
        router.get(f"/{probe.__name__}", tags=[OPEN], response_model=schemas.Status)(probe)
    for path in ("/", "/console/{file}"):
        router.get(path, tags=[OPEN], include_in_schema=False)(console)


async def server(service: Authenticated, may_edit: MayEdit) -> dict[str, Any]:
    """The version, the limits, and whether this key may edit."""
    return {"version": ilk.__version__, "may_edit": may_edit, "limits": service.limits}


async def metrics(service: Authenticated) -> Response:
    """Prometheus metrics, of all workers together."""

    def render() -> bytes:
        revisions = service.each(lambda collection: collection.revision)
        return service.metrics.render(revisions, service.each(ilk.Collection.quality))

    return reply(await service.lookups.run(render), prometheus.MEDIA_TYPE)


async def healthz(service: Public) -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


async def readyz(service: Public) -> dict[str, str]:
    """Every collection is loaded and can answer."""
    await service.loader.check_ready()
    return {"status": "ready"}


async def console(service: Public, file: str = "index.html") -> Response:
    if (content := _console_files().get(file)) is None:
        raise HttpError(404, "the console has no such file; it starts at /")
    return reply(content, MEDIA_TYPES[PurePath(file).suffix], headers=PAGE_HEADERS)


@functools.cache
def _console_files() -> dict[str, bytes]:
    """A request picks one of these by name, so it never reaches the file system."""
    files = (resources.files("ilk.server") / "console").iterdir()
    return {f.name: f.read_bytes() for f in files if PurePath(f.name).suffix in MEDIA_TYPES}
