"""Follows the life of an incident, for the host and for `check`.

An incident is one device's alarms of one cause, however often the machine stops meanwhile. It is `in_alarm`, then
`waiting` until the machine has run well for long enough, and then `closed`. A small lasting shift is `settled`.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm, watch_of
from modeswarm_edge.protocol.stays import Stays

State = Literal["in_alarm", "waiting", "settled", "closed"]
Closing = Literal["", "recovered", "serviced", "normal", "accepted", "acknowledged"]

_PROOF = 3.0  # times as long as it was in alarm, that a machine must run well to end an incident
_FIRST_PROOF = 0.25  # the same after a single alarm; one that comes within the full proof opens it again
_LONGEST_PROOF = 86_400.0
_MODE_PROOF = 7 * 86_400.0  # out of a mode that is not accepted; there is no telling a weekend from running well
_FAR_WORSE = 3.0
_WORSE_THAN_SEEN = 2.0
_ALIKE = 0.3  # of its distance from what was expected, within which a reading is that of the same fault


class Member(NamedTuple):
    """Holds an alarm, with what is stored beside it. One that was raised live never leaves its `incident`."""

    number: int
    alarm: Alarm
    is_live: bool = False
    incident: int = 0
    is_acknowledged: bool = False
    note: str = ""


class Circumstances(NamedTuple):
    """Holds what decides whether one device's incidents go on."""

    stays: Stays
    channels: Sequence[str]  # of the stays' means
    services: Sequence[float] = ()
    accepted: Collection[int] = ()  # modes
    called_normal: Collection[int] = ()  # alarms
    now: float = 0.0  # a service that is only planned closes nothing


@dataclass(eq=False)
class Incident:
    """Holds one device's alarms of one cause, and is stored field for field. `id` is the number of its first alarm."""

    id: int
    device: str
    start: float
    worst: Alarm
    worst_number: int
    numbers: list[int] = field(default_factory=list)  # of its alarms, the oldest first
    seconds: float = 0.0  # in alarm
    last_in_alarm: float = -math.inf
    state: State = "waiting"
    closed_by: Closing = ""
    end: float | None = None
    owed: float = 0.0  # seconds for which the machine has yet to run well
    is_final: bool = False  # no later alarm can join it
    has_settled: bool = False
    is_live: bool = False
    note: str = ""
    seen_severity: float = 0.0  # of its worst alarm, when it was acknowledged
    told: Literal["", "open", "closed"] = ""  # what the last notice said
    told_severity: float = 0.0

    @property
    def is_acknowledged(self) -> bool:
        """Tell whether the user has acknowledged the incident, and it has not got far worse since."""
        return self.worst.severity < _WORSE_THAN_SEEN * self.seen_severity

    @property
    def is_worse_than_told(self) -> bool:
        return self.worst.kind != "stay" and self.worst.severity >= _WORSE_THAN_SEEN * self.told_severity

    @property
    def severity(self) -> float:
        """Rate the incident by how far off it was, and then how long. A limit weighs more, and slow wear less."""
        weight = {"limit": 10.0, "unjudged": 3.0, QUIET_KIND: 0.1}.get(self.worst.kind, 1.0)
        return round(weight * self.worst.severity * (1 + math.log10(1 + self.seconds / 60)), 2)


def causes_of(alarm: Alarm) -> list[tuple]:
    """Return an alarm's causes, the main one first. Readings are told apart by their channel and their direction."""
    own = [(alarm.kind, watch_of(alarm), alarm.mode)]
    readings = [(blame.name, blame.value > blame.expected) for blame in alarm.channels]
    if alarm.kind == "mode":
        return own + readings
    return readings if readings and alarm.kind in ("reading", "relation", QUIET_KIND) else own


def _onset(alarm: Alarm) -> float:
    """Return when an alarm's fault began. For a stay that is too long, that is the start of the stay."""
    return alarm.start - alarm.limit if alarm.kind == "stay" else alarm.start


