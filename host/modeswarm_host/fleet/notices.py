"""Words what is told to people who are not looking at the page."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from modeswarm_edge.protocol.alarms import QUIET_KIND
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.alarms.incidents import Incident, causes_of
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


def incident_notice(group: Group, incident: Incident, now: float) -> Notice | None:
    """Return what is news of a live incident, and note in the incident that it has been told."""
    device, is_open = incident.device, incident.end is None
    is_worse = is_open and incident.told == "open" and incident.is_worse_than_told
    is_shelved = group.devices[device].shelved_until > now
    is_news = is_worse or incident.told != ("open" if is_open else "closed")
    if not is_news or not incident.is_live or incident.worst.kind == QUIET_KIND or (is_shelved and is_open):
        return None
    incident.told, incident.told_severity = "open" if is_open else "closed", incident.worst.severity
    start, subject = _moment(incident.start, group), repr((group.name, device, causes_of(incident.worst)[0]))
    when = f"alarm since {start}{', now far worse' if is_worse else ''}"
    if incident.end is not None:
        ended = "alarm ended" if incident.closed_by == "recovered" else f"closed as {incident.closed_by}"
        when = f"{ended} {_moment(incident.end, group)}, begun {start}"
    text = f"{device} ({group.name}): {when}: {group.registry.reason_of(incident.worst)}"
    return None if is_shelved else Notice(f"{subject} {incident.told_severity}" if is_worse else subject, text, is_open)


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
    """Return the title and the body.

    The title becomes a header, so it has no name. No name can call a chat's members.
    """
    lines = [
        "".join(each if each.isprintable() else " " for each in text[:_LONGEST_LINE]) for text in texts[:_MOST_LINES]
    ]
    if len(texts) > _MOST_LINES:
        lines.append(f"and {len(texts) - _MOST_LINES} more; see the dashboard")
    title = f"modeswarm: {len(texts)} notices" if len(texts) > 1 else "modeswarm: 1 notice"
    return title, "\n".join(lines).replace("@", "@\N{ZERO WIDTH SPACE}")
