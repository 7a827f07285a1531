"""Averages a device's readings by hour and by day, at rest and while running."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.sides import RESTING, RUNNING

HOUR = 3600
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
    daily: np.ndarray  # the medians of the hours' means
    scatter: np.ndarray  # of each column within a usual day

    def commonest_mode(self, since: float = 0.0) -> int:
        later = self.hours >= since // HOUR
        return int(np.bincount(self.modes[later], self.seconds[later], minlength=1).argmax())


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
    with np.errstate(invalid="ignore"):
        hourly = np.add.reduceat(np.nan_to_num(values) * weights, firsts) / np.add.reduceat(weights, firsts)
    hours, seconds = (stays.start[firsts] // HOUR).astype(int), np.add.reduceat(stays.seconds, firsts)
    longest = np.lexsort((-stays.seconds, stays.start // HOUR))[firsts]
    days, day_of = np.unique(hours // 24, return_inverse=True)
    table = np.full((len(days), 24, values.shape[1]), np.nan)
    table[day_of, hours % 24] = hourly
    daily, totals = median(table, axis=1), np.bincount(day_of, seconds)
    scatter = 1.48 * median(median(np.abs(table - daily[:, None]), axis=1), axis=0)
    is_enough = totals >= _LEAST_SHARE * np.median(totals)
    return Levels(hours, seconds, hourly, stays.mode[longest], days[is_enough], daily[is_enough], scatter)


def median(table: np.ndarray, axis: int, fewest: int = 1) -> np.ndarray:
    """Return the median of the numbers along an axis, or NaN where there are too few. np.nanmedian is far slower."""
    ordered, counts = np.sort(table, axis), np.count_nonzero(~np.isnan(table), axis, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, place.clip(0), axis)
        for place in ((counts - 1) // 2, np.minimum(counts // 2, table.shape[axis] - 1))
    )
    return np.where(counts >= fewest, (low + high) / 2, np.nan).squeeze(axis)