class _Life:
    """Builds up one incident, while its alarms are gone through in order."""

    def __init__(self, incident: Incident, first: Alarm) -> None:
        self.incident = incident
        self.first = self.last = first
        self.is_in_alarm = False
        self.is_acknowledged = False

    def take(self, member: Member) -> None:
        incident, alarm = self.incident, member.alarm
        is_slight = alarm.end is not None and alarm.severity < _FAR_WORSE  # as those from the rim of a new level are
        incident.has_settled = alarm.has_settled or (incident.has_settled and is_slight)
        keeps_title = (alarm.kind == "mode") == (incident.worst.kind == "mode")
        if keeps_title and _rank(alarm) >= _rank(incident.worst):
            incident.worst, incident.worst_number = alarm, member.number
        incident.numbers.append(member.number)
        incident.is_live |= member.is_live
        if member.note not in incident.note.split("; "):
            incident.note = "; ".join(filter(None, [incident.note, member.note]))
        self.last = alarm
        self.is_acknowledged |= member.is_acknowledged

    def last_through(self, alarm: Alarm, latest: float) -> None:
        """Count the alarm's time as the incident's. `latest` stands for the end of an alarm that is open."""
        end = max(latest, alarm.start) if alarm.end is None else alarm.end
        self.incident.seconds += end - _onset(alarm)
        self.incident.last_in_alarm = max(self.incident.last_in_alarm, end)
        self.is_in_alarm |= alarm.end is None

    def could_have(self, alarm: Alarm) -> bool:
        worst = self.incident.worst
        if (alarm.kind == "mode") != (worst.kind == "mode"):  # a fault may have become a mode of its own
            return any(
                own.name == other.name and abs(own.value - other.value) < _ALIKE * abs(own.value - own.expected)
                for own in worst.channels[:1]
                for other in alarm.channels
            )
        return not self.incident.has_settled or alarm.severity < _FAR_WORSE * worst.severity

    @property
    def proof(self) -> float:
        if self.incident.has_settled:
            return _LONGEST_PROOF
        return _MODE_PROOF if self.first.kind == "mode" else min(_PROOF * self.incident.seconds, _LONGEST_PROOF)


def _rank(alarm: Alarm) -> tuple[bool, float]:
    return alarm.kind != QUIET_KIND, alarm.severity


class _Device:
    def __init__(self, circumstances: Circumstances, members: Sequence[Member]) -> None:
        self._known = circumstances
        ends = (each.alarm.end or each.alarm.start for each in members)
        self.latest = float(circumstances.stays.end.max(initial=max(ends)))
        self._clocks: dict[tuple, Callable[[float], float]] = {}

    def ran_well(self, life: _Life, until: float) -> float:
        """Return the seconds since the last alarm that show the fault to be gone."""
        stays, last, since = self._known.stays, life.last, life.incident.last_in_alarm
        if life.first.kind in ("mode", "unjudged", "stay") or not stays:
            return until - since
        at_start = min(int(np.searchsorted(stays.end, last.start, "right")), len(stays.end) - 1)
        mode = last.mode if last.mode >= 0 and last.kind != "mode" else int(stays.mode[at_start])
        mode = life.incident.worst.mode if last.kind == "mode" else mode
        blame = life.incident.worst.channels[0] if life.incident.has_settled else None
        key = mode, blame and life.incident.id
        if key not in self._clocks:
            is_well = stays.mode == mode if mode >= 0 and (stays.mode == mode).any() else np.ones(len(stays.mode), bool)
            if blame and blame.name in self._known.channels:  # the judge no longer minds the new level
                offsets = stays.means[:, list(self._known.channels).index(blame.name)] - blame.expected
                is_well &= offsets * np.sign(blame.value - blame.expected) < abs(blame.tolerance) / 2
            times, totals = np.c_[stays.start, stays.end].ravel(), np.cumsum(stays.seconds * is_well).repeat(2)
            totals = np.r_[0, totals[:-1]]
            self._clocks[key] = lambda time: float(np.interp(time, times, totals))
        return self._clocks[key](until) - self._clocks[key](since)

    def service_in(self, start: float, end: float) -> float | None:
        return min((time for time in self._known.services if start < time <= end), default=None)

    def goes_on(self, life: _Life, at: float) -> bool:
        if self._closing_by_user(life, at)[0] not in ("", "acknowledged"):
            return False
        return life.is_in_alarm or self.ran_well(life, at) < life.proof

    def _closing_by_user(self, life: _Life, at: float) -> tuple[Closing, float]:
        incident, known = life.incident, self._known
        is_learned = life.first.kind not in ("limit", "unjudged")
        if incident.closed_by == "accepted" or (life.first.kind == "mode" and life.first.mode in known.accepted):
            return "accepted", incident.last_in_alarm
        if known.called_normal and not set(known.called_normal).isdisjoint(incident.numbers):
            return "normal", incident.last_in_alarm
        if (is_learned or not life.is_in_alarm) and (time := self.service_in(life.first.start, at)) is not None:
            return "serviced", time
        is_seen = incident.has_settled and life.is_acknowledged and incident.is_acknowledged
        return "acknowledged" if is_seen else "", incident.last_in_alarm

    def conclude(self, life: _Life) -> None:
        incident, ran_well = life.incident, self.ran_well(life, self.latest)
        incident.seen_severity = (incident.seen_severity or incident.worst.severity) if life.is_acknowledged else 0.0
        closed_by, end = self._closing_by_user(life, max(self.latest, self._known.now))
        needed = life.proof
        if life.first.kind in ("unjudged", "stay") or not self._known.stays:
            needed *= incident.has_settled
        elif len(incident.numbers) == 1 and life.first.kind != "mode" and not incident.has_settled:
            needed = min(needed, _FIRST_PROOF * incident.seconds)
        has_recovered = not life.is_in_alarm and ran_well >= needed
        if has_recovered and (closed_by != "serviced" or self.ran_well(life, end) >= needed):
            closed_by, end = "recovered", incident.last_in_alarm
        incident.closed_by, incident.end = closed_by, min(end, incident.last_in_alarm) if closed_by else None
        incident.owed = 0.0 if closed_by else needed - (0 if life.is_in_alarm else ran_well)
        incident.is_final = closed_by not in ("", "recovered", "acknowledged") or (
            has_recovered and ran_well >= life.proof
        )
        waits: State = "settled" if incident.has_settled else "waiting"
        incident.state = "closed" if closed_by else "in_alarm" if life.is_in_alarm else waits


