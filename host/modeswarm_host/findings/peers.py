"""Finds the machines that differ from their like: on the same side, in the same hours."""

from collections.abc import Iterator, Mapping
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
_MOST_RUN = 0.8  # of the peers, while a device that rests has an outage
_FAR_MORE = 3.0  # times the peers' share of the time


class Difference(NamedTuple):
    """Holds one device's mean in one channel, beside that of its peers."""

    side: int
    place: int
    expected: float
    actual: float
    sigmas: float
    hours: float  # in which it was on that side


class Absence(NamedTuple):
    """A device is far more in one mode than its peers. For an outage, the shares are of the time that they ran."""

    mode: int
    is_outage: bool
    expected: float
    actual: float
    lost_kwh: float


class Comparison:
    def __init__(self, fleet: Fleet, roles: Roles) -> None:
        self._fleet, self._roles = fleet, roles
        self._last = max(own.hours[-1] for sides in fleet.values() for own in sides.values())
        self._first = max(self._last - _LATEST_HOURS, min(own.hours[0] for s in fleet.values() for own in s.values()))
        self._medians, self._present = {}, {}  # by side, for each hour
        peers = list(fleet)[:: 1 + len(fleet) // _MOST_PEERS]
        for side in (RESTING, RUNNING):
            table = np.full((self._last + 1 - self._first, len(roles.is_load) + 1, len(peers)), np.nan, np.float32)
            self._present[side] = np.zeros(len(table))
            for column, device in enumerate(peers):
                if own := fleet[device].get(side):
                    rows = own.hours >= self._first
                    table[own.hours[rows] - self._first, :, column] = own.hourly[rows]
                    self._present[side][own.hours[rows] - self._first] += own.seconds[rows]
            self._medians[side] = median(table, axis=2, fewest=FEWEST_PEERS + 1)

    def differences(self, changed_at: Mapping[tuple[str, int], float]) -> dict[str, list[Difference]]:
        """Return how each device differs from its peers.

        `changed_at` is by device and channel. Only the time before a change counts, as that has its own finding.
        """
        found: dict[str, list[Difference]] = {}
        means = {side: self._means(side, changed_at) for side in (RUNNING, RESTING)}
        if not any(means.values()):
            return found
        sizes = np.fmax.reduce([median(np.abs(np.array(list(own.values()))[:, 1]), 0) for own in means.values() if own])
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
                theirs[:] = usual
            ends = [changed_at.get((device, place), np.inf) for place in range(values.shape[1])]
            weights = own.seconds[rows, None] * (~np.isnan(values + theirs) & (HOUR * own.hours[rows, None] < ends))
            if len(values) >= _FEWEST_HOURS:
                totals = np.where(weights.any(axis=0), weights.sum(axis=0), np.nan)
                means[device] = np.array(
                    [(np.nan_to_num(each) * weights).sum(axis=0) / totals for each in (values, theirs)]
                )
        return means

    def absences(self, seconds: Mapping[str, Mapping[int, float]]) -> Iterator[tuple[str, Absence]]:
        """Find the devices that are far more in one mode than their peers. `seconds` are each device's, by mode."""
        if len(self._fleet) <= FEWEST_PEERS:
            return
        outages = {device: self._outage(device) for device in self._fleet}
        modes = sorted({mode for own in seconds.values() for mode in own if mode >= 0})
        table = np.array([[seconds[device].get(mode, 0.0) for mode in modes] for device in outages])
        shares = table / (table.sum(axis=1, keepdims=True) + 1e-9)
        usual, usual_shares = float(np.median([share for share, _ in outages.values()])), np.median(shares, axis=0)
        for (device, (share, lost)), own in zip(outages.items(), shares, strict=True):
            if share > max(_MATERIAL, _FAR_MORE * usual):
                yield device, Absence(self._fleet[device][RESTING].commonest_mode(), True, usual, share, lost)
            elif (is_far := own > _FAR_MORE * usual_shares + 2 * _MATERIAL).any():
                m = int((own * is_far).argmax())
                if (shares[:, m] > own[m] / _FAR_MORE).mean() <= 1 / 3:
                    yield device, Absence(modes[m], False, float(usual_shares[m]), float(own[m]), 0.0)

    def _outage(self, device: str) -> tuple[float, float]:
        """Return the share of the others' running hours in which the device rests, and the kWh of those hours."""
        own = np.zeros((2, len(self._present[RUNNING])))
        for side, levels in self._fleet[device].items():
            rows = levels.hours >= self._first
            own[side, levels.hours[rows] - self._first] = levels.seconds[rows]
        resting, running = ((self._present[side] - own[side]).clip(0) for side in (RESTING, RUNNING))
        is_due = running > _MOST_RUN * (resting + running)
        missed = own[RESTING] * is_due
        lost = (
            missed @ np.nan_to_num(self._medians[RUNNING][:, -1] - np.nan_to_num(self._medians[RESTING][:, -1])) / HOUR
        )
        return float(missed.sum() / max(own.sum(axis=0) @ is_due, _FEWEST_HOURS * HOUR)), float(lost)
