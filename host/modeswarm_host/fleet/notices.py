"""What is told to people who are not looking at the page."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from modeswarm_edge.protocol.journal import QUIET_KIND, Alarm, watch_of
from modeswarm_host.fleet.group import Group

_MOST_LINES = 30


class Notice(NamedTuple):
    subject: str  # notices of the same trouble have the same
    text: str


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(max(time, 86_400)).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def alarm_notice(group: Group, device: str, alarm: Alarm, now: float) -> Notice | None:
    record = group.devices[device]
    if alarm.kind == QUIET_KIND or record.shelved_until > now:
        return None
    when = f"alarm since {_moment(alarm.start)}"
    if alarm.end is not None:
        when = f"alarm ended {_moment(alarm.end)}, begun {_moment(alarm.start)}"
    text = f"{device} ({group.name}): {when}: {group.registry.reason_of(alarm)}"
    return Notice(repr((group.name, device, watch_of(alarm))), text)


def status_notice(group: Group, device: str, now: float) -> Notice | None:
    record = group.devices[device]
    if record.shelved_until > now:
        return None
    state = "online again" if record.status.online else "offline"
    return Notice(repr((group.name, device, "status")), f"{device} ({group.name}): {state} since {_moment(now)}")


def message_of(texts: Sequence[str]) -> tuple[str, str]:
    """The title and the body. The title becomes a header, so it has no name. No name can call a chat's members."""
    lines = ["".join(each if each.isprintable() else " " for each in text) for text in texts[:_MOST_LINES]]
    if len(texts) > _MOST_LINES:
        lines.append(f"and {len(texts) - _MOST_LINES} more; see the dashboard")
    title = f"modeswarm: {len(texts)} notices" if len(texts) > 1 else "modeswarm: 1 notice"
    return title, "\n".join(lines).replace("@", "@\N{ZERO WIDTH SPACE}")
