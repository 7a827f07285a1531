"""Writes the fleet's tables as CSV files."""

from collections.abc import Callable, Iterable
from dataclasses import fields as fields_of
from functools import cache
from math import isnan

from modeswarm_edge.csv_text import csv_line
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.running import Running
from modeswarm_host.history.usage import Usage
from modeswarm_host.views.alarms import AlarmsView
from modeswarm_host.views.cycles import CyclesView
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.findings import Finding
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.incidents import IncidentsView


def _csv(rows: Iterable[list[object]]) -> bytes:
    text = "".join(csv_line(row, ending="\r\n") for row in rows)
    return text.encode("utf-8-sig")  # without the mark, Excel garbles °C


def modes_csv(group: GroupView) -> bytes:
    fields = ["id", "name", "description", "accepted", "share", "devices", "devices_now"]
    figures = [(channel.name, figure) for channel in group.channels for figure in ("centre", "spread")]
    rows = (
        [*(getattr(mode, field) for field in fields), *(getattr(mode, figure)[name] for name, figure in figures)]
        for mode in group.modes
    )
    return _csv([[*fields, *(f"{name} {figure}" for name, figure in figures)], *rows])


def devices_csv(group: GroupView, devices: list[DeviceView]) -> bytes:
    """Write one row for each device.

    The columns with the modes' names come last, where they move none of the first release's.
    """
    fields = ["id", "samples", "pooled", "online", "health", "mode", "unfamiliar"]
    modes = sorted(group.mode_ids)
    header: list[object] = [*fields, *(f"share in mode {mode}" for mode in modes)]
    header += ["mode name", *(f"share in {group.title_of(mode)}" for mode in modes)]
    rows = [header]
    for device in devices:
        shares = [device.shares.get(mode, 0) for mode in modes]
        name = "" if device.mode is None else group.title_of(device.mode)
        rows.append([*(getattr(device, field) for field in fields), *shares, name, *shares])
    return _csv(rows)


def usage_csv(group: GroupView, usage: list[Usage], as_moment: Callable[[float], object]) -> bytes:
    fields = ["seconds", "starts", "share", "usual_stay", "longest_stay", "energy_kwh", "estimated", "cost"]
    fields += ["relabelled_seconds", "shift"]
    rows: list[list[object]] = [["device", "mode", "name", "start", "end", "hours", *fields]]
    for each in usage:
        period = as_moment(each.start), as_moment(each.end)
        figures = round(each.seconds / 3600, 4), *(getattr(each, field) for field in fields)
        rows.append([each.device, each.mode, group.title_of(each.mode), *period, *figures])
    return _csv(rows)


def stays_csv(group: GroupView, histories: Iterable[tuple[str, Stays]], as_moment: Callable[[float], object]) -> bytes:
    names = [channel.name for channel in group.channels]
    rows: list[list[object]] = [["device", "mode", "name", "start", "end", "seconds", "starts", "energy_kwh", *names]]
    titles = cache(group.title_of)
    for device, stays in histories:
        stays = stays.whole()
        columns = stays.start, stays.end, stays.mode, stays.seconds.round(3), stays.starts, stays.energy, stays.means
        for start, end, mode, seconds, starts, kwh, means in zip(*(each.tolist() for each in columns), strict=True):
            figures = as_moment(start), as_moment(end), seconds, starts, None if isnan(kwh) else round(kwh, 6)
            rows.append(
                [device, mode, titles(mode), *figures, *(None if isnan(x) else float(f"{x:.7g}") for x in means)]
            )
    return _csv(rows)


def running_csv(rows: list[Running], as_moment: Callable[[float], object]) -> bytes:
    fields = [field.name for field in fields_of(Running)]
    return _csv(
        [[*fields, "hours"], *([*_cells(each, fields, as_moment), round(each.seconds / 3600, 4)] for each in rows)]
    )


def findings_csv(group: GroupView, findings: list[Finding], as_moment: Callable[[float], object]) -> bytes:
    fields = ["kind", "device", "start", "end", "summary", "extra_kwh", "extra_cost"]
    return _csv(
        [[*fields, "mode"], *([*_cells(each, fields, as_moment), group.title_of(each.mode)] for each in findings)]
    )


def cycles_csv(group: GroupView, view: CyclesView, as_moment: Callable[[float], object]) -> bytes:
    fields = ["device", "start", "end", "seconds", "energy_kwh", "whole", "unlike"]
    names: dict[int | None, str] = {each.id: each.name for each in view.programmes}
    rows = (
        [*_cells(each, fields, as_moment), *(each.modes.get(mode.id, 0) for mode in group.modes), names[each.programme]]
        for each in view.cycles
    )
    return _csv([[*fields, *(f"seconds in {mode.name}" for mode in group.modes), "programme"], *rows])


def alarms_csv(group: GroupView, view: AlarmsView, as_moment: Callable[[float], object]) -> bytes:
    fields = ["id", "device", "kind", "start", "end", "reason", "acknowledged", "note", "mode"]
    rows = ([*_cells(each, fields, as_moment), group.title_of(each.mode)] for each in view.alarms)
    return _csv([[*fields, "name"], *rows])


def incidents_csv(view: IncidentsView, as_moment: Callable[[float], object]) -> bytes:
    fields = ["id", "device", "kind", "start", "end", "seconds", "summary", "reason", "severity", "settled"]
    fields += ["acknowledged", "note"]
    return _csv(
        [[*fields, "alarms"], *([*_cells(each, fields, as_moment), len(each.alarms)] for each in view.incidents)]
    )


def _cells(record: object, fields: list[str], as_moment: Callable[[float], object]) -> list[object]:
    values = {field: getattr(record, field) for field in fields}
    return [
        as_moment(value) if field in ("start", "end") and value is not None else value
        for field, value in values.items()
    ]