def follow_incidents(
    device: str, members: Iterable[Member], circumstances: Circumstances, stored: Mapping[int, Incident]
) -> list[Incident]:
    """Return the incidents of these alarms. Those that are `stored` keep their title, and what people were told."""
    members = sorted(members, key=lambda each: (each.alarm.start, each.number))
    if not members:
        return []
    own = _Device(circumstances, members)
    lives: dict[int, _Life] = {}
    by_main_cause: dict[tuple, _Life] = {}
    by_any_cause: dict[tuple, _Life] = {}
    for member in members:
        alarm, causes = member.alarm, causes_of(member.alarm)
        main = causes[: 2 if alarm.kind == "mode" else 1]
        number = member.incident if member.is_live else 0
        known = (by_cause.get(cause) for by_cause in (by_main_cause, by_any_cause) for cause in main if not number)
        joined = (
            each.incident.id for each in known if each and own.goes_on(each, alarm.start) and each.could_have(alarm)
        )
        number = number or next(joined, member.number)
        life = lives.get(number) or lives.setdefault(number, _begin(number, device, member, stored.get(number)))
        by_main_cause |= dict.fromkeys(main, life)
        by_any_cause |= dict.fromkeys(causes, life)
        life.take(member)
        # An earlier fault goes on while the alarm of a further one blames it too.
        for each in {by_main_cause[cause] for cause in causes if cause in by_main_cause}:
            if each is life or (alarm.kind != "mode" and own.goes_on(each, alarm.start)):
                each.last_through(alarm, own.latest)
    for life in lives.values():
        own.conclude(life)
    return [life.incident for life in lives.values()]


def _begin(number: int, device: str, first: Member, before: Incident | None) -> _Life:
    incident, alarm = Incident(number, device, _onset(first.alarm), first.alarm, first.number), first.alarm
    if before:
        incident.seen_severity, incident.told, incident.told_severity = (
            before.seen_severity,
            before.told,
            before.told_severity,
        )
    if before and first.is_live:
        incident.closed_by = before.closed_by
        if (before.worst.kind == "mode") != (alarm.kind == "mode"):  # an edit has renamed an alarm that was open
            alarm = incident.worst = before.worst
    return _Life(incident, alarm)
