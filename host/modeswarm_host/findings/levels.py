"""Averages a device's readings by hour and by day, at rest and while running."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from modeswarm_edge.kernels.distances import nearest_of
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.sides import RESTING, RUNNING

HOUR = 3600
# Findings and trends name these two figures of a day as they name channels.
RUNNING_TIME, RESTING_POWER = Channel("the running time", "h a day"), Channel("the mean power at rest", "kW")
_WHOLE_DAY = 20 * HOUR
_WEEK = 7 * 24 * HOUR
_FEWEST_WEEKS = 3
_MOST_WEEKS = 0.7
_LEAST_SHARE = 0.25  # of its usual time on a side, that a day needs for its level there to count


class Levels(NamedTuple):
    """Holds one device's mean readings at rest or while running.

    The last column of `hourly` and `daily` is the power in kW, or NaN.
    """

    hours: np.ndarray  # since 1970
    seconds: np.ndarray  # of each hour that it spent on this side
    hourly: np.ndarray  # the means
    modes: np.ndarray  # of each hour's longest stay
    days: np.ndarray  # since 1970
    daily: np.ndarray  # the medians of the hours' means, as they would be in its main mode
    scatter: np.ndarray  # of each column within a usual day
    shifted_modes: list[int]  # whose readings were moved for that

    def commonest_mode(self, since: float = 0.0) -> int:
        """Return the commonest of the modes that read as `daily` does."""
        later = (self.hours >= since // HOUR) & ~np.isin(self.modes, self.shifted_modes)
        later = later if later.any() else self.hours >= since // HOUR
        later = later if later.any() else self.hours >= 0
        return int(np.bincount(self.modes[later], self.seconds[later]).argmax())

    def within(self, first_day: int, until: int) -> "Levels":
        """Return it with the hours of these days alone."""
        rows = slice(*np.searchsorted(self.hours, [24 * first_day, 24 * until]))
        return self._replace(**{name: getattr(self, name)[rows] for name in ("hours", "seconds", "hourly", "modes")})

    @property
    def mean_kilowatts(self) -> float:
        """Return the mean power, or 0 if there is none."""
        weights = self.seconds * ~np.isnan(self.hourly[:, -1])
        return float(weights @ np.nan_to_num(self.hourly[:, -1]) / max(weights.sum(), 1))


class WholeDays(NamedTuple):
    """Holds one device's figures for the days of which most is known, at rest and while running together."""

    days: np.ndarray
    running_hours: np.ndarray  # of 24
    resting_kilowatts: np.ndarray  # the mean, or NaN
    kwh: np.ndarray
    means: np.ndarray  # of each channel


