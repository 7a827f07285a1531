"""What follows from a device's new stays: its counters for Prometheus, and its figures of today for Home Assistant."""

from datetime import UTC, datetime

import msgspec
import numpy as np

from modeswarm_edge.protocol.journal import QUIET_KIND
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.fleet.devices import Counters
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.usage import tallies
from modeswarm_host.runtime.hours import Hours, usable_midnights
from modeswarm_host.views.cycles import cycles_view
from modeswarm_host.views.group import GroupView

_CYCLES_SECONDS = 7 * 86_400.0  # from which the pause is guessed


def raise_counters(group: Group, device: str, hours: Hours, now: float) -> None:
    """By the time that they do not hold yet, before and after the time that they do."""
    record, extent = group.devices[device], hours.believable_extent(group.name, device, now)
    if not extent:
        return
    start, end = record.counted or (extent[0], extent[0])
    counters = dict(record.counters)
    for edges in (np.array([extent[0], start]), np.array([end, extent[1]])):
        for part in hours.tallies(group, device, edges, usable_midnights(edges)) if edges[0] < edges[1] else ():
            seconds, starts, energy = counters.get(part.mode, Counters())
            counters[part.mode] = Counters(
                seconds + part.seconds, starts + part.starts, energy + max(0, part.energy or 0)
            )
    if counters != record.counters:
        record.counters, record.counted = counters, (min(start, extent[0]), max(end, extent[1]))
        group.changes.devices.add(device)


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
