"""The routes. docs/host.md introduces them, and /openapi.json has every field."""

import time
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated

import msgspec
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from modeswarm_edge import topics
from modeswarm_edge.errors import Refusal
from modeswarm_edge.values import order_of
from modeswarm_host import views
from modeswarm_host.counting.count import Wish
from modeswarm_host.fleet.group import Group
from modeswarm_host.overview import Concern, FleetView, overview
from modeswarm_host.service import Host
from modeswarm_host.web import exports, page
from modeswarm_host.web.guard import guard

_STAYS, _EVENTS, _LANES = 300, 200, 100
DeviceId = Annotated[str, Query(alias="id")]


class ModeEdit(BaseModel, extra="forbid"):
    """An empty name brings the number back. Accepting again takes the mode as it is now."""

    name: str | None = Field(None, max_length=60, pattern=r"^\P{C}*$")
    accepted: bool | None = None


class WishEdit(BaseModel, extra="forbid"):
    """Steps finer or, if negative, coarser; or a fixed count; and the smallest share that makes a mode."""

    level: int = Field(0, ge=-1000, le=1000)
    fixed: int | None = Field(None, ge=1, le=1000)
    min_share: float | None = Field(None, ge=0, le=1)


@dataclass
class Selection:
    search: Annotated[str, Query(description="Only devices whose id contains this.")] = ""
    mode: Annotated[int | None, Query(description="Only devices that have been in this mode.")] = None
    offset: Annotated[int, Query(ge=0)] = 0
    limit: Annotated[int | None, Query(ge=0)] = None

    @property
    def page(self) -> slice:
        return slice(self.offset, None if self.limit is None else self.offset + self.limit)


@dataclass
class DeviceDetail:
    """`prototypes` and `weights` are empty unless the device is pooled, and follow the group's channels."""

    device: views.DeviceView
    channels: list[views.ChannelView]
    prototypes: list[list[float]]
    weights: list[float]
    lane: views.Lane


def _json(view: object) -> Response:
    """Ten times quicker than FastAPI's own encoder, which tells with 10,000 devices."""
    return Response(msgspec.json.encode(view), media_type="application/json", headers={"Cache-Control": "no-store"})


def _download(name: str, content: bytes) -> Response:
    return Response(content, media_type="text/csv", headers={"Content-Disposition": f'attachment; filename="{name}"'})


