"""Holds what the routes share: the group and the devices that a request names, and the forms of an answer."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Annotated

import msgspec
from fastapi import Depends, Query, Request, Response

from modeswarm_edge.errors import Refusal
from modeswarm_edge.rows.zones import as_text, find_zone
from modeswarm_host.core.state import DiskError, Invalid, NotFound
from modeswarm_host.fleet.group import Group
from modeswarm_host.readings.uploads import Uploads
from modeswarm_host.runtime.host import Host
from modeswarm_host.runtime.notifier import Notifier
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView

_LATEST_TIME = 1e11


@dataclass(frozen=True)
class Services:
    host: Host
    notifier: Notifier
    uploads: Uploads
    join: str  # the command that adds a device
    served: list[str]  # groups; empty for all


@contextmanager
def as_invalid() -> Iterator[None]:
    """Turn a Refusal into an error of the request."""
    try:
        yield
    except DiskError:
        raise
    except Refusal as error:
        raise Invalid(str(error)) from error


def as_json(view: object) -> Response:
    """Encode an answer, ten times quicker than FastAPI's own encoder does."""
    return Response(msgspec.json.encode(view), media_type="application/json", headers={"Cache-Control": "no-store"})


def download(group: GroupView, name: str, content: bytes, media_type: str = "text/csv") -> Response:
    """Answer with a file, whose name includes the group's."""
    prefix = "" if group.name == "default" else re.sub(r"[^A-Za-z0-9_-]+", "_", group.name) + "-"
    headers = {"Content-Disposition": f'attachment; filename="{prefix}{name}"'}
    return Response(content, media_type=media_type, headers=headers)


def _services(request: Request) -> Services:
    return request.app.state.services


TheServices = Annotated[Services, Depends(_services)]


def _host(request: Request) -> Host:
    return request.app.state.services.host


TheHost = Annotated[Host, Depends(_host)]


def _group(
    host: TheHost,
    group: Annotated[str | None, Query(description='By default "default", or the oldest with devices.')] = None,
) -> GroupView:
    groups = host.view.groups
    if group and group not in groups:
        raise NotFound(f'there is no group "{group}"; the groups are {", ".join(groups)}')
    in_use = {name: view for name, view in groups.items() if view.devices or name == group} or groups
    return in_use.get(group or "default") or next(iter(in_use.values()), None) or GroupView.of(Group("default"))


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
    device: Annotated[str, Query(description="Only the device with this very id.")] = ""
    offset: Annotated[int, Query(ge=0)] = 0
    limit: Annotated[int | None, Query(ge=0)] = None

    def of(self, group: GroupView) -> list[DeviceView]:
        return group.select(self.search, self.mode, self.device)

    @property
    def page(self) -> slice:
        return slice(self.offset, None if self.limit is None else self.offset + self.limit)


TheSelection = Annotated[Selection, Depends()]


@dataclass(frozen=True)
class When:
    start: float | None
    end: float | None
    zone: tzinfo | None

    def as_text(self, seconds: float) -> str:
        return as_text(seconds, self.zone)


def _when(
    group: TheGroup,
    start: Annotated[str, Query(alias="from", description="Unix seconds, or an ISO date or time.")] = "",
    end: Annotated[str, Query(alias="to")] = "",
    timezone: Annotated[str, Query(description="Of days, as Europe/Berlin; the group's by default.")] = "",
) -> When:
    with as_invalid():
        zone = find_zone(timezone or group.knowledge.timezone or None)
    when = When(_seconds(start, zone), _seconds(end, zone), zone)
    if when.start is not None and when.end is not None and when.start >= when.end:
        raise Invalid("from must come before to")
    return when


def _seconds(text: str, zone: tzinfo | None) -> float | None:
    if not text:
        return None
    try:
        if re.fullmatch(r"[0-9.e+]+", text):
            seconds = float(text)
        else:
            moment = datetime.fromisoformat(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError) as error:
        raise Invalid(f"{text[:40]!r} is no time; write Unix seconds, or a time such as 2026-03-02T08:00") from error
    return min(max(seconds, 0), _LATEST_TIME)


TheTime = Annotated[When, Depends(_when)]
