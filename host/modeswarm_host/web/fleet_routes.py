"""Serves the routes of the modes and the devices."""

import shlex
from typing import Annotated

from fastapi import APIRouter, Query, Response

from modeswarm_host.core import edits, listing
from modeswarm_host.core.state import NotFound
from modeswarm_host.forms import (
    CountEdit,
    KnowledgeChange,
    KnowledgeEdit,
    ModeEdit,
    RetiredEdit,
    Takeover,
    edited_knowledge,
)
from modeswarm_host.readings.worth import try_baseline_soon
from modeswarm_host.views.concerns import Concern
from modeswarm_host.views.cuts import CutsView, cut_views
from modeswarm_host.views.group import FleetView
from modeswarm_host.views.prototypes import DeviceDetail, MapView, device_detail, prototype_map
from modeswarm_host.views.timeline import TimelineView
from modeswarm_host.web import exports
from modeswarm_host.web.asking import TheDevice, TheGroup, TheHost, TheSelection, TheServices, as_json, download

_MOST_LANES = 100
routes = APIRouter()


@routes.get("/api/fleet", response_model=FleetView)
def fleet(services: TheServices, host: TheHost, group: TheGroup, wanted: TheSelection) -> Response:
    """Give the number of modes, the modes, the devices, and what needs attention."""
    link_problem = host.link.problem
    problems = *host.threads.failures, *services.notifier.problems, host.copier.problem
    of_threads = [Concern("host", text) for text in problems if text]
    joined = services.served[0] if services.served and not group.devices else group.name
    view = group.fleet(
        wanted.of(group),
        wanted.page,
        host_concerns=host.view.concerns(group.name, link_problem.text if link_problem else None) + of_threads,
        groups=list(host.view.groups),
        join=services.join + ("" if joined == "default" else f" --group {shlex.quote(joined)}"),
    )
    return as_json(view)


@routes.delete("/api/fleet", status_code=204)
def forget_group(services: TheServices, group: str) -> None:
    """Forget a group, with its devices, its modes and its history."""
    groups = services.host.view.groups
    if group not in groups:
        raise NotFound(f'there is no group "{group}"; the groups are {", ".join(groups)}')
    services.uploads.forget(group, list(groups[group].parts), lambda state: state.forget_group(group)).result()


@routes.get("/api/map", response_model=MapView)
def group_map(group: TheGroup) -> Response:
    """Give the pooled prototypes, 2,000 at most."""
    return as_json(prototype_map(group))


@routes.get("/api/timeline", response_model=TimelineView)
def timeline(host: TheHost, group: TheGroup, wanted: TheSelection) -> Response:
    """Give the last 300 stays of up to 100 devices, and the last 200 events. Times are Unix seconds."""
    names = [device.id for device in wanted.of(group)[wanted.page][:_MOST_LANES]]
    return as_json(host.query(lambda state: listing.timeline(state, group.name, names)))


@routes.get("/api/device", response_model=DeviceDetail)
def device(host: TheHost, group: TheGroup, name: TheDevice) -> Response:
    """Give one device, with its prototypes and the parts of its history."""
    lane = host.query(lambda state: listing.lane(state, group.name, name))
    return as_json(device_detail(group, name, lane, host.query(lambda state: listing.parts(state, group.name, [name]))))


@routes.delete("/api/device", status_code=204)
def forget_device(
    services: TheServices,
    group: TheGroup,
    name: TheDevice,
    shared: Annotated[
        bool, Query(description="Also delete the files that it shares, and the other devices' parts in them.")
    ] = False,
) -> None:
    """Forget a device. One that is still running comes back with its next row, but without its past."""
    services.uploads.forget(group.name, [name], lambda state: state.forget_devices(group.name, [name]), shared).result()


@routes.put("/api/device/retired", status_code=204)
def retire(host: TheHost, group: TheGroup, name: TheDevice, edit: RetiredEdit) -> None:
    """Retire a device that has gone, or bring it back. Its history stays."""
    host.command(lambda state: edits.retire(state, group.name, name, edit.retired))


@routes.get("/api/cuts", response_model=CutsView)
def cuts(group: TheGroup) -> Response:
    """List where the modes could be split in two, the likeliest first."""
    return as_json(CutsView(cut_views(group)))


@routes.patch("/api/modes/{mode}", status_code=204)
def edit_mode(services: TheServices, group: TheGroup, mode: int, edit: ModeEdit) -> None:
    """Rename a mode, accept it as normal, or say whether the machines rest in it."""
    services.host.command(lambda state: edits.edit_mode(state, group.name, mode, **edit.model_dump()))
    if edit.accepted is not None:
        try_baseline_soon(services.host, services.uploads, group.name)


@routes.put("/api/count", status_code=204)
@routes.put("/api/wish", status_code=204)
def steer_count(host: TheHost, group: TheGroup, edit: CountEdit) -> None:
    """Go coarser or finer. The recount follows within seconds. The two paths are the same route."""
    host.command(lambda state: edits.steer_count(state, group.name, edit.applied_to))


@routes.put("/api/knowledge", status_code=204)
def tell_knowledge(host: TheHost, group: TheGroup, edit: KnowledgeEdit) -> None:  # type: ignore[valid-type]
    """Change the settings that the body names, and no others. /api/fleet gives them all as `knowledge`."""
    host.command(lambda state: edits.tell_knowledge(state, group.name, lambda before: edited_knowledge(before, edit)))


@routes.patch("/api/knowledge", status_code=204)
def change_knowledge(host: TheHost, group: TheGroup, change: KnowledgeChange) -> None:
    """Change the settings from a form that may have been open for a while, and keep what others changed meanwhile."""
    host.command(lambda state: edits.tell_knowledge(state, group.name, change.applied_to))


@routes.post("/api/takeover", status_code=204)
def take_over(host: TheHost, group: TheGroup, choice: Takeover) -> None:
    """Become the group's host, where the broker or the gateways have another's model."""
    host.command(lambda state: state.take_over(group.name, keeps_theirs=choice.keep == "theirs"))


@routes.get("/api/modes.csv", response_class=Response)
def modes_csv(group: TheGroup) -> Response:
    """Export the modes, one to a row."""
    return download(group, "modes.csv", exports.modes_csv(group))


@routes.get("/api/devices.csv", response_class=Response)
def devices_csv(group: TheGroup, wanted: TheSelection) -> Response:
    """Export the devices, one to a row."""
    return download(group, "devices.csv", exports.devices_csv(group, wanted.of(group)))
