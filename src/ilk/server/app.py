"""The ASGI application that each worker runs."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

import ilk
from ilk.server.guard import SiteGuard
from ilk.server.replies import HttpError
from ilk.server.route import PROBLEMS, Route
from ilk.server.routes import answers, collections, edits, health, operations
from ilk.server.service import Service
from ilk.server.settings import Settings

DESCRIPTION = (
    "Label text by its likeness to examples. Percent-encode a name or an id in a path, slashes "
    "included. `/v1/server` gives this server's limits; past one, the status is 413."
)


def create_app(settings: Settings) -> ASGIApp:
    service = Service(settings)
    app = FastAPI(
        title="ilk",
        version=ilk.__version__,
        description=DESCRIPTION,
        lifespan=lambda _: service.running(),
        responses=PROBLEMS,
        exception_handlers={HTTPException: _no_route},
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # texts stay here
        docs_url=None,  # these pages load their scripts from elsewhere
        redoc_url=None,
    )
    app.state.service, app.router.route_class = service, Route
    for routes in (answers, collections, edits, health, operations):
        routes.add_routes(app.router)
    return SiteGuard(app, settings)


async def _no_route(request: Request, error: HTTPException) -> Response:
    detail = f"{error.detail.lower()}; /openapi.json lists the routes"
    return HttpError(error.status_code, detail, dict(error.headers or {})).response()
