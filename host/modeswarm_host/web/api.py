"""The routes. They read the host's finished view, and send it commands. docs/host.md introduces them."""

import time
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from modeswarm_edge.errors import Refusal
from modeswarm_host.fleet.group import Group
from modeswarm_host.runtime.host import Host
from modeswarm_host.runtime.state import Invalid, NotFound
from modeswarm_host.views.group import FleetView, GroupView
from modeswarm_host.views.prototypes import DeviceDetail, MapView, device_detail, prototype_map
from modeswarm_host.views.timeline import TimelineView
from modeswarm_host.web import exports, page
from modeswarm_host.web.bodies import CountEdit, KnowledgeEdit, ModeEdit
from modeswarm_host.web.guard import guard

_MOST_LANES = 100
routes = APIRouter()


def build(host: Host, token: str | None, join: str) -> FastAPI:
    """`join` is the command that adds a device."""
    app = FastAPI(title="modeswarm", version=version("modeswarm"), docs_url=None, redoc_url=None)
    app.state.host = host
    app.state.join = join
    app.middleware("http")(guard(token))
    app.mount("/static", StaticFiles(directory=page.STATIC))
    app.include_router(routes)
    app.exception_handler(NotFound)(lambda _, error: JSONResponse({"detail": str(error)}, 404))
    app.exception_handler(Invalid)(lambda _, error: JSONResponse({"detail": str(error)}, 422))
    app.exception_handler(Refusal)(lambda _, error: JSONResponse({"detail": str(error)}, 503))
    app.exception_handler(RequestValidationError)(_invalid)
    return app


def _invalid(_: Request, error: RequestValidationError) -> Response:
    faults = (f"{fault['loc'][-1]!r}: {fault['msg']}" for fault in error.errors())
    return JSONResponse({"detail": "; ".join(faults)}, 422)


def _json(view: object) -> Response:
    """Ten times quicker than FastAPI's own encoder, which tells with 10,000 devices."""
    return Response(msgspec.json.encode(view), media_type="application/json", headers={"Cache-Control": "no-store"})


def _download(name: str, content: bytes) -> Response:
    return Response(content, media_type="text/csv", headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _host(request: Request) -> Host:
    return request.app.state.host


TheHost = Annotated[Host, Depends(_host)]


def _group(
    host: TheHost, group: Annotated[str | None, Query(description='By default "default", or the oldest.')] = None
) -> GroupView:
    groups = host.view.groups
    if group and group not in groups:
        raise NotFound(f'there is no group "{group}"; the groups are {", ".join(groups)}')
    return groups.get(group or "default") or next(iter(groups.values()), None) or GroupView.of(Group("default"))


TheGroup = Annotated[GroupView, Depends(_group)]


def _device(group: TheGroup, name: Annotated[str, Query(alias="id")]) -> str:
    if name not in group.devices:
        raise NotFound(f'group "{group.name}" has no device "{name}"; /api/fleet lists them')
    return name


TheDevice = Annotated[str, Depends(_device)]


@dataclass
class Selection:
    search: Annotated[str, Query(description="Only devices whose id contains this.")] = ""
    mode: Annotated[int | None, Query(description="Only devices that have been in this mode.")] = None
    offset: Annotated[int, Query(ge=0)] = 0
    limit: Annotated[int | None, Query(ge=0)] = None

    @property
    def page(self) -> slice:
        return slice(self.offset, None if self.limit is None else self.offset + self.limit)


TheSelection = Annotated[Selection, Depends()]


@routes.get("/", include_in_schema=False)
def dashboard() -> Response:
    return FileResponse(page.STATIC / "index.html")


@routes.get("/plotly.min.js", include_in_schema=False)
def plotly() -> Response:
    return FileResponse(page.plotly_script())


@routes.get("/api/fleet", response_model=FleetView)
def fleet(request: Request, host: TheHost, group: TheGroup, wanted: TheSelection) -> Response:
    """The count, the modes, the devices, and what needs attention."""
    link_problem = host.link.problem
    view = group.fleet(
        group.select(wanted.search, wanted.mode),
        wanted.page,
        host_concerns=host.view.concerns(group.name, link_problem.text if link_problem else None),
        groups=list(host.view.groups),
        join=request.app.state.join,
    )
    return _json(view)


@routes.delete("/api/fleet", status_code=204)
def forget_group(host: TheHost, group: str) -> None:
    """Forget a group, with its devices and modes."""
    name = _group(host, group or "/").name  # an empty name must not fall back to the default group
    host.command(lambda state: state.forget_group(name))


@routes.get("/api/map", response_model=MapView)
def group_map(group: TheGroup) -> Response:
    """The pooled prototypes, 2,000 at most."""
    return _json(prototype_map(group))


@routes.get("/api/timeline", response_model=TimelineView)
def timeline(host: TheHost, group: TheGroup, wanted: TheSelection) -> Response:
    """The last 300 stays of up to 100 devices, and the last 200 events. Times are the host's Unix seconds."""
    names = [device.id for device in group.select(wanted.search, wanted.mode)[wanted.page][:_MOST_LANES]]
    return _json(host.query(lambda state: state.timeline(group.name, names, time.time())))


@routes.get("/api/device", response_model=DeviceDetail)
def device(host: TheHost, group: TheGroup, name: TheDevice) -> Response:
    """One device, with its prototypes."""
    [lane] = host.query(lambda state: state.timeline(group.name, [name], time.time())).lanes
    return _json(device_detail(group, name, lane))


@routes.delete("/api/device", status_code=204)
def forget_device(host: TheHost, group: TheGroup, name: TheDevice) -> None:
    """Forget a device. One that is still running comes back."""
    host.command(lambda state: state.forget_devices(group.name, [name]))


@routes.patch("/api/modes/{mode}", status_code=204)
def edit_mode(host: TheHost, group: TheGroup, mode: int, edit: ModeEdit) -> None:
    """Rename a mode, or accept it as normal."""
    host.command(lambda state: state.edit_mode(group.name, mode, name=edit.name, accepted=edit.accepted))


@routes.put("/api/count", status_code=204)
@routes.put("/api/wish", status_code=204)
def steer_count(host: TheHost, group: TheGroup, edit: CountEdit) -> None:
    """Go coarser or finer. The recount follows within seconds. The two paths are the same route."""
    host.command(lambda state: state.steer_count(group.name, edit.applied_to))


@routes.put("/api/knowledge", status_code=204)
def tell_knowledge(host: TheHost, group: TheGroup, edit: KnowledgeEdit) -> None:
    """Replace what the count is told of the machines. /api/fleet gives it back as `knowledge`."""
    host.command(lambda state: state.tell_knowledge(group.name, edit.as_knowledge()))


@routes.get("/api/modes.csv", response_class=Response)
def modes_csv(group: TheGroup) -> Response:
    """One row a mode."""
    return _download("modes.csv", exports.modes_csv(group))


@routes.get("/api/devices.csv", response_class=Response)
def devices_csv(group: TheGroup) -> Response:
    """One row a device."""
    return _download("devices.csv", exports.devices_csv(group))


@routes.get("/metrics", response_class=Response)
def metrics(host: TheHost) -> Response:
    """For Prometheus."""
    collector = exports.Metrics(host.view, broker_connected=host.link.connected)
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)


@routes.get("/health")
def health(host: TheHost, response: Response) -> dict[str, bool]:
    """200 while the broker is reached and the database is written, else 503. It needs no token."""
    healthy = host.healthy
    response.status_code = 200 if healthy else 503
    return {"ok": healthy}
