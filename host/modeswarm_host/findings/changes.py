"""Finds the steps and the slow drifts in one device's daily levels that their causes do not explain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.stays import DAY
from modeswarm_host.findings.causes import Peers, Roles
from modeswarm_host.findings.levels import HOUR, Levels
from modeswarm_host.history.sides import RESTING, RUNNING

_FEWEST_DAYS = 7  # before a change, and after it
_RAMP_DAYS = 15, 30, 60, 120
_MOST_CHANGES = 4  # of one channel
_WORTH_A_TRY = 1.25  # times by which a change must lessen the unexplained variance, for another to be looked for
_RAMP_GAIN = 1.2  # the same, by which a drift must fit better than a step
_STEP_SIGMAS = 4.0  # of the unexplained scatter from day to day
_RAMP_SIGMAS = 7.0  # a wandering signal looks more like a drift than like a step
_MATERIAL = 0.02  # of the channel's level
_SAME_TIME = 7  # days within which the changes of several channels are one finding


class Shift(NamedTuple):
    """Describes one channel's change on one side. `ramp_days` is 0 for a step."""

    side: int
    place: int
    day: int
    ramp_days: int
    until: int  # the day of its next change, or the one after the last
    expected: float
    actual: float
    sigmas: float


class _Shapes:
    """Holds every step and every drift that these days can show, each rising from 0 to 1."""

    def __init__(self, days: np.ndarray) -> None:
        inner = days[_FEWEST_DAYS : len(days) - _FEWEST_DAYS + 1]
        ramps = [(day, length) for length in _RAMP_DAYS for day in inner[:: length // 7] if day + length / 2 < days[-1]]
        self.starts, self.lengths = np.array([*((day, 0) for day in inner), *ramps]).T
        self.columns = ((days[:, None] - self.starts + 1.0) / np.maximum(self.lengths, 1)).clip(0, 1)
        self._squares = np.einsum("ds,ds->s", self.columns, self.columns)

    def best(self, causes: np.ndarray, chosen: list[int], values: np.ndarray) -> tuple[int, float]:
        """Return the shape that explains most beside the causes and the chosen ones, and by which factor."""
        basis = np.linalg.qr(np.c_[causes, self.columns[:, chosen]])[0]
        rest = values - basis @ (basis.T @ values)
        products = np.c_[rest, basis].T @ self.columns
        free = self._squares - (products[1:] ** 2).sum(axis=0)
        left = rest @ rest - products[0] ** 2 / np.maximum(free, 1e-9) * (free > 0.5)
        left = (left.clip(0) + 1e-12 * (values @ values) + 1e-300) * np.where(self.lengths > 0, _RAMP_GAIN, 1)
        for other in chosen:
            left[np.abs(self.starts - self.starts[other]) < _FEWEST_DAYS] = np.inf
        best = int(left.argmin())
        return best, float(rest @ rest / left[best])


def find_shifts(device: str, sides: dict[int, Levels], roles: Roles, peers: dict[int, Peers]) -> list[list[Shift]]:
    """Return the channels that moved together, each time the clearest first."""
    shifts = [shift for side in sides for shift in _of_side(device, sides, side, roles, peers[side])]
    together: list[list[Shift]] = []
    for shift in sorted(shifts, key=lambda shift: -shift.sigmas):
        home = next((own for own in together if _coincide(own[0], shift)), None)
        if home is None:
            together.append([shift])
        elif all(each.place != shift.place for each in home):
            home.append(shift)
    return together


def _coincide(one: Shift, other: Shift) -> bool:
    return one.day - _SAME_TIME <= other.day + other.ramp_days and other.day - _SAME_TIME <= one.day + one.ramp_days


def _of_side(device: str, sides: dict[int, Levels], side: int, roles: Roles, peers: Peers) -> Iterator[Shift]:
    days, daily, scatter = sides[side].days, sides[side].daily, sides[side].scatter
    if len(days) < 3 * _FEWEST_DAYS:
        return
    of_peers, shapes = peers.beside(device, days), _Shapes(days)
    sizes = np.fmax.reduce([np.abs(np.nan_to_num(own.daily)).mean(axis=0) for own in sides.values() if len(own.days)])
    for place in np.flatnonzero(~roles.is_context).tolist():
        if (is_known := ~np.isnan(daily[:, place])).sum() < 3 * _FEWEST_DAYS or not np.ptp(daily[is_known, place]):
            continue
        seasons = [*daily[:, :-1][:, roles.is_context].T, of_peers[:, place]]
        if roles.is_temperature[place] and side == RUNNING and len(sides) == 2 and len(sides[RESTING].days):
            seasons.append(np.interp(days, sides[RESTING].days, sides[RESTING].daily[:, place]))
        is_cause = roles.is_load & (side == RUNNING) & (np.arange(len(roles.is_load)) != place)
        is_cause &= ~(roles.is_power & roles.is_power[place])
        seasons, loads = _usable(seasons, days), _usable(list(daily[:, :-1][:, is_cause].T), days)
        causes = np.column_stack([np.ones(len(days)), *seasons, *loads])[is_known]
        own = shapes if is_known.all() else _Shapes(days[is_known])
        least = max(_MATERIAL * sizes[place], scatter[place] / 2)
        for shift in _of_channel(own, days[is_known], causes, daily[is_known, place], least):
            is_season = roles.is_temperature[place] and not seasons and (shift.ramp_days or side == RESTING)
            if not is_season:
                yield shift._replace(side=side, place=place)


def _usable(columns: list[np.ndarray], days: np.ndarray) -> list[np.ndarray]:
    """Return the causes that vary and are mostly known, with their gaps filled and on one scale."""
    known = [(column, ~np.isnan(column)) for column in columns if np.isnan(column).mean() < 0.3]
    filled = [np.interp(days, days[is_known], column[is_known]) for column, is_known in known]
    return [(column - column.mean()) / column.std() for column in filled if column.std() > 1e-9 * np.abs(column).max()]


def _of_channel(shapes: _Shapes, days: np.ndarray, causes: np.ndarray, values: np.ndarray, least: float) -> list[Shift]:
    """Add changes while they explain much, place each again beside the others, and drop those that do not stand out."""
    causes, chosen = causes[:, : max(1, len(days) // 8)], list[int]()
    while len(chosen) < _MOST_CHANGES:
        best, gain = shapes.best(causes, chosen, values)
        if gain < (_WORTH_A_TRY if chosen else 1.1):
            break
        chosen.append(best)
        for _ in chosen if len(chosen) > 1 else ():
            chosen.append(shapes.best(causes, chosen[1:], values)[0])
            del chosen[0]
    while chosen:
        design = np.c_[shapes.columns[:, chosen], causes]
        fit = np.linalg.lstsq(design, values)[0]
        rest, sizes = values - design @ fit, fit[: len(chosen)] * design[-1, : len(chosen)]
        sigma = max(np.sqrt(rest @ rest / (len(days) - design.shape[1])), least / 50)
        needed = np.maximum(np.where(shapes.lengths[chosen] > 0, _RAMP_SIGMAS, _STEP_SIGMAS) * sigma, least)
        if (merits := np.abs(sizes) / needed).min() >= 1:
            break
        del chosen[int(merits.argmin())]
    shifts, starts = [], shapes.starts[chosen]
    for start, length, size in zip(
        starts.tolist(), shapes.lengths[chosen].tolist(), sizes if chosen else (), strict=True
    ):
        until = int(starts[starts > start].min(initial=days[-1] + 1))
        later = values[(days >= start) & (days < until)]
        later = later[-_FEWEST_DAYS:] if length else later[: 4 * _FEWEST_DAYS]
        expected, actual = float(later.mean() - size), float(np.median(later))  # the size was fitted to the means
        shifts.append(Shift(0, 0, start, length, until, expected, actual, float(abs(size) / sigma)))
    return shifts


def extra_energy(shift: Shift, levels: Levels, kilowatts: float) -> float:
    """Return the kWh that the shift has added so far, where one unit of its channel is so many kW."""
    days = levels.hours * HOUR // DAY
    reached = ((days - shift.day + 1) / max(1, shift.ramp_days)).clip(0, 1) * (days < shift.until)
    return float((shift.actual - shift.expected) * kilowatts * (reached / (reached.max() or 1)) @ levels.seconds / HOUR)
