"""The routes of hours and timelines. The owner's thread is asked in short turns."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from modeswarm_edge.errors import Refusal
from modeswarm_host.history.periods import Period, edges_of
from modeswarm_host.history.stays import Stays
from modeswarm_host.history.usage import Tally, Usage, usage_of
from modeswarm_host.runtime.host import Host
from modeswarm_host.runtime.hours import usable_midnights
from modeswarm_host.runtime.state import HostState, Invalid
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.history import HistoryView, Span, history_view
from modeswarm_host.web import exports
from modeswarm_host.web.asking import TheGroup, TheHost, TheSelection, TheTime, When, as_json, download
from modeswarm_host.web.page import report_page

_MOST_ROWS = 1_000_000
_MOST_DEVICES = 500  # in a history or a report
_MOST_LANES = 25
_STRIPES = 500
_TURN_SECONDS = 0.05
_WEEK = 7 * 86_400
routes = APIRouter()

Last = Annotated[float, Query(gt=0, le=1e10, description="Without from: so many seconds before the end.")]


@dataclass(frozen=True)
class UsageView:
    """`start` and `end` of a row are those of its period. Unknown time is in no row.

    While `pending`, the figures are still being worked out after an upload or an edit.
    """

    start: float
    end: float
    by: Period | None
    usage: list[Usage]
    pending: bool


def _span(
    host: Host, group: GroupView, devices: Sequence[DeviceView], when: When, last: float, by: Period | None
) -> Span:
    """An end that is not given is that of the history, or the present while a device is online."""
    if when.start is not None and when.end:
        return Span(max(0, min(when.start, when.end - 1)), when.end, zone=when.zone, by=by)
    extents = host.query(
        lambda state: [state.hours.believable_extent(group.name, each.id, state.now) for each in devices]
    )
    known = [extent for extent in extents if extent] or [(time.time() - 60, time.time())]
    earliest, latest = min(start for start, _ in known), max(end for _, end in known)
    is_running = time.time() - latest < last / 2 and any(device.online for device in devices) and last < 1e9
    end = when.end or (max(latest, time.time()) if is_running else latest)
    start = max(earliest, end - last) if when.start is None else when.start
    return Span(max(0, min(start, end - 1)), end, zone=when.zone, by=by)


def _histories(
    host: Host, group: GroupView, devices: Sequence[DeviceView], start: float, end: float
) -> Iterator[tuple[str, Stays]]:
    def read(device: str, state: HostState) -> Stays:
        return state.hours.stays(state.existing(group.name), device, start, end)

    for device in devices:
        yield device.id, host.query(partial(read, device.id))


def _usage(host: TheHost, group: TheGroup, wanted: TheSelection, when: TheTime, by: Period | None = None) -> UsageView:
    devices = group.select(wanted.search, wanted.mode)[wanted.page]
    span = _span(host, group, devices, when, last=1e10, by=by)
    try:
        edges = edges_of(span.start, span.end, by, span.zone)
    except Refusal as error:
        raise Invalid(str(error)) from error
    days, bounds = usable_midnights(edges), edges.tolist()

    def read(names: list[str], state: HostState) -> list[list[Tally]]:
        deadline = time.monotonic() + _TURN_SECONDS
        in_time = takewhile(lambda name: name == names[0] or time.monotonic() < deadline, names)
        return [state.hours.tallies(state.existing(group.name), name, edges, days) for name in in_time]

    rows: list[Usage] = []
    waiting = [device.id for device in devices]
    while waiting:
        found = host.query(partial(read, waiting))
        for name, parts in zip(waiting, found, strict=False):
            rows += usage_of(name, parts, bounds)
        waiting = waiting[len(found) :]
        if len(rows) > _MOST_ROWS:
            raise Invalid(f"that is over {_MOST_ROWS:,} rows; ask for a shorter time, longer periods or fewer devices")
    return UsageView(span.start, span.end, by, rows, pending=group.is_pending)


@routes.get("/api/usage", response_model=UsageView)
def usage_json(view: Annotated[UsageView, Depends(_usage)]) -> Response:
    """Seconds and starts by device, mode and period."""
    return as_json(view)


@routes.get("/api/usage.csv", response_class=Response)
def usage_csv(group: TheGroup, when: TheTime, view: Annotated[UsageView, Depends(_usage)]) -> Response:
    """The same, one row a line."""
    return download(group, "usage.csv", exports.usage_csv(group, view.usage, when.zone))


def _history(
    host: TheHost,
    group: TheGroup,
    wanted: TheSelection,
    when: TheTime,
    last: Last = _WEEK,
    by: Period | None = None,
    device: Annotated[str, Query(description="Only the device with this id.")] = "",
) -> HistoryView:
    selected = group.select(wanted.search, wanted.mode)[wanted.page]
    devices = [each for each in group.devices.values() if each.id == device] if device else selected[:_MOST_DEVICES]
    span = _span(host, group, devices, when, last, by)
    histories = _histories(host, group, devices, span.earlier_start, span.end)
    drawn = {each.id for each in devices[:_MOST_LANES]}
    host.query(lambda state: state.ask_for_journals(group.name, list(drawn)))
    try:
        return history_view(histories, span, group.power.weights if group.model else None, drawn, _STRIPES)
    except Refusal as error:
        raise Invalid(str(error)) from error


@routes.get("/api/history", response_model=HistoryView)
def history(view: Annotated[HistoryView, Depends(_history)]) -> Response:
    """What the page draws: the hours of up to 500 devices, and the timelines of the first 25."""
    return as_json(view)


@routes.get("/api/report", response_class=Response)
def report(
    host: TheHost, group: TheGroup, wanted: TheSelection, view: Annotated[HistoryView, Depends(_history)]
) -> Response:
    """The modes, the hours and the alarms of this time, as one HTML file."""
    alarms = host.query(lambda state: state.alarms(group.name, wanted.search.strip(), view.start, view.end, 500))
    devices = [group.devices[each.device] for each in view.devices]
    return download(group, "report.html", report_page(group, group.name, devices, view, alarms).encode(), "text/html")
