"""Puts incidents into words."""

from dataclasses import dataclass

from modeswarm_edge.judging.reasons import duration
from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.units import shown_unit
from modeswarm_host.alarms.incidents import Closing, Incident, State
from modeswarm_host.fleet.modes import ModeRegistry

_CLOSINGS: dict[Closing, str] = {
    "recovered": "It is over.",
    "serviced": "The machine was serviced.",
    "normal": "It was called normal.",
    "accepted": "The mode was accepted.",
    "acknowledged": "The new level was acknowledged.",
}


@dataclass(frozen=True)
class IncidentView:
    """Describes the alarms of one device and one cause.

    `end` is null while it is open, and `outlook` says what would close it.

    `summary` is a few words, and `reason` quotes the worst reading, whose alarm is `worst`. It is `settled` if a small
    lasting shift was taken for the new level. `seconds` are those in alarm. It is `live` if any of its alarms was
    raised as the readings came.
    """

    id: int
    device: str
    kind: str
    mode: int
    start: float
    end: float | None
    seconds: float
    last_in_alarm: float
    summary: str
    reason: str
    channels: list[str]
    severity: float
    settled: bool
    worst: int
    alarms: list[int]
    acknowledged: bool
    note: str
    live: bool
    state: State
    closed_by: Closing
    outlook: str


@dataclass(frozen=True)
class IncidentsView:
    """Lists incidents. `total` and `open` count them all, also where the list is cut short."""

    incidents: list[IncidentView]
    total: int
    open: int


def incident_view(incident: Incident, registry: ModeRegistry, is_timed: bool = True) -> IncidentView:
    worst, mode = incident.worst, registry.title_of(incident.worst.mode)
    reason = registry.reason_of(worst, is_timed)
    return IncidentView(
        id=incident.id,
        device=incident.device,
        kind=worst.kind,
        mode=worst.mode,
        start=incident.start,
        end=incident.end,
        seconds=round(incident.seconds, 3),
        last_in_alarm=incident.last_in_alarm,
        summary=_shift(worst, mode, dict(registry.channels)) or reason,
        reason=reason,
        channels=[blame.name for blame in worst.channels],
        severity=incident.severity,
        settled=incident.has_settled and incident.closed_by != "recovered",
        worst=incident.worst_number,
        alarms=incident.numbers,
        acknowledged=incident.is_acknowledged,
        note=incident.note,
        live=incident.is_live,
        state=incident.state,
        closed_by=incident.closed_by,
        outlook=_CLOSINGS.get(incident.closed_by) or _outlook(incident, mode, is_timed),
    )


def _outlook(incident: Incident, mode: str, is_timed: bool) -> str:
    owed = duration(incident.owed) if is_timed else f"{incident.owed:,.0f} rows"
    match incident.worst.kind, incident.state:
        case "mode", _:
            return f"It closes when {mode} is accepted, or after a week without it."
        case "unjudged", _:
            return "It closes when the readings can be judged again."
        case "stay", _:
            return f"It closes when the machine leaves {mode}."
        case _, "settled":
            return "The reading has stayed at its new level. Acknowledge it, or say that the machine was serviced."
        case _, "waiting":
            return f"The alarm is off. It closes when the machine has run well for another {owed}."
    return "It closes when the readings are normal again, and stay so while the machine runs."


def _shift(alarm: Alarm, mode: str, units: dict[str, str]) -> str:
    """Return words such as "oil pressure up to 6% lower, in Running"."""
    if alarm.kind not in ("reading", "relation", QUIET_KIND) or not alarm.channels:
        return ""
    blame = alarm.channels[0]
    direction, unit = "higher" if blame.value > blame.expected else "lower", units.get(blame.name, "")
    amount = f"{abs(blame.value - blame.expected):.3g} {unit or shown_unit(Channel(blame.name))}".rstrip()
    if blame.expected > 2 * abs(blame.tolerance) and abs(blame.value) < 3 * blame.expected and "°" not in unit:
        amount = f"{abs(blame.value / blame.expected - 1):.{int(abs(blame.value / blame.expected - 1) < 0.02)}%}"
    return f"{blame.name} {'drifted' if alarm.kind == QUIET_KIND else 'up to'} {amount} {direction}, in {mode}"
