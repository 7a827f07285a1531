"""Answers for usage. Whole days are summed ahead, since a month of a large fleet has millions of stays."""

import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from modeswarm_edge.protocol.model import FleetModel
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.periods import SECONDS, edges_of, midnight_before
from modeswarm_host.history.usage import Tally, kilowatts_of, tallies
from modeswarm_host.storage.database import Database

_MOST_SECONDS = 100 * SECONDS["day"]  # that are summed in one go, which keeps a turn short


class Hours:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._labellings: dict[str, str] = {}  # by group
        self._due: dict[tuple[str, str], None] = {}  # devices that may have days to sum, in turn

    @property
    def is_up_to_date(self) -> bool:
        return not self._due

    def note(self, group: Group, devices: Iterable[str]) -> None:
        """Their history has changed; or the group has."""
        labelling = repr((sorted(group.mode_ids), group.registry.channels, time.tzname, time.timezone))
        if group.result and labelling != self._labellings.get(group.name):
            self._labellings[group.name] = labelling
            devices = group.devices
        self._due |= dict.fromkeys((group.name, device) for device in devices)

    def sum_ahead(self, groups: Mapping[str, Group], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        models: dict[str, FleetModel | None] = {}
        while self._due and time.monotonic() < deadline:
            (name, device), _ = self._due.popitem()
            if name in groups and name in self._labellings and device in groups[name].devices:
                models[name] = models.get(name) or groups[name].model()
                with suppress(sqlite3.Error):  # the history itself still answers
                    self._sum_days(name, device, models[name])

    def tallies(
        self, group: str, device: str, model: FleetModel | None, edges: np.ndarray, days: np.ndarray
    ) -> list[Tally]:
        """`days` are the `usable_midnights` of the edges."""
        start, end = edges[0], edges[-1]
        until = min(days[-1], self._summed_until(group, device)) if len(days) else 0
        if not len(days) or until <= days[0]:
            return self._from_stays(group, device, model, edges)
        parts = self._database.day_sums.read(group, device, days[0], until, are_days_apart=len(edges) > 2)
        if start < days[0]:
            parts += self._from_stays(group, device, model, np.array([start, days[0]]))
        if until < end:
            parts += self._from_stays(group, device, model, np.r_[until, edges[edges > until]])
        return parts

    def _summed_until(self, group: str, device: str) -> float:
        return midnight_before(self._database.day_sums.valid_until(group, device, self._labellings.get(group, "")))

    def _from_stays(self, group: str, device: str, model: FleetModel | None, edges: np.ndarray) -> list[Tally]:
        stays = self._database.history.read(group, device, edges[0], edges[-1], len(model.channels) if model else 0)
        return list(tallies(stays.labelled_by(model), edges, kilowatts_of(model.channels) if model else None))

    def _sum_days(self, group: str, device: str, model: FleetModel | None) -> None:
        extent = self._database.history.extent(group, device)
        if not extent or not model or extent[0] < 3 * SECONDS["day"]:
            return
        until = self._summed_until(group, device)
        start = max(until, midnight_before(extent[0]))
        end = midnight_before(min(extent[1], start + _MOST_SECONDS))
        if start < end:
            days = self._from_stays(group, device, model, edges_of(start, end, "day", None))
            self._database.day_sums.replace(group, device, self._labellings[group], until, end, days)
            self._due[group, device] = None


def usable_midnights(edges: np.ndarray) -> np.ndarray:
    """The first and the last in this time; none unless each period is made of this machine's days."""
    first, last = midnight_before(edges[0]), midnight_before(edges[-1])
    if first < edges[0]:
        first = midnight_before(first + 1.5 * SECONDS["day"])  # a day may have 23 hours, or 25
    are_whole_days = all(midnight_before(edge) == edge for edge in edges[1:-1].tolist())
    return np.array([first, last] if are_whole_days and edges[0] <= first < last else [])
