"""What is told to people who are not looking at the page."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.alarms.incidents import causes_of
from modeswarm_host.fleet.group import Group

_MOST_LINES = 30
_LONGEST_LINE = 500


class Notice(NamedTuple):
    subject: str  # notices of the same trouble have the same
    text: str
    is_trouble: bool = True  # otherwise it tells of its end


def _moment(time: float, group: Group) -> str:
    zone = find_zone(group.registry.settings.knowledge.timezone or None)
    return f"{datetime.fromtimestamp(max(time, 86_400), UTC).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"


def alarm_notice(group: Group, device: str, alarm: Alarm, now: float) -> Notice | None:
    record = group.devices[device]
    if alarm.kind == QUIET_KIND or record.shelved_until > now:
        return None
    cause = causes_of(alarm)[0]
    if alarm.end is not None and any(
        cause in causes_of(each) for each in group.open_alarms.get(device, []) if each.kind != QUIET_KIND
    ):
        return None  # it goes on in another alarm
    when = f"alarm since {_moment(alarm.start, group)}"
    if alarm.end is not None:
        when = f"alarm ended {_moment(alarm.end, group)}, begun {_moment(alarm.start, group)}"
    if alarm.has_settled:
        when = f"a shift since {_moment(alarm.start, group)} goes on, and is now taken for the level"
    text = f"{device} ({group.name}): {when}: {group.registry.reason_of(alarm)}"
    return Notice(repr((group.name, device, cause)), text, is_trouble=alarm.end is None)


def status_notice(group: Group, device: str, now: float) -> Notice | None:
    record = group.devices[device]
    if record.shelved_until > now:
        return None
    state = "online again" if record.status.online else "offline"
    return Notice(
        repr((group.name, device, "status")),
        f"{device} ({group.name}): {state} since {_moment(now, group)}",
        not record.status.online,
    )


def message_of(texts: Sequence[str]) -> tuple[str, str]:
    """The title and the body. The title becomes a header, so it has no name. No name can call a chat's members."""
    lines = [
        "".join(each if each.isprintable() else " " for each in text[:_LONGEST_LINE]) for text in texts[:_MOST_LINES]
    ]
    if len(texts) > _MOST_LINES:
        lines.append(f"and {len(texts) - _MOST_LINES} more; see the dashboard")
    title = f"modeswarm: {len(texts)} notices" if len(texts) > 1 else "modeswarm: 1 notice"
    return title, "\n".join(lines).replace("@", "@\N{ZERO WIDTH SPACE}")
