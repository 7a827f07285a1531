"""Finds the machines that differ from their like: on the same side, in the same hours."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from modeswarm_host.findings.causes import FEWEST_PEERS, Fleet, Roles
from modeswarm_host.findings.levels import HOUR, median
from modeswarm_host.history.sides import RESTING, RUNNING

_MOST_PEERS = 40  # that give the median
_LATEST_HOURS = 400 * 24
_FEWEST_HOURS = 24  # that a device shares with its peers; with fewer, it is compared with their usual levels
_IN_STEP = 0.3  # of a channel's variance that its peers leave unexplained, below which they work under one cause
_GROSS = 0.15  # of the peers' level, from which half as many sigmas are enough
_SIGMAS = 4.0  # of the spread among the devices
_MATERIAL = 0.05  # of the peers' level,
_LEAST = 0.02  # and of the channel's largest level on either side


class Difference(NamedTuple):
    """Holds one device's mean in one channel, beside that of its peers."""

    side: int
    place: int
    expected: float
    actual: float
    sigmas: float
    hours: float  # in which it was on that side


def compared_hours(fleet: Fleet) -> tuple[int, int]:
    """Return the first and the last hour in which the devices are compared."""
    hours = [own.hours for sides in fleet.values() for own in sides.values()]
    last = max(each[-1] for each in hours)
    return max(last - _LATEST_HOURS, min(each[0] for each in hours)), last


class Comparison:
    def __init__(self, fleet: Fleet, roles: Roles) -> None:
        self._fleet, self._roles = fleet, roles
        self._first, last = compared_hours(fleet)
        self._medians = {}  # by side, for each hour
        peers = list(fleet)[:: 1 + len(fleet) // _MOST_PEERS]
        for side in (RESTING, RUNNING):
            table = np.full((last + 1 - self._first, len(roles.is_load) + 1, len(peers)), np.nan, np.float32)
            for column, device in enumerate(peers):
                if own := fleet[device].get(side):
                    rows = own.hours >= self._first
                    table[own.hours[rows] - self._first, :, column] = own.hourly[rows]
            self._medians[side] = median(table, axis=2, fewest=FEWEST_PEERS + 1)

    def differences(self, changed_at: Mapping[tuple[str, int], float]) -> dict[str, list[Difference]]:
        """Return how each device differs from its peers.

        `changed_at` is by device and channel. Only the time before a change counts, as that has its own finding.
        """
        found: dict[str, list[Difference]] = {}
        means = {side: self._means(side, changed_at) for side in (RUNNING, RESTING)}
        if not any(means.values()):
            return found
        highest = [
            np.fmax.reduce([np.abs(median(own.hourly, 0)) for own in each.values()]) for each in self._fleet.values()
        ]
        sizes = median(np.array(highest), 0)
        for side, own in means.items():
            if len(own) <= FEWEST_PEERS:
                continue
            actual, expected = np.array(list(own.values())).transpose(1, 0, 2)
            offsets = actual - expected
            for row, device in enumerate(own):
                others = np.delete(offsets, row, axis=0)
                usual = median(others, axis=0, fewest=FEWEST_PEERS)
                spread = 1.48 * median(np.abs(others - usual), axis=0)
                needed = (
                    np.fmax.reduce(
                        [
                            np.fmin(_SIGMAS * spread, np.fmax(_SIGMAS * spread / 2, _GROSS * np.abs(expected[row]))),
                            _MATERIAL * np.abs(expected[row]),
                            _LEAST * sizes,
                        ]
                    )
                    + 1e-30
                )
                merits = (np.abs(offsets[row] - usual) / needed)[:-1] * ~self._roles.is_context
                hours = float(self._fleet[device][side].seconds.sum() / HOUR)
                for c in np.flatnonzero(merits >= 1).tolist():
                    if self._is_only_other_work(device, side, c, offsets[row, c] - usual[c], changed_at):
                        continue
                    figures = float(expected[row, c] + usual[c]), float(actual[row, c]), float(_SIGMAS * merits[c])
                    found.setdefault(device, []).append(Difference(side, c, *figures, hours))
        return {device: sorted(own, key=lambda each: (-each.side, -each.sigmas)) for device, own in found.items()}

    def _is_only_other_work(
        self, device: str, side: int, place: int, offset: float, changed_at: Mapping[tuple[str, int], float]
    ) -> bool:
        """Tell whether a machine that works by its own schedule differs only because it is more often in some modes."""
        own = self._fleet[device][side]
        values, is_recent = own.hourly[:, place], own.hours >= self._first
        theirs = self._medians[side][(own.hours - self._first).clip(0), place]
        rows = is_recent & ~np.isnan(values) & (HOUR * own.hours < changed_at.get((device, place), np.inf))
        paired = rows & ~np.isnan(theirs)
        if paired.any() and np.var((values - theirs)[paired]) < _IN_STEP * np.var(values[paired]):
            return False
        peers = [sides[side] for name, sides in self._fleet.items() if name != device and side in sides][:_MOST_PEERS]
        within = 0.0
        for mode in np.unique(own.modes[rows]).tolist():
            levels = [peer.hourly[peer.modes == mode, place] for peer in peers]
            usual = [median(each, 0) for each in levels if (~np.isnan(each)).sum() >= _FEWEST_HOURS]
            is_own = rows & (own.modes == mode)
            gap = float(median(values[is_own], 0) - np.median(usual)) if len(usual) >= FEWEST_PEERS else offset
            within += gap * is_own.sum() / rows.sum()
        return within / offset < 0.5

    def _means(self, side: int, changed_at: Mapping[tuple[str, int], float]) -> dict[str, np.ndarray]:
        """Return each device's own means, and those of its peers in the same hours."""
        means, owns = {}, {device: sides[side] for device, sides in self._fleet.items() if side in sides}
        usual = median(np.array([median(own.hourly, 0) for own in owns.values()]), 0) if owns else np.nan
        for device, own in owns.items():
            rows = own.hours >= self._first
            values, theirs = own.hourly[rows], self._medians[side][own.hours[rows] - self._first].astype(float)
            if (~np.isnan(theirs)).sum(axis=0).max(initial=0) < _FEWEST_HOURS:
                theirs[:] = np.where(
                    np.r_[self._roles.is_temperature, False], np.nan, usual
                )  # those go with the season
            ends = [changed_at.get((device, place), np.inf) for place in range(values.shape[1])]
            weights = own.seconds[rows, None] * (~np.isnan(values + theirs) & (HOUR * own.hours[rows, None] < ends))
            if len(values) >= _FEWEST_HOURS:
                totals = np.where(weights.any(axis=0), weights.sum(axis=0), np.nan)
                means[device] = np.array(
                    [(np.nan_to_num(each) * weights).sum(axis=0) / totals for each in (values, theirs)]
                )
        return means
