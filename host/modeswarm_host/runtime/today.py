"""What follows from a device's new stays: its counters for Prometheus, and its figures of today for Home Assistant."""

from datetime import UTC, datetime

import msgspec
import numpy as np

from modeswarm_edge.protocol.journal import QUIET_KIND
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.fleet.devices import Counters
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.periods import Stretch
from modeswarm_host.history.stays import Stays
from modeswarm_host.history.usage import tallies
from modeswarm_host.runtime.hours import Hours, usable_midnights
from modeswarm_host.views.cycles import cycles_view
from modeswarm_host.views.group import GroupView

_CYCLES_SECONDS = 7 * 86_400.0  # from which the pause is guessed
_SHORTEST_HOLE = 6 * 3600.0
_MOST_HOLES = 12  # of a device, the longest


def raise_counters(group: Group, device: str, hours: Hours, now: float) -> None:
    """By the time that they do not hold yet: before and after the time that they do, and in its holes."""
    record, extent = group.devices[device], hours.believable_extent(group.name, device, now)
    if not extent:
        return
    start, end = record.counted or (extent[0], extent[0])
    counters = dict(record.counters)
    holes: list[Stretch] = []
    for first, last in ((extent[0], start), *record.holes, (end, extent[1])):
        if first >= last:
            continue
        edges = np.array([first, last])
        parts = hours.tallies(group, device, edges, usable_midnights(edges))
        for part in parts:
            seconds, starts, energy = counters.get(part.mode, Counters())
            counters[part.mode] = Counters(
                seconds + part.seconds, starts + part.starts, energy + max(0, part.energy or 0)
            )
        if last - first - sum(part.seconds for part in parts) >= _SHORTEST_HOLE:
            holes += _holes_in(hours.stays(group, device, first, last), first, last)
    if counters != record.counters:
        record.counters, record.counted = counters, (min(start, extent[0]), max(end, extent[1]))
        record.holes = tuple(sorted(holes, key=lambda hole: hole[0] - hole[1])[:_MOST_HOLES])
        group.changes.devices.add(device)


def _holes_in(stays: Stays, start: float, end: float) -> list[Stretch]:
    begins, ends = np.maximum.accumulate(np.r_[start, stays.end]), np.r_[stays.start, end]
    is_long = ends - begins >= _SHORTEST_HOLE
    return list(zip(begins[is_long].tolist(), ends[is_long].tolist(), strict=True))


def today(group: Group, view: GroupView, device: str, hours: Hours, now: float) -> bytes:
    local = datetime.fromtimestamp(now, UTC).astimezone(find_zone(view.timezone))
    midnight = local.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    stays = hours.stays(group, device, now - _CYCLES_SECONDS, now + 60)
    parts = list(tallies(stays, np.array([midnight, now + 60]), view.power.weights))
    cycles = cycles_view(view, {device: stays})
    ended = max((cycle.end for cycle in cycles.cycles if cycle.whole), default=None)
    reasons = (group.registry.reason_of(each) for each in group.open_alarms.get(device, []) if each.kind != QUIET_KIND)
    figures = {
        "version": 1,
        "hours": {view.title_of(part.mode): round(part.seconds / 3600, 3) for part in parts},
        "running_hours": round(sum(part.seconds for part in parts if part.mode != cycles.resting_mode) / 3600, 3),
        "energy_kwh": None if view.power.weights is None else round(sum(part.energy or 0 for part in parts), 3),
        "cycle_ended": ended and datetime.fromtimestamp(ended, UTC).isoformat(timespec="seconds"),
        "alarm": "; ".join(reasons)[:255],  # the longest state that Home Assistant takes
    }
    return msgspec.json.encode(figures)
