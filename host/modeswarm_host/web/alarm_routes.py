"""Serves the routes of alarms and notices."""

import time
from collections.abc import Sequence
from math import inf
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response

from modeswarm_edge.protocol.questions import Stretch
from modeswarm_host.core import edits
from modeswarm_host.core import incidents as stored
from modeswarm_host.core.state import HostState, Invalid
from modeswarm_host.forms import AlarmEdit, NormalEdit, ShelfEdit
from modeswarm_host.readings.finder import ReadingsFinder
from modeswarm_host.readings.worth import try_baseline_soon
from modeswarm_host.storage.alarms import Wanted
from modeswarm_host.views.alarms import AlarmsView
from modeswarm_host.views.incidents import IncidentsView
from modeswarm_host.web import exports
from modeswarm_host.web.asking import (
    TheDevice,
    TheGroup,
    TheHost,
    TheSelection,
    TheServices,
    TheTime,
    as_json,
    download,
)

routes = APIRouter()


Number = Annotated[int, Path(ge=0, lt=2**63)]
Limit = Annotated[int, Query(ge=0, le=10_000)]
_MOST_EXPORTED = 200_000


def _wanted(
    when: TheTime,
    search: Annotated[str, Query(description="Only devices whose id contains this.")] = "",
    device: Annotated[str, Query(description="Only the device with this very id.")] = "",
) -> Wanted:
    return Wanted(search.strip(), device, when.start or -inf, when.end or inf)


TheWanted = Annotated[Wanted, Depends(_wanted)]


@routes.get("/api/alarms", response_model=AlarmsView)
def alarms(host: TheHost, group: TheGroup, wanted: TheWanted, limit: Limit = 500) -> Response:
    """List the alarms: the open ones first, and then the newest."""
    return as_json(host.query(lambda state: stored.alarms(state, group.name, wanted, limit)))


@routes.get("/api/alarms.csv", response_class=Response)
def alarms_csv(host: TheHost, group: TheGroup, wanted: TheWanted, when: TheTime, selection: TheSelection) -> Response:
    """Export the alarms, one to a row."""
    view = host.query(lambda state: stored.alarms(state, group.name, wanted, _MOST_EXPORTED))
    devices = {each.id for each in selection.of(group)[selection.page]}
    view = AlarmsView.of(each for each in view.alarms if each.device in devices)
    return download(group, "alarms.csv", exports.alarms_csv(group, view, when.as_text))


@routes.patch("/api/alarms/{alarm}", status_code=204)
def edit_alarm(host: TheHost, group: TheGroup, alarm: Number, edit: AlarmEdit) -> None:
    """Acknowledge an alarm, note something on it, or call its readings normal."""
    host.command(lambda state: edits.edit_alarms(state, group.name, [alarm], **edit.model_dump()))


@routes.get("/api/incidents", response_model=IncidentsView)
def incidents(host: TheHost, group: TheGroup, wanted: TheWanted, limit: Limit = 500) -> Response:
    """List the incidents, which are the alarms of one device and cause: the open ones first, and then the worst."""
    return as_json(host.query(lambda state: stored.incidents(state, group.name, wanted, limit)))


@routes.get("/api/incidents.csv", response_class=Response)
def incidents_csv(host: TheHost, group: TheGroup, wanted: TheWanted, when: TheTime) -> Response:
    """Export the incidents, one to a row."""
    view = host.query(lambda state: stored.incidents(state, group.name, wanted, _MOST_EXPORTED))
    return download(group, "incidents.csv", exports.incidents_csv(view, when.as_text))


@routes.patch("/api/incidents/{incident}", status_code=204)
def edit_incident(host: TheHost, group: TheGroup, incident: Number, edit: AlarmEdit) -> None:
    """Acknowledge an incident, note something on it, or call the readings of all its alarms normal."""

    def apply(state: HostState) -> None:
        found = state.database.incidents.find(group.name, incident)
        edits.edit_alarms(state, group.name, found.numbers if found else [incident], **edit.model_dump())

    host.command(apply)


@routes.put("/api/normal", status_code=204)
def choose_normal(services: TheServices, group: TheGroup, edit: NormalEdit) -> None:
    """Accept what the readings show in these periods, and nothing else."""
    if any(start >= end for start, end in (*edit.periods, *edit.exceptions)):
        raise Invalid("each period must begin before it ends")
    if not edit.periods and not edit.exceptions:
        raise Invalid("with no dates, the faults would be normal too; give a period, or undo the last choice")
    _choose_normal(services, group, edit.periods, edit.exceptions, is_undo=False)


@routes.delete("/api/normal", status_code=204)
def undo_normal(services: TheServices, group: TheGroup) -> None:
    """Go back to what was normal before the last choice of dates."""
    former = services.host.query(lambda state: state.existing(group.name).registry.former_normals[-1:])
    if not former:
        raise Invalid("no dates were chosen, so there is nothing to undo")
    if former[0].periods or former[0].exceptions:
        _choose_normal(services, group, former[0].periods, former[0].exceptions, is_undo=True)
    else:
        services.host.command(lambda state: edits.undo_first_normal(state, group.name))
        try_baseline_soon(services.host, services.uploads, group.name)


def _choose_normal(
    services: TheServices, group: TheGroup, periods: Sequence[Stretch], exceptions: Sequence[Stretch], is_undo: bool
) -> None:
    host, uploads = services.host, services.uploads
    summaries = ReadingsFinder(host, uploads, group).summaries(periods, dict.fromkeys(group.devices, exceptions))
    host.command(lambda state: edits.choose_normal(state, group.name, periods, exceptions, summaries, is_undo))
    try_baseline_soon(host, uploads, group.name)


@routes.put("/api/device/shelf", status_code=204)
def shelve(host: TheHost, group: TheGroup, name: TheDevice, edit: ShelfEdit) -> None:
    """Shelve a device for a while."""
    until = time.time() + edit.seconds if edit.seconds else 0.0
    host.command(lambda state: edits.shelve(state, group.name, name, until))


@routes.post("/api/notices/test")
def test_notices(services: TheServices) -> dict[str, bool]:
    """Send a test message to each target, and say which took it."""
    results = services.notifier.test()
    if not results:
        raise Invalid("no target is set; add urls under [notify] in the host's config")
    return results