def build(host: Host, token: str | None, join: str) -> FastAPI:
    """`join` is the command that adds a device."""
    app = FastAPI(title="modeswarm", version=version("modeswarm"), docs_url=None, redoc_url=None)
    app.middleware("http")(guard(token))
    app.mount("/static", StaticFiles(directory=page.STATIC))

    @app.exception_handler(Refusal)
    def unavailable(_: Request, error: Refusal) -> Response:
        return JSONResponse({"detail": str(error)}, 503)

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": "; ".join(f"{e['loc'][-1]!r}: {e['msg']}" for e in error.errors())}, 422)

    def pick(group: Annotated[str | None, Query(description='By default "default", or the oldest.')] = None) -> Group:
        with host.lock:
            if group and group not in host.groups:
                raise HTTPException(404, f'there is no group "{group}"; the groups are {", ".join(host.groups)}')
            return host.groups.get(group or "default") or next(iter(host.groups.values()), Group("default"))

    Picked = Annotated[Group, Depends(pick)]

    def require(group: Group, device: str) -> None:
        if device not in group.members:
            raise HTTPException(404, f'group "{group.name}" has no device "{device}"; /api/fleet lists them')

    def lane(group: Group, device: str) -> views.Lane:
        stays = host.store.stays(group.name, device, _STAYS)
        return views.Lane(device, [at for at, _ in stays], [mode for _, mode in stays], time.time())

    @app.get("/", include_in_schema=False)
    def dashboard() -> Response:
        return FileResponse(page.STATIC / "index.html")

    @app.get("/plotly.min.js", include_in_schema=False)
    def plotly() -> Response:
        return FileResponse(page.plotly_script())

    @app.get("/api/fleet", response_model=FleetView)
    def fleet(group: Picked, wanted: Annotated[Selection, Depends()]) -> Response:
        """The count, the modes, the devices, and what needs attention."""
        with host.lock:
            first = [Concern("host", problem) for problem in (host.problem, group.problem) if problem]
            for address, why in host.refusals.items():
                if address.group == group.name or address.group not in host.groups:
                    what = address.kind if address.kind != topics.MODE else "mode message"
                    first.append(
                        Concern("refused", f'A {what or "message"} from "{address.device}" was refused: {why}')
                    )
            view = overview(group, views.select(group, wanted.search, wanted.mode), wanted.page, first)
            view.groups, view.join = list(host.groups), join
        return _json(view)

    @app.delete("/api/fleet", status_code=204)
    def forget_group(group: str) -> None:
        """Forget a group, with its devices and modes."""
        host.drop(pick(group or "/"))

    @app.get("/api/map", response_model=views.MapView)
    def prototype_map(group: Picked) -> Response:
        """The pooled prototypes, 2,000 at most."""
        with host.lock:
            return _json(views.prototype_map(group))

    @app.get("/api/timeline", response_model=views.TimelineView)
    def timeline(group: Picked, wanted: Annotated[Selection, Depends()]) -> Response:
        """The last 300 stays of up to 100 devices, and the last 200 events. Times are the host's Unix seconds."""
        with host.lock:
            lanes = [lane(group, d) for d in views.select(group, wanted.search, wanted.mode)[wanted.page][:_LANES]]
            return _json(views.TimelineView(lanes, views.events(group, host.store.events(group.name, _EVENTS))))

    @app.get("/api/device", response_model=DeviceDetail)
    def device(group: Picked, name: DeviceId) -> Response:
        """One device, with its prototypes."""
        with host.lock:
            require(group, name)
            detail = DeviceDetail(views.device(group, name), [], [], [], lane(group, name))
            if snapshot := group.snapshots.get(name):
                detail.channels = [views.ChannelView(*channel) for channel in snapshot.channels]
                if order := order_of(group.ledger.channels, snapshot.channels):
                    detail.prototypes = snapshot.summary.prototypes[:, order].tolist()
                    detail.weights = snapshot.summary.weights.tolist()
        return _json(detail)

    @app.delete("/api/device", status_code=204)
    def forget_device(group: Picked, name: DeviceId) -> None:
        """Forget a device. One that is still running comes back."""
        with host.lock:
            require(group, name)
            host.forget(group, [name])

    @app.patch("/api/modes/{mode}", status_code=204)
    def edit_mode(group: Picked, mode: int, edit: ModeEdit) -> None:
        """Rename a mode, or accept it as normal."""
        with host.editing(group):
            if mode not in group.ledger.modes:
                raise HTTPException(404, f'group "{group.name}" has no mode {mode}; /api/fleet lists them')
            group.edit_mode(mode, edit.name, edit.accepted)

    @app.put("/api/wish", status_code=204)
    def ask(group: Picked, wish: WishEdit) -> None:
        """Go coarser or finer. The recount follows within seconds."""
        with host.editing(group):
            group.ask(Wish(wish.level, wish.fixed, wish.min_share))

    @app.get("/api/modes.csv", response_class=Response)
    def modes_csv(group: Picked) -> Response:
        """One row a mode."""
        with host.lock:
            return _download("modes.csv", exports.modes_csv(group))

    @app.get("/api/devices.csv", response_class=Response)
    def devices_csv(group: Picked) -> Response:
        """One row a device."""
        with host.lock:
            return _download("devices.csv", exports.devices_csv(group))

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        with host.lock:
            return Response(generate_latest(exports.Metrics(host)), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    def health(response: Response) -> dict[str, bool]:
        """200 while the broker is reached and the database is written, else 503. It needs no token."""
        response.status_code = 200 if host.healthy else 503
        return {"ok": host.healthy}

    return app
