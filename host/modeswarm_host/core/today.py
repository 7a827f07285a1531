"""Works out from a device's new stays its counters for Prometheus, and its figures of today for Home Assistant."""

from datetime import UTC, datetime

import msgspec
import numpy as np

from modeswarm_edge.protocol.alarms import QUIET_KIND
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.core.hours import Hours
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.periods import Periods
from modeswarm_host.history.sides import RUNNING, by_side
from modeswarm_host.history.totals import Counters
from modeswarm_host.history.usage import usage
from modeswarm_host.views.cycles import cycles_view, rules_of
from modeswarm_host.views.group import GroupView

_CYCLES_SECONDS = 7 * 86_400.0  # from which the pause is guessed


def restart_counters(group: Group, now: float) -> None:
    """Set a restored group's counters to zero, since Prometheus takes any fall for a fall to zero."""
    for device, record in group.devices.items():
        record.counters, record.counted, record.restored_at = dict.fromkeys(record.counters, Counters()), None, now
        group.changes.devices.add(device)


def raise_counters(group: Group, device: str, hours: Hours, now: float) -> None:
    """Book the growth of the device's history to the modes that have gained. An edit moves time, and books none."""
    record, totals = group.devices[device], group.shares.totals.get(device)
    if not totals or not totals.is_timed or (present := totals.by_mode) == record.counted:
        return
    if record.restored_at:  # what a gateway sends again was booked before the restore
        _, end = hours.extent(group.name, device, now) or (0.0, 0.0)
        record.restored_at = record.restored_at if record.keeps_journal and end < record.restored_at else 0.0
        record.counted = present
    # Counters of 0.3.0, or of a feed that was removed, hold the history as it is now.
    before = (present if record.counters else {}) if record.counted is None else record.counted
    gains = {mode: np.subtract(own, before.get(mode, Counters())).clip(0) for mode, own in present.items()}
    growth = sum(each.seconds for each in present.values()) - sum(each.seconds for each in before.values())
    if growth > 1e-3:
        share, counters = growth / sum(gain[0] for gain in gains.values()), dict(record.counters)
        for mode, gain in gains.items():
            seconds, starts, energy = np.add(counters.get(mode, Counters()), gain * share).tolist()
            counters[mode] = Counters(seconds, round(starts), energy)
        record.counters = counters
    record.counted = present
    group.changes.devices.add(device)


def today(group: Group, view: GroupView, device: str, hours: Hours, now: float) -> bytes:
    local = datetime.fromtimestamp(now, UTC).astimezone(find_zone(view.timezone))
    midnight = local.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    stays = hours.stays(group, device, now - _CYCLES_SECONDS, now + 60)
    day = Periods(np.array([midnight, now + 60]))
    parts, sides = (list(usage(device, own, day)) for own in (stays, by_side(stays, view.line)))
    cycles = cycles_view(view, {device: stays}, rules_of(view, {device: stays}))
    ended = max((cycle.end for cycle in cycles.cycles if cycle.whole), default=None)
    reasons = (group.registry.reason_of(each) for each in group.open_alarms.get(device, []) if each.kind != QUIET_KIND)
    figures = {
        "version": 1,
        "time": round(now),
        "since": datetime.fromtimestamp(midnight, UTC).isoformat(),
        "hours": {view.title_of(part.mode): round(part.seconds / 3600, 3) for part in parts},
        "running_hours": round(sum(part.seconds for part in sides if part.mode == RUNNING) / 3600, 3),
        "energy_kwh": None if view.power.weights is None else round(sum(part.energy_kwh or 0 for part in parts), 3),
        "cycle_ended": ended and datetime.fromtimestamp(ended, UTC).isoformat(timespec="seconds"),
        "alarm": "; ".join(reasons)[:255],  # the longest state that Home Assistant takes
    }
    return msgspec.json.encode(figures)
