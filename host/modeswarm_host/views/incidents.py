"""Incidents, in words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm
from modeswarm_host.alarms.incidents import Incident


@dataclass(frozen=True)
class IncidentView:
    """The alarms of one device and one cause. `id` is that of the first, and `end` is null while it is open.

    `summary` is a few words, and `reason` quotes the worst reading, whose alarm is `worst`. It is `settled` if the
    judge has taken a small lasting shift for the new level. `seconds` are those in alarm. It is `live` if any of its
    alarms was raised as the readings came.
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
    live: bool = False


@dataclass(frozen=True)
class IncidentsView:
    """`total` and `open` count them all, also where the list is cut short."""

    incidents: list[IncidentView]
    total: int
    open: int

    @staticmethod
    def of(views: Sequence[IncidentView], most: int | None = None) -> "IncidentsView":
        return IncidentsView(list(views[:most]), len(views), sum(view.end is None for view in views))


def incident_view(
    incident: Incident, reason_of: Callable[[Alarm], str], mode: str, acknowledged: bool = False, note: str = ""
) -> IncidentView:
    worst, last = incident.worst, incident.alarms[-1]
    # A settled shift stays open until somebody has seen it.
    end = last.end if incident.has_settled and acknowledged else incident.end
    return IncidentView(
        id=incident.numbers[0],
        device=incident.device,
        kind=worst.kind,
        mode=worst.mode,
        start=incident.alarms[0].start,
        end=end,
        seconds=round(incident.seconds, 3),
        last_in_alarm=incident.last_in_alarm,
        summary=_shift(worst, mode) or reason_of(worst),
        reason=reason_of(worst),
        channels=[blame.name for blame in worst.channels],
        severity=incident.severity,
        settled=incident.has_settled,
        worst=incident.numbers[incident.alarms.index(worst)],
        alarms=incident.numbers,
        acknowledged=acknowledged,
        note=note,
    )


def _shift(alarm: Alarm, mode: str) -> str:
    """Such as "oil pressure up to 6% lower, in Running"."""
    if alarm.kind not in ("reading", "relation", QUIET_KIND) or not alarm.channels:
        return ""
    blame = alarm.channels[0]
    direction = "higher" if blame.value > blame.expected else "lower"
    amount = f"{abs(blame.value - blame.expected):.3g}"
    if blame.expected > 2 * abs(blame.tolerance) and abs(blame.value) < 3 * blame.expected:
        amount = f"{abs(blame.value / blame.expected - 1):.{int(abs(blame.value / blame.expected - 1) < 0.02)}%}"
    return f"{blame.name} {'drifted' if alarm.kind == QUIET_KIND else 'up to'} {amount} {direction}, in {mode}"
