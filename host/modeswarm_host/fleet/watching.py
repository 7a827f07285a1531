"""Keeps the alarms that the host raises itself: for a device without a journal, and for one that cannot be judged."""

from typing import TYPE_CHECKING

from modeswarm_edge.judging.blame import blame_by_pieces
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.status import Health

if TYPE_CHECKING:
    from modeswarm_host.fleet.group import Group


def watch_readings(group: "Group", device: str, now: float) -> None:
    record, verdict = group.devices[device], group.verdict(device)
    if record.is_alarmed == verdict.unfamiliar:
        return
    record.is_alarmed = verdict.unfamiliar
    group.changes.devices.add(device)
    is_news = record.is_alarmed and not record.is_excused
    record.is_excused = False
    if record.has_feed and not record.keeps_journal:
        started = [_alarm_from_snapshot(group, device, now)] if is_news else []
        group.changes.noted_for(device).alarms += _replace_alarms(group, device, started, now, are_unjudged=False)


def watch_health(group: "Group", device: str, now: float) -> None:
    """Raise or end the alarm of a device whose readings cannot be judged, as it may be failing unseen."""
    status, why = group.devices[device].status, ""
    has_yet_to_begin = status.health == Health.SILENT and not group.channels_of(device)
    if status.online and not has_yet_to_begin and status.health in (Health.SILENT, Health.STUCK, Health.REFUSING):
        why = status.detail or status.health
    elif status.online and not group.can_judge(device):
        why = "its channels are not the group's"
    if bool(why) != any(alarm.kind == "unjudged" for alarm in group.open_alarms.get(device, [])):
        started = [Alarm("unjudged", now, NO_MODE, rule=why)] if why else []
        changed = _replace_alarms(group, device, started, now, are_unjudged=True)
        group.changes.unjudged.setdefault(device, []).extend(changed)
        group.changes.views.add(device)


def _replace_alarms(group: "Group", device: str, started: list[Alarm], now: float, are_unjudged: bool) -> list[Alarm]:
    """End the open alarms of this sort. Return them, and the new ones."""
    before = group.open_alarms.get(device, [])
    ended = [alarm for alarm in before if (alarm.kind == "unjudged") == are_unjudged]
    for alarm in ended:
        alarm.end = max(now, alarm.start)
    group.open_alarms[device] = [alarm for alarm in before if alarm.end is None] + started
    return ended + started


def _alarm_from_snapshot(group: "Group", device: str, now: float) -> Alarm:
    row, model = group.row_of(device), group.model()
    if not group.result or row is None or not model or not group.is_unfamiliar[row]:
        return Alarm("reading", now, group.verdict(device).mode)
    place = group.result.latest_places[row]
    mode, channels = blame_by_pieces(model, place)
    return Alarm("reading", now, mode, channels=channels, centre=place.tolist(), spread=[0.0] * len(place))