def whole_days(sides: dict[int, Levels]) -> WholeDays:
    hours, seconds, hourly = (np.concatenate([own[field] for own in sides.values()]) for field in range(3))
    is_running = np.concatenate([np.full(len(own.hours), side == RUNNING) for side, own in sides.items()])
    days, day_of = np.unique(hours // 24, return_inverse=True)

    def mean_of(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = np.bincount(day_of, weights * ~np.isnan(values))
        return np.bincount(day_of, weights * np.nan_to_num(values)) / np.where(totals > 0, totals, np.nan)

    means = np.column_stack([mean_of(column, seconds) for column in hourly.T])
    figures = 24 * mean_of(1.0 * is_running, seconds), mean_of(hourly[:, -1], seconds * ~is_running)
    is_whole = np.bincount(day_of, seconds) >= _WHOLE_DAY
    return WholeDays(*(each[is_whole] for each in (days, *figures, 24 * np.nan_to_num(means[:, -1]), means[:, :-1])))


def levels_of(stays: Stays, resting: Collection[int]) -> dict[int, Levels]:
    """Return the levels at rest and while running. Stays that were only estimated, or lie in no mode, are left out."""
    stays = stays.take((stays.mode >= 0) & ~stays.is_estimate)
    rests = np.isin(stays.mode, list(resting))
    sides = {RESTING: stays.take(rests), RUNNING: stays.take(~rests)}
    return {side: _levels(own) for side, own in sides.items() if own}


def _levels(stays: Stays) -> Levels:
    stays = stays.cut_at(HOUR)
    firsts = np.flatnonzero(np.diff(stays.start // HOUR, prepend=-np.inf))
    values = np.c_[stays.means, stays.kilowatts]
    weights = stays.seconds[:, None] * ~np.isnan(values)
    offsets = _offsets_from_main_mode(stays, values)

    def by_hour(table: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.add.reduceat(np.nan_to_num(table) * weights, firsts) / np.add.reduceat(weights, firsts)

    hourly, alike = by_hour(values), values.copy()
    for mode, offset in offsets.items():
        alike[stays.mode == mode] -= offset
    hours, seconds = (stays.start[firsts] // HOUR).astype(int), np.add.reduceat(stays.seconds, firsts)
    longest = np.lexsort((-stays.seconds, stays.start // HOUR))[firsts]
    days, day_of = np.unique(hours // 24, return_inverse=True)
    table = np.full((len(days), 24, values.shape[1]), np.nan)
    table[day_of, hours % 24] = by_hour(alike) if offsets else hourly
    daily, totals = median(table, axis=1), np.bincount(day_of, seconds)
    scatter = 1.48 * median(median(np.abs(table - daily[:, None]), axis=1), axis=0)
    is_enough = totals >= _LEAST_SHARE * np.median(totals)
    return Levels(hours, seconds, hourly, stays.mode[longest], days[is_enough], daily[is_enough], scatter, [*offsets])


def _offsets_from_main_mode(stays: Stays, values: np.ndarray) -> dict[int, np.ndarray]:
    """Return how much higher each mode reads than the main one, so that a day's mix of modes is no change.

    Only modes that take turns with the main one in most weeks are told apart. Any other may be what a fault has made
    of one of those, and gets the offset of the nearest.
    """
    (weeks, week_of), (modes, mode_of) = (
        np.unique(each, return_inverse=True) for each in (stays.start // _WEEK, stays.mode)
    )
    if len(modes) < 2 or len(weeks) < _FEWEST_WEEKS:
        return {}
    cells, shape = mode_of * len(weeks) + week_of, (len(modes), len(weeks))
    seconds = np.bincount(cells, stays.seconds, math.prod(shape)).reshape(shape)
    weekly = np.full((*shape, values.shape[1]), np.nan)
    for place, column in enumerate(values.T):
        sums = np.bincount(cells, stays.seconds * column, seconds.size).reshape(shape)
        np.divide(sums, seconds, out=weekly[:, :, place], where=seconds > 0)
    main, is_there = int(seconds.sum(axis=1).argmax()), seconds > 0
    takes_turns = (is_there & is_there[main]).sum(axis=1) >= _MOST_WEEKS * (is_there | is_there[main]).sum(axis=1)
    offsets, levels = np.nan_to_num(median(weekly - weekly[main], axis=1)), np.nan_to_num(median(weekly, axis=1))
    places = levels / (np.ptp(levels, axis=0) + 0.1 * np.abs(levels).max(axis=0) + 1e-30)
    nearest = np.flatnonzero(takes_turns)[nearest_of(places, places[takes_turns])]
    return {int(mode): offsets[own] for mode, own in zip(modes, nearest, strict=True) if own != main}


def median(table: np.ndarray, axis: int, fewest: int = 1) -> np.ndarray:
    """Return the median of the numbers along an axis, or NaN where there are too few. np.nanmedian is far slower."""
    ordered, counts = np.sort(table, axis), np.count_nonzero(~np.isnan(table), axis, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, place.clip(0), axis)
        for place in ((counts - 1) // 2, np.minimum(counts // 2, table.shape[axis] - 1))
    )
    return np.where(counts >= fewest, (low + high) / 2, np.nan).squeeze(axis)
