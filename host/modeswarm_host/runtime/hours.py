"""The one way from the stored history to hours. Whole days are summed ahead, as a month has millions of stays."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.shares import Totals
from modeswarm_host.history.periods import SECONDS, edges_of, midnight_before
from modeswarm_host.history.stays import Stays
from modeswarm_host.history.usage import Tally, tallies
from modeswarm_host.storage.database import Database

_MOST_SECONDS = 100 * SECONDS["day"]  # that are summed in one go, which keeps a turn short
_EARLIER_STAYS = 8  # tell whether the first stay of a time is a start, or goes on with a visit


class Hours:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys: dict[Group, str] = {}  # of the sums that each group has, or is getting
        self._due: dict[tuple[str, str], None] = {}  # devices that may have days to sum, in turn

    def extent(self, group: Group, device: str) -> tuple[float, float] | None:
        return self._database.history.extent(group.name, device)

    def believable_extent(self, group: str, device: str, now: float) -> tuple[float, float] | None:
        """Without what a wrong clock has dated in the future, unless there is nothing else."""
        history = self._database.history
        return history.extent(group, device, until=now + SECONDS["day"]) or history.extent(group, device)

    def stays(self, group: Group, device: str, start: float, end: float) -> Stays:
        """Those that overlap this time, with the modes that the model in force gives them."""
        width = len(group.registry.channels)
        stays = self._database.history.read(group.name, device, start, end, width, _EARLIER_STAYS)
        if group.labelling:
            stays = stays.labelled_by(group.labelling.bare_model, group.labelling.heirs)
        return stays.take(stays.end > start)

    def stays_around(self, group: Group, device: str, start: float, end: float) -> Stays:
        """The same, and at least the other pieces of the long stays that reach beyond this time."""
        margin = SECONDS["day"] / 4
        while True:
            stays = self.stays(group, device, start - margin, end + margin)
            whole = stays.whole()
            own = whole.take((whole.end > start) & (whole.start < end))
            if not ((own.start <= start - margin) | (own.end >= end + margin)).any():
                return stays
            margin *= 8

    def tallies(self, group: Group, device: str, edges: np.ndarray, days: np.ndarray) -> list[Tally]:
        """`days` are the `usable_midnights` of the edges."""
        start, end = edges[0], edges[-1]
        until = min(days[-1], self._summed_until(group, device)) if len(days) else 0
        if not len(days) or until <= days[0]:
            return self._from_stays(group, device, edges)
        parts = self._database.day_sums.read(group.name, device, days[0], until, are_days_apart=len(edges) > 2)
        if start < days[0]:
            parts += self._from_stays(group, device, np.array([start, days[0]]))
        if until < end:
            parts += self._from_stays(group, device, np.r_[until, edges[edges > until]])
        return parts

    def note(self, group: Group, devices: Iterable[str]) -> None:
        """Sum the days of these devices again, whose stays have changed; or of all, if the group's model has."""
        if group.labelling and _key_of(group) != self._keys.get(group):
            self._keys[group] = _key_of(group)
            devices = group.devices
            group.shares.awaited = {device for device in devices if _has_exact_hours(group, device)}
        self._due |= dict.fromkeys((group.name, device) for device in devices)

    def forget(self, group: Group) -> None:
        self._keys.pop(group, None)

    def sum_ahead(self, groups: Mapping[str, Group], seconds: float) -> Iterator[tuple[str, str]]:
        """Yields the group and the id of each device whose shares it has renewed."""
        deadline = time.monotonic() + seconds
        while self._due and time.monotonic() < deadline:
            (name, device), _ = self._due.popitem()
            group = groups.get(name)
            if not group or not group.labelling or device not in group.devices:
                continue
            with suppress(sqlite3.Error):  # the history itself still answers
                if self._sum_days(group, device):
                    self._due[name, device] = None
                    continue
            if _has_exact_hours(group, device):
                group.shares.awaited.discard(device)
                group.shares.take_totals(device, self._totals(group, device))
                yield name, device

    def _summed_until(self, group: Group, device: str) -> float:
        return midnight_before(self._database.day_sums.valid_until(group.name, device, _key_of(group)))

    def _from_stays(self, group: Group, device: str, edges: np.ndarray) -> list[Tally]:
        kilowatts = group.registry.power.weights if group.labelling else None
        return list(tallies(self.stays(group, device, edges[0], edges[-1]), edges, kilowatts))

    def _sum_days(self, group: Group, device: str) -> bool:
        """Returns whether there were any."""
        extent = self.extent(group, device)
        if not extent or extent[0] < 3 * SECONDS["day"]:
            return False
        until = self._summed_until(group, device)
        start = max(until, midnight_before(extent[0]))
        end = midnight_before(min(extent[1], start + _MOST_SECONDS))
        if start < end:
            days = self._from_stays(group, device, edges_of(start, end, "day", None))
            self._database.day_sums.replace(group.name, device, _key_of(group), until, end, days)
        return start < end

    def _totals(self, group: Group, device: str) -> Totals:
        by_mode: dict[int, float] = defaultdict(float)
        if extent := self.extent(group, device):
            edges = np.array([min(extent[0], midnight_before(extent[0])), extent[1]])
            for part in self.tallies(group, device, edges, usable_midnights(edges)):
                by_mode[part.mode] += part.seconds
        return Totals(by_mode)


def _key_of(group: Group) -> str:
    """All that the sums depend on, beside the stays."""
    return repr((group.fingerprint, group.registry.channels, group.registry.power.account, time.tzname, time.timezone))


def _has_exact_hours(group: Group, device: str) -> bool:
    return group.devices[device].keeps_journal or device in group.recordings


def usable_midnights(edges: np.ndarray) -> np.ndarray:
    """The first and the last in this time; none unless each period is made of this machine's days."""
    first, last = midnight_before(edges[0]), midnight_before(edges[-1])
    if first < edges[0]:
        first = midnight_before(first + 1.5 * SECONDS["day"])  # a day may have 23 hours, or 25
    are_whole_days = all(midnight_before(edge) == edge for edge in edges[1:-1].tolist())
    return np.array([first, last] if are_whole_days and edges[0] <= first < last else [])
