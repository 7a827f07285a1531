"""Gives a group's history, and keeps its devices' sums and totals up to date between messages."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from modeswarm_edge.protocol.stays import DAY, Stays
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.usage import without_channels
from modeswarm_host.storage.history import History


class Hours:
    def __init__(self, history: History) -> None:
        self._history = history
        self._keys: dict[Group, int] = {}  # of the interpretation that each group's sums have, or are getting
        self._due: dict[tuple[str, str], None] = {}  # devices that may have days to sum, in turn

    def extent(self, group: str, device: str, now: float) -> tuple[float, float] | None:
        """Return the time that its history spans. Dates in the future count only if there are no others."""
        return self._history.extent((group, device), until=now + DAY) or self._history.extent((group, device))

    def stays(self, group: Group, device: str, start: float, end: float, of_feed: bool = False) -> Stays:
        return self._history.stays((group.name, device), group.registry.interpretation, start, end, of_feed)

    def stays_around(self, group: Group, device: str, start: float, end: float) -> Stays:
        """Return the same, and at least the other pieces of the long stays that reach beyond this time."""
        margin = DAY / 4
        while True:
            stays = self.stays(group, device, start - margin, end + margin)
            whole = without_channels(stays).whole()
            own = whole.take((whole.end > start) & (whole.start < end))
            if not ((own.start <= start - margin) | (own.end >= end + margin)).any():
                return stays
            margin *= 8

    def sums(self, group: Group, devices: Iterable[str], edges: np.ndarray) -> Iterator[np.ndarray]:
        terms = group.registry.interpretation
        return (self._history.sums((group.name, device), terms, edges) for device in devices)

    def note(self, group: Group, devices: Iterable[str]) -> None:
        """Sum again the days of these devices, which have changed; or of all, if the group's interpretation has."""
        if group.labelling and (key := group.registry.interpretation.key) != self._keys.get(group):
            self._keys[group] = key
            devices = group.devices
            group.shares.awaited = {device for device in devices if _has_exact_hours(group, device)}
        self._due |= dict.fromkeys((group.name, device) for device in devices)

    def forget(self, group: Group) -> None:
        self._keys.pop(group, None)

    def sum_ahead(self, groups: Mapping[str, Group], seconds: float) -> Iterator[tuple[str, str]]:
        """Work for about so long. Yield the group and the id of each device whose totals have been renewed."""
        deadline = time.monotonic() + seconds
        while self._due and time.monotonic() < deadline:
            key, _ = self._due.popitem()
            group, device = groups.get(key[0]), key[1]
            if not group or not group.labelling or device not in group.devices:
                continue
            terms = group.registry.interpretation
            with suppress(sqlite3.Error):  # the days themselves still answer
                if self._history.sum_ahead(key, terms):
                    self._due[key] = None
                    continue
            group.shares.awaited.discard(device)
            own = group.recordings.get(device)
            if own and own.row_totals and own.judged_by and own.judged_by.edit == terms.edit:
                group.shares.take_totals(device, own.row_totals)
            if _has_exact_hours(group, device):
                group.shares.take_totals(device, self._history.totals(key, terms))
                yield key


def _has_exact_hours(group: Group, device: str) -> bool:
    return group.devices[device].keeps_journal or device in group.recordings
