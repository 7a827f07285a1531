"""Builds the web application.

Its routes read the host's finished view, and send it commands. docs/host.md lists them.
"""

import zlib

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.version import VERSION
from modeswarm_host.core.state import Invalid, NotFound
from modeswarm_host.web import (
    alarm_routes,
    fleet_routes,
    history_routes,
    page,
    reading_routes,
    recording_routes,
)
from modeswarm_host.web.asking import Services, TheHost
from modeswarm_host.web.guard import guard
from modeswarm_host.web.metrics import Metrics

routes = APIRouter()


def build(services: Services, token: str | None) -> FastAPI:
    app = FastAPI(title="modeswarm", version=VERSION, docs_url=None, redoc_url=None)
    app.state.services = services
    app.middleware("http")(guard(token))
    app.mount("/static", StaticFiles(directory=page.STATIC))
    for router in (
        routes,
        fleet_routes.routes,
        history_routes.routes,
        alarm_routes.routes,
        reading_routes.routes,
        recording_routes.routes,
    ):
        app.include_router(router)
    app.exception_handler(NotFound)(lambda _, error: JSONResponse({"detail": str(error)}, 404))
    app.exception_handler(Invalid)(lambda _, error: JSONResponse({"detail": str(error)}, 422))
    app.exception_handler(Refusal)(lambda _, error: JSONResponse({"detail": str(error)}, 503))
    app.exception_handler(RequestValidationError)(_invalid)
    return app


def _invalid(_: Request, error: RequestValidationError) -> Response:
    faults = (f"{fault['loc'][-1]!r}: {fault['msg']}" for fault in error.errors())
    return JSONResponse({"detail": "; ".join(faults)}, 422)


@routes.get("/", include_in_schema=False)
def dashboard() -> Response:
    return FileResponse(page.STATIC / "index.html")


@routes.get("/plotly.min.js", include_in_schema=False)
def plotly(request: Request) -> Response:
    script = page.packed_plotly()
    headers = {"ETag": f'"{zlib.crc32(script)}"', "Content-Encoding": "gzip"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(script, media_type="text/javascript", headers=headers)


@routes.get("/metrics", response_class=Response)
def metrics(host: TheHost) -> Response:
    """Give the host's figures in the format of Prometheus."""
    collector = Metrics(host.view, broker_connected=host.link.connected)
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)


@routes.get("/health")
def health(host: TheHost, response: Response) -> dict[str, bool]:
    """Answer 200 while the broker is reached, the database is written and every thread runs, else 503.

    It needs no token.
    """
    healthy = host.healthy
    response.status_code = 200 if healthy else 503
    return {"ok": healthy}
