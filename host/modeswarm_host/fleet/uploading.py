"""What uploads do to a group: its parts change, then they are learned, and then they are judged."""

from collections.abc import Sequence

from msgspec.structs import replace

from modeswarm_edge.protocol.plan import Plan
from modeswarm_host.fleet.changes import Rejudged
from modeswarm_host.fleet.devices import UPLOADED, DeviceRecord
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.recordings import JudgedBy, Part, Recordings
from modeswarm_host.history.totals import Totals


def set_parts(group: Group, device: str, parts: tuple[Part, ...]) -> None:
    group.devices.setdefault(device, DeviceRecord(UPLOADED, has_feed=False))
    group.recordings[device] = Recordings(parts)
    if not parts:
        del group.recordings[device]
        group.learned.recorded.pop(device, None)
        group.changes.past_snapshots.add(device)
        group.changes.rejudged[device] = Rejudged([], [])
        group.shares.forget(device)
        group.recount_for_user()
    group.changes.devices.add(device)
    group.changes.recordings.add(device)


def read_as_told(group: Group, device: str) -> None:
    """Have the device's recordings read again, with the roles and the units that the group has now."""
    told = group.registry.settings.knowledge.told
    set_parts(group, device, tuple(part.with_roles_of(told) for part in group.recordings[device].parts))


def take_learned(
    group: Group, device: str, parts: tuple[Part, ...], snapshots: Sequence[KeptSnapshot], now: float
) -> None:
    group.recordings[device] = Recordings(parts, is_learned=True)
    if device not in group.learned.recorded:
        told = group.registry.settings.knowledge.told
        group.take_like_tags(snapshots[0].channels)
        if told != group.registry.settings.knowledge.told:  # it has turned out to speak of this device's tags too
            read_as_told(group, device)
    group.learned.recorded[device] = tuple(snapshots)
    if not group.devices[device].has_feed:
        group.devices[device].seen_at = now
    group.changes.devices.add(device)
    group.changes.recordings.add(device)
    group.changes.past_snapshots.add(device)
    group.recount_for_user()


def take_judged(group: Group, device: str, judged_by: JudgedBy, judged: Rejudged, row_totals: Totals | None) -> None:
    group.recordings[device].judged_by, group.recordings[device].row_totals = judged_by, row_totals
    if group.devices[device].has_feed and judged.days:  # only the feed can tell that an alarm is still on
        end = max(day.end for day in judged.days)
        judged = judged._replace(alarms=[replace(a, end=end) if a.end is None else a for a in judged.alarms])
    elif not group.devices[device].has_feed:
        group.open_alarms[device] = [alarm for alarm in judged.alarms if alarm.end is None]
    group.changes.rejudged[device] = judged
    group.changes.recordings.add(device)
    group.changes.views.add(device)


def unlearned(group: Group) -> list[str]:
    recordings = group.recordings.items()
    return [device for device, own in recordings if own.parts and not own.is_learned and not own.problem]


def unjudged(group: Group, plan: Plan | None) -> dict[str, JudgedBy]:
    """Return the devices whose recordings must be judged again, each with all that the answers will depend on."""
    if not plan:
        return {}
    keys = {device: JudgedBy(plan.edit, plan.judging, group.devices[device].has_feed) for device in group.recordings}
    recordings = group.recordings.items()
    return {
        device: keys[device]
        for device, own in recordings
        if own.parts and not own.problem and own.judged_by != keys[device]
    }
