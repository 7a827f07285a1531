"""Serves the routes of hours and timelines. The owner's thread is asked in short turns."""

import time
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Depends, Query, Response

from modeswarm_edge.protocol.stays import DAY, Stays
from modeswarm_host.core import incidents
from modeswarm_host.core.state import HostState, Invalid
from modeswarm_host.history.cycles import GUESSED_FROM_SECONDS, CycleRules, guessed_from
from modeswarm_host.history.periods import Grouping, Period, edges_of, periods_of
from modeswarm_host.history.running import Running, running
from modeswarm_host.history.usage import Usage, usage_of, without_channels
from modeswarm_host.runtime.host import Host
from modeswarm_host.storage.alarms import Wanted
from modeswarm_host.views.cycles import CyclesView, programmes_view, rules_of
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.findings import Finding, FindingsView, findings_view
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.history import HistoryView, Span, history_view
from modeswarm_host.views.readings import TrendView, trend_view
from modeswarm_host.web import exports
from modeswarm_host.web.asking import TheGroup, TheHost, TheSelection, TheTime, When, as_invalid, as_json, download
from modeswarm_host.web.page import report_page

_MOST_ROWS = 1_000_000
_MOST_DEVICES = 500  # in a history or a report
_MOST_LANES = 25
_MOST_PEERS = 100
_STRIPES = 500
_REPORTED_TRENDS = 4
_TURN_SECONDS = 0.05
_WEEK = 7 * 86_400
routes = APIRouter()

Last = Annotated[float, Query(gt=0, le=1e10, description="Without from: so many seconds before the end.")]


@dataclass(frozen=True)
class UsageView:
    """Holds the hours by device, mode and period.

    `start` and `end` of a row are those of its period. Unknown time is in no row.

    While `pending`, the figures are still being worked out after an upload or an edit.
    """

    start: float
    end: float
    by: Grouping | None
    usage: list[Usage]
    pending: bool


def _span(
    host: Host, group: GroupView, devices: Sequence[DeviceView], when: When, last: float, by: Period | None
) -> Span:
    """Return the time that was asked for.

    An end that is not given is that of the history, or the present while a device is online.
    """
    if when.start is not None and when.end:
        return Span(max(0, min(when.start, when.end - 1)), when.end, zone=when.zone, by=by)
    known = _extents(host, group, devices) or [(time.time() - 60, time.time())]
    earliest, latest = min(start for start, _ in known), max(end for _, end in known)
    is_running = time.time() - latest < last / 2 and any(device.online for device in devices) and last < 1e9
    end = when.end or (max(latest, time.time()) if is_running else latest)
    start = max(earliest, end - last) if when.start is None else when.start
    return Span(max(0, min(start, end - 1)), end, zone=when.zone, by=by)


@dataclass(frozen=True)
class ExtentView:
    """Holds the time that a history spans.

    `axis` is null if no reading has a date. While it `is_growing`, the `end` is the present.
    """

    start: float
    end: float
    axis: Literal["dates"] | None
    is_growing: bool


