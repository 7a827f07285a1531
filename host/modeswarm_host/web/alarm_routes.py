"""The routes of alarms and notices."""

import time
from math import inf
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from modeswarm_host.forms import AlarmEdit, ShelfEdit
from modeswarm_host.runtime import edits
from modeswarm_host.runtime.state import Invalid
from modeswarm_host.views.alarms import AlarmsView
from modeswarm_host.web.asking import TheDevice, TheGroup, TheHost, TheServices, TheTime, as_json

routes = APIRouter()


@routes.get("/api/alarms", response_model=AlarmsView)
def alarms(
    host: TheHost,
    group: TheGroup,
    when: TheTime,
    search: Annotated[str, Query(description="Only devices whose id contains this.")] = "",
    limit: Annotated[int, Query(ge=0, le=10_000)] = 500,
) -> Response:
    """The open ones first, and then the newest."""
    start, end = when.start or -inf, when.end or inf
    return as_json(host.query(lambda state: state.alarms(group.name, search.strip(), start, end, limit)))


@routes.patch("/api/alarms/{alarm}", status_code=204)
def edit_alarm(host: TheHost, group: TheGroup, alarm: Annotated[int, Path(ge=0, lt=2**63)], edit: AlarmEdit) -> None:
    """Acknowledge an alarm, note something on it, or call its readings normal."""
    host.command(lambda state: edits.edit_alarm(state, group.name, alarm, **edit.model_dump()))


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
