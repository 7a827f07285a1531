"""Finds the machines that spend their time unlike their peers: in an outage, left running, or in one mode."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from modeswarm_host.findings.causes import FEWEST_PEERS, Fleet
from modeswarm_host.findings.levels import HOUR, Levels, median
from modeswarm_host.findings.peers import compared_hours
from modeswarm_host.history.sides import RESTING, RUNNING

_MOST_PEERS = 40  # that give the usual power
_FEWEST_HOURS = 48  # of which a share is taken
_MATERIAL = 0.05  # of the time
_FAR_MORE = 3.0  # times the peers' share of the time
_LONGER = 0.25  # of the peers' running time
_SIGMAS = 3.0  # of the spread among them
_IN_STEP = 0.1  # of the others' running hours, and of their rest, in which a machine that keeps step with them differs
_FEWEST_IN_STEP = 0.25  # of the machines, for the group to work in step


class Habit(NamedTuple):
    """Says that a device spends far more of its time in one way than its peers.

    Where it "rests" or "runs", the shares are of the hours in which most of the others did the opposite.
    """

    kind: Literal["rests", "runs", "longer", "mode"]
    mode: int
    expected: float
    actual: float
    extra_kwh: float


def out_of_step(fleet: Fleet) -> Iterator[tuple[str, Habit]]:
    """Find the devices that rest while most others run, or run while those rest.

    Most of a group may have outages, so the machines that keep step show what to expect. Where too few do, each works
    by its own schedule, and to run alone is nothing odd.
    """
    timetable = _Timetable(fleet)
    figures = np.array([timetable.against_others(device) for device in fleet])
    shares, extras = figures[:, 0], figures[:, 1]
    keeps_step = (shares < _IN_STEP).all(axis=1)
    works_in_step = keeps_step.sum() >= max(2, _FEWEST_IN_STEP * len(fleet))
    expected = median(shares[keeps_step] if works_in_step else shares, axis=0, fewest=FEWEST_PEERS)
    for row, side in np.argwhere(shares > np.maximum(_MATERIAL, _FAR_MORE * expected)).tolist():
        device = list(fleet)[row]
        if works_in_step or side == RESTING:
            own = float(expected[side]), float(shares[row, side]), float(extras[row, side])
            yield device, Habit("rests" if side == RESTING else "runs", fleet[device][side].commonest_mode(), *own)


def running_longer(fleet: Fleet) -> Iterator[tuple[str, Habit]]:
    """Find the devices that run far longer than peers which all run about equally long, as fridges do."""
    shares = np.array([running_share(sides) for sides in fleet.values()])
    usual = float(np.median(shares))
    spread = 1.48 * np.quantile(np.abs(shares - usual), 0.75, method="lower")
    for (device, sides), share in zip(fleet.items(), shares.tolist(), strict=True):
        if len(sides) == 2 and share - usual > max(_SIGMAS * spread, _LONGER * usual, _MATERIAL) and usual:
            hours = (share - usual) * sum(own.seconds.sum() for own in sides.values()) / HOUR
            extra = float(hours * (sides[RUNNING].mean_kilowatts - sides[RESTING].mean_kilowatts))
            yield device, Habit("longer", sides[RUNNING].commonest_mode(), usual, share, extra)


def running_share(sides: dict[int, Levels]) -> float:
    seconds = {side: float(own.seconds.sum()) for side, own in sides.items()}
    return seconds.get(RUNNING, 0.0) / sum(seconds.values())


def in_one_mode(seconds: Mapping[str, Mapping[int, float]]) -> Iterator[tuple[str, Habit]]:
    """Find the devices that are far more in one mode than their peers. `seconds` are each device's, by mode."""
    modes = sorted({mode for own in seconds.values() for mode in own if mode >= 0})
    table = np.array([[own.get(mode, 0.0) for mode in modes] for own in seconds.values()])
    shares = table / (table.sum(axis=1, keepdims=True) + 1e-9)
    usual = np.median(shares, axis=0)
    for device, own in zip(seconds, shares, strict=True):
        if (is_far := own > _FAR_MORE * usual + 2 * _MATERIAL).any():
            place = int((own * is_far).argmax())
            if (shares[:, place] > own[place] / _FAR_MORE).mean() <= 1 / 3:
                yield device, Habit("mode", modes[place], float(usual[place]), float(own[place]), 0.0)


class _Timetable:
    """Holds the side on which most of the group's machines were in each hour, and their usual power there."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._first, self._last = compared_hours(fleet)
        resting, running = np.round(sum(self._by_hour(device)[0] for device in fleet))
        has_enough = resting + running > FEWEST_PEERS * HOUR
        self._is_unusual = np.array([resting < running, running < resting]) & has_enough  # by side and hour
        peers = list(fleet)[:: 1 + len(fleet) // _MOST_PEERS]
        self._kilowatts = median(np.array([self._by_hour(device)[1] for device in peers]), axis=0)

    def against_others(self, device: str) -> np.ndarray:
        """Return, by side, the share of the others' hours on the other side that it spent there, and the extra kWh."""
        seconds, kilowatts = self._by_hour(device)
        odd_seconds = seconds * self._is_unusual
        totals = self._is_unusual @ seconds.sum(axis=0)
        shares = odd_seconds.sum(axis=1) / np.where(totals >= _FEWEST_HOURS * HOUR, totals, np.nan)
        extras = (odd_seconds * np.nan_to_num(kilowatts - self._kilowatts[::-1])).sum(axis=1) / HOUR
        return np.array([shares, extras])

    def _by_hour(self, device: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the device's seconds and its kW, by side and hour."""
        seconds = np.zeros((2, self._last + 1 - self._first))
        kilowatts = np.full(seconds.shape, np.nan)
        for side, levels in self._fleet[device].items():
            rows = levels.hours >= self._first
            hours = levels.hours[rows] - self._first
            seconds[side, hours], kilowatts[side, hours] = levels.seconds[rows], levels.hourly[rows, -1]
        return seconds, kilowatts