@routes.get("/api/extent", response_model=ExtentView)
def extent(host: TheHost, group: TheGroup, wanted: TheSelection) -> Response:
    """Give the time that the history of these devices spans."""
    devices, now = wanted.of(group), time.time()
    known = _extents(host, group, devices[:: 1 + len(devices) // _MOST_DEVICES])
    start, end = min((each for each, _ in known), default=now - 60), max((each for _, each in known), default=now)
    is_growing = now - end < _WEEK / 2 and any(device.online for device in devices)
    has_dates = bool(known) or (is_growing and not all(device.id in group.parts for device in devices))
    return as_json(ExtentView(start, max(end, now) if is_growing else end, "dates" if has_dates else None, is_growing))


def _extents(host: Host, group: GroupView, devices: Sequence[DeviceView]) -> list[tuple[float, float]]:
    extents = host.query(lambda state: [state.hours.extent(group.name, each.id, state.now) for each in devices])
    return [each for each in extents if each]


def _histories(
    host: Host, group: GroupView, devices: Sequence[DeviceView], start: float, end: float, drawn: Container[str] = ()
) -> Iterator[tuple[str, Stays]]:
    def read(device: str, state: HostState) -> Stays:
        stays = state.hours.stays_around if device in drawn else state.hours.stays
        return stays(state.existing(group.name), device, start, end)

    for device in devices:
        yield device.id, host.query(partial(read, device.id))


def _cycle_rules(host: TheHost, group: TheGroup) -> CycleRules:
    """Guess the rules from the group's latest weeks, so that they do not depend on the time or devices asked for."""

    def read(device: str, state: HostState) -> Stays:
        _, end = state.hours.extent(group.name, device, state.now) or (0.0, 0.0)
        return state.hours.stays(state.existing(group.name), device, end - GUESSED_FROM_SECONDS, end)

    return rules_of(group, {device: host.query(partial(read, device)) for device in guessed_from(group.devices)})


TheRules = Annotated[CycleRules, Depends(_cycle_rules)]


def _usage(
    host: TheHost, group: TheGroup, wanted: TheSelection, when: TheTime, by: Grouping | None = None
) -> UsageView:
    devices = wanted.of(group)[wanted.page]
    span = _span(host, group, devices, when, last=1e10, by=None)
    with as_invalid():
        periods = periods_of(span.start, span.end, by, span.zone, group.knowledge.shifts)

    def read(names: list[str], state: HostState) -> list[list[Usage]]:
        deadline, found = time.monotonic() + _TURN_SECONDS, []
        for name, sums in zip(names, state.hours.sums(state.existing(group.name), names, periods.edges), strict=True):
            found.append(list(usage_of(name, sums, periods, group.knowledge.price)))
            if time.monotonic() > deadline:
                break
        return found

    rows: list[Usage] = []
    waiting = [device.id for device in devices]
    host.query(lambda state: state.ask_for_journals(group.name, waiting[:_MOST_LANES]))
    while waiting:
        found = host.query(partial(read, waiting))
        rows += [row for own in found for row in own]
        waiting = waiting[len(found) :]
        if len(rows) > _MOST_ROWS:
            raise Invalid(f"that is over {_MOST_ROWS:,} rows; ask for a shorter time, longer periods or fewer devices")
    return UsageView(span.start, span.end, by, rows, pending=group.is_pending)


@routes.get("/api/usage", response_model=UsageView)
def usage_json(view: Annotated[UsageView, Depends(_usage)]) -> Response:
    """Give the seconds and starts by device, mode and period."""
    return as_json(view)


@routes.get("/api/usage.csv", response_class=Response)
def usage_csv(group: TheGroup, when: TheTime, view: Annotated[UsageView, Depends(_usage)]) -> Response:
    """Export the seconds and starts by device, mode and period."""
    return download(group, "usage.csv", exports.usage_csv(group, view.usage, when.as_text))


@dataclass(frozen=True)
class RunningView:
    running: list[Running]


def _running(
    host: TheHost, group: TheGroup, wanted: TheSelection, when: TheTime, rules: TheRules, by: Grouping | None = None
) -> list[Running]:
    devices, told, rows = wanted.of(group)[wanted.page], group.knowledge, []
    span = _span(host, group, devices, when, last=1e10, by=None)
    with as_invalid():
        periods = periods_of(span.start, span.end, by, span.zone, told.shifts)
    for device, stays in _histories(host, group, devices, span.start - DAY, span.end + DAY):
        rows += running(device, stays, group.line, rules, periods, told.price)
        if len(rows) > _MOST_ROWS:
            raise Invalid(f"that is over {_MOST_ROWS:,} rows; ask for a shorter time, longer periods or fewer devices")
    return rows


@routes.get("/api/running", response_model=RunningView)
def running_json(rows: Annotated[list[Running], Depends(_running)]) -> Response:
    """Give the running hours, starts and energy by device and period, whatever the modes are."""
    return as_json(RunningView(rows))


@routes.get("/api/running.csv", response_class=Response)
def running_csv(group: TheGroup, when: TheTime, rows: Annotated[list[Running], Depends(_running)]) -> Response:
    """Export the running hours, starts and energy by device and period."""
    return download(group, "running.csv", exports.running_csv(rows, when.as_text))


def _findings(host: TheHost, group: TheGroup, wanted: TheSelection) -> list[Finding]:
    """Find the findings in the last two years of all the devices, since the others are the peers of those asked for."""
    asked = {each.id: each for each in wanted.of(group)[:_MOST_DEVICES]}
    devices = list((asked | dict(islice(group.devices.items(), _MOST_PEERS))).values())
    span = _span(host, group, devices, When(None, None, None), last=104 * _WEEK, by=None)
    found = findings_view(group, _histories(host, group, devices, span.start, span.end))
    return [each for each in found if each.device in asked]


TheFindings = Annotated[list[Finding], Depends(_findings)]


@routes.get("/api/findings", response_model=FindingsView)
def findings(found: TheFindings) -> Response:
    """List what has changed, and which machines are unlike their peers. The weightiest come first."""
    return as_json(FindingsView(found))


@routes.get("/api/findings.csv", response_class=Response)
def findings_csv(group: TheGroup, when: TheTime, found: TheFindings) -> Response:
    """Export the findings, one to a row."""
    return download(group, "findings.csv", exports.findings_csv(group, found, when.as_text))


def _history(
    host: TheHost,
    group: TheGroup,
    wanted: TheSelection,
    when: TheTime,
    rules: TheRules,
    last: Last = _WEEK,
    by: Period | None = None,
) -> HistoryView:
    devices = wanted.of(group)[wanted.page][:_MOST_DEVICES]
    span = _span(host, group, devices, when, last, by)
    drawn = {each.id for each in devices[:_MOST_LANES]}
    histories = _histories(host, group, devices, span.earlier_start - DAY, span.end + DAY, drawn)
    host.query(lambda state: state.ask_for_journals(group.name, list(drawn)))
    with as_invalid():
        return history_view(group, histories, rules, span, drawn, _STRIPES)


@routes.get("/api/history", response_model=HistoryView)
def history(view: Annotated[HistoryView, Depends(_history)]) -> Response:
    """Give what the page draws: the hours of up to 500 devices, and the timelines of the first 25."""
    return as_json(view)


def _chosen_stays(host: TheHost, group: TheGroup, wanted: TheSelection, when: TheTime) -> dict[str, Stays]:
    devices = wanted.of(group)[wanted.page]
    span = _span(host, group, devices, when, last=1e10, by=None)
    histories = {}
    for device, stays in _histories(host, group, devices, span.start, span.end):
        histories[device] = stays.within(span.start, span.end).whole()
        if sum(len(each.start) for each in histories.values()) > _MOST_ROWS:
            raise Invalid(f"that is over {_MOST_ROWS:,} stays; ask for a shorter time or fewer devices")
    return histories


ChosenStays = Annotated[dict[str, Stays], Depends(_chosen_stays)]


@routes.get("/api/stays.csv", response_class=Response)
def stays_csv(group: TheGroup, when: TheTime, histories: ChosenStays) -> Response:
    """Export the stays, one to a row and cut to this time."""
    return download(group, "stays.csv", exports.stays_csv(group, histories.items(), when.as_text))


def _cycles(host: TheHost, group: TheGroup, wanted: TheSelection, when: TheTime, rules: TheRules) -> CyclesView:
    """Find the cycles in a longer time, so that the edges of this one cut none and do not change the programmes."""
    devices = wanted.of(group)[wanted.page][:_MOST_DEVICES]
    span = _span(host, group, devices, when, last=1e10, by=None)
    histories = _histories(host, group, devices, span.start - 5 * _WEEK, span.end + _WEEK)
    view = programmes_view(group, {device: without_channels(stays) for device, stays in histories}, rules)
    return view.within(span.start, span.end)


@routes.get("/api/cycles", response_model=CyclesView)
def cycles(view: Annotated[CyclesView, Depends(_cycles)]) -> Response:
    """List the cycles that start in this time."""
    return as_json(view)


@routes.get("/api/cycles.csv", response_class=Response)
def cycles_csv(group: TheGroup, when: TheTime, view: Annotated[CyclesView, Depends(_cycles)]) -> Response:
    """Export the cycles that start in this time, one to a row."""
    return download(group, "cycles.csv", exports.cycles_csv(group, view, when.as_text))


def _trend(
    host: Host, group: GroupView, devices: Sequence[DeviceView], span: Span, channel: str, mode: int
) -> TrendView:
    histories = _histories(host, group, devices, span.start, span.end)
    by: Period = "day" if span.end - span.start > 2 * 86_400 else "hour"
    with as_invalid():
        return trend_view(group, histories, channel, mode, edges_of(span.start, span.end, by, span.zone))


@routes.get("/api/trend", response_model=TrendView)
def trend(
    host: TheHost,
    group: TheGroup,
    when: TheTime,
    channel: Annotated[str, Query(description="Its name, or a formula.")],
    mode: int,
    device: Annotated[str, Query(description="This one comes first.")] = "",
) -> Response:
    """Give a channel's mean within one mode, for up to 100 devices.

    It is by day, or by hour in a time of up to two days.
    """
    devices = sorted(group.devices.values(), key=lambda each: each.id != device)[:_MOST_PEERS]
    return as_json(
        _trend(host, group, devices, _span(host, group, devices, when, 2 * 365 * 86_400, None), channel, mode)
    )


@routes.get("/api/report", response_class=Response)
def report(
    host: TheHost,
    group: TheGroup,
    wanted: TheSelection,
    view: Annotated[HistoryView, Depends(_history)],
    when: TheTime,
    all_findings: TheFindings,
    cycles_of_time: Annotated[CyclesView, Depends(_cycles)],
    rank: Annotated[int | None, Query(description="The mode by which the devices are ranked.")] = None,
) -> Response:
    """Give the modes, the hours, the incidents and the trends of this time, as one HTML file."""
    devices = [group.devices[each.device] for each in view.devices]
    ids = {each.id for each in devices}
    asked = Wanted(wanted.search.strip(), wanted.device, view.start, view.end)
    alarms = host.query(lambda state: incidents.alarms(state, group.name, asked, 500))
    listed = host.query(lambda state: incidents.incidents(state, group.name, asked, 500))
    found = [each for each in listed.incidents if each.device in ids]
    in_time = [each for each in all_findings if (each.start or 0) < view.end and (each.end or view.end) > view.start]
    # One for each of the weightiest findings and the worst incidents, and one for the power of the busiest mode
    subjects = [(each.channels[0].name, each.mode) for each in in_time if each.channels]
    subjects += [(each.channels[0], each.mode) for each in found if each.channels and each.mode >= 0]
    if group.power.weights is not None and group.modes:
        channel = group.channels[int(np.argmax(group.power.weights))].name
        subjects.append((channel, max(group.modes, key=lambda mode: mode.centre[channel]).id))
    subjects = [each for each in dict.fromkeys(subjects) if each[0] in {channel.name for channel in group.channels}]
    span = Span(view.start, view.end, zone=when.zone)
    trends = [_trend(host, group, devices[:_MOST_LANES], span, *each) for each in subjects[:_REPORTED_TRENDS]]
    if when.zone:
        group = replace(group, knowledge=replace(group.knowledge, timezone=str(when.zone).removeprefix("UTC") or "UTC"))
    further = replace(listed, incidents=found), trends, rank, in_time, cycles_of_time
    page = report_page(group, group.name, devices, view, alarms, *further)
    return download(group, "report.html", page.encode(), "text/html")
