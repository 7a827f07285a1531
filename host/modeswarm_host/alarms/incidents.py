"""Groups alarms into incidents: one for one device and one cause, however often the machine stops meanwhile."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm, watch_of
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.usage import shared_out

_PROOF = 3.0  # times as long as it was in alarm, that a machine must run well to end an incident
_LONGEST_PROOF = 86_400.0
_FAR_WORSE = 3.0
_MODE_PROOF = 7 * 86_400.0  # out of a mode that is not accepted; there is no telling a weekend from running well


@dataclass(eq=False)
class Incident:
    device: str
    numbers: list[int] = field(default_factory=list)  # of its alarms, the oldest first
    alarms: list[Alarm] = field(default_factory=list)
    end: float | None = None
    seconds: float = 0.0  # in alarm
    last_in_alarm: float = 0.0

    def last_through(self, alarm: Alarm, latest: float) -> None:
        """`latest` stands for the end of an alarm that is open."""
        end = latest if alarm.end is None else alarm.end
        self.seconds += end - alarm.start
        self.last_in_alarm = max(self.last_in_alarm, end)
        self.end = None if self.end is None or alarm.end is None else max(self.end, alarm.end)

    @property
    def worst(self) -> Alarm:
        return max(self.alarms, key=lambda alarm: (alarm.kind != QUIET_KIND, alarm.severity))

    @property
    def has_settled(self) -> bool:
        """Brief alarms may still follow, from the rim of the new level."""
        last = self.alarms[-1]
        is_slight = last.end is not None and last.severity < _FAR_WORSE
        return last.has_settled or (is_slight and any(alarm.has_settled for alarm in self.alarms))

    def could_have(self, alarm: Alarm) -> bool:
        """A gross fault after a small shift has settled is news, even on the same channel."""
        return not self.has_settled or alarm.severity < _FAR_WORSE * self.worst.severity

    @property
    def severity(self) -> float:
        """How far off it was, and then how long. A limit is the user's own, and slow wear is no alarm."""
        weight = {"limit": 10.0, "unjudged": 3.0, QUIET_KIND: 0.1}.get(self.worst.kind, 1.0)
        return round(weight * self.worst.severity * (1 + math.log10(1 + self.seconds / 60)), 2)


def causes_of(alarm: Alarm) -> list[tuple]:
    """The main one first. Readings are told apart by their channel and their direction."""
    own = [(alarm.kind, watch_of(alarm), alarm.mode)]
    readings = [(blame.name, blame.value > blame.expected) for blame in alarm.channels]
    if alarm.kind == "mode":
        return own + readings
    return readings if readings and alarm.kind in ("reading", "relation", QUIET_KIND) else own


def find_incidents(numbered: Iterable[tuple[int, str, Alarm]], stays_of: Callable[[str], Stays]) -> list[Incident]:
    """The open ones first, and then the worst. `stays_of` gives a device's stays since its first alarm."""
    by_device = defaultdict(list)
    for number, device, alarm in numbered:
        by_device[device].append((number, alarm))
    found = [each for device, own in by_device.items() for each in _of_device(device, own, stays_of(device))]
    return sorted(found, key=lambda each: (each.end is not None, -each.severity, each.numbers[0]))


def _of_device(device: str, numbered: list[tuple[int, Alarm]], stays: Stays) -> list[Incident]:
    latest = float(stays.end.max(initial=max(alarm.end or alarm.start for _, alarm in numbered)))
    clocks = {mode: _clock_of(stays, mode) for mode in {alarm.mode for _, alarm in numbered}}
    incidents: list[Incident] = []
    by_main_cause: dict[tuple, Incident] = {}
    by_any_cause: dict[tuple, Incident] = {}

    def goes_on(incident: Incident, at: float) -> bool:
        last = incident.alarms[-1]
        if incident.end is None or incident.has_settled:
            return True
        if last.kind == "mode":
            return at - incident.end < _MODE_PROOF
        ran_well = np.diff(clocks[last.mode]([incident.end, at]))[0] if last.kind != "unjudged" else at - incident.end
        return bool(ran_well < min(_PROOF * incident.seconds, _LONGEST_PROOF))

    for number, alarm in sorted(numbered, key=lambda pair: (pair[1].start, pair[0])):
        causes = causes_of(alarm)
        main = causes[: 2 if alarm.kind == "mode" else 1]  # a shift may have become a mode of its own
        known = (by_cause.get(cause) for by_cause in (by_main_cause, by_any_cause) for cause in main)
        incident = next(
            (each for each in known if each and goes_on(each, alarm.start) and each.could_have(alarm)), None
        )
        if not incident:
            incidents.append(incident := Incident(device, end=alarm.start))
        by_main_cause |= dict.fromkeys(main, incident)
        by_any_cause |= dict.fromkeys(causes, incident)
        incident.numbers.append(number)
        incident.alarms.append(alarm)
        # An earlier fault goes on while the alarm of a further one blames it too.
        for each in {by_main_cause[cause] for cause in causes if cause in by_main_cause}:
            if each is incident or goes_on(each, alarm.start):
                each.last_through(alarm, latest)
    for incident in incidents:
        last = incident.alarms[-1]
        # One that came back before may come back again. So may one that ended only as its mode did.
        has_stopped = np.diff(clocks[last.mode]([incident.end or latest, latest]))[0] <= 0.05 * incident.seconds
        has_returned = len(incident.alarms) > 1
        may_return = last.kind not in ("unjudged", "stay") and (has_returned or (has_stopped and last.kind != "mode"))
        if incident.has_settled or (may_return and latest > (incident.end or 0) and goes_on(incident, latest)):
            incident.end = None
    return incidents


def _clock_of(stays: Stays, mode: int) -> Callable[[list[float]], np.ndarray]:
    """It runs only while the machine is in this mode; or always, if the history does not have the mode."""
    own = stays.take(stays.mode == mode)
    if mode < 0 or not len(own.start):
        return np.array
    edges = np.unique(np.r_[own.start, own.end])
    totals = np.r_[0, np.cumsum(shared_out(own, own.seconds, edges))] if len(edges) > 1 else np.zeros(1)
    return lambda times: np.interp(times, edges, totals)
