"""Finds what a source sends as a reading or a time, but is none: a wild date, an overflow, and a frozen sensor."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modeswarm_edge.parsing.times import DAY

_AROUND = 3  # rows on each side, which can outvote as many wrong dates in a row
_WILD_FACTOR = 1000.0  # times the largest usual reading
_LEAST_WILD = 1e6
_OVERFLOWS = [32_767, 32_768, 65_535, 3276.7, 3276.8, 6553.5]  # of 16 bits, which are wild at ten times the usual
_LONGEST_SPIKE = 3  # readings; more are a new level
_FROZEN_ROWS = 30
_LIVELY_ROWS = 60  # before those, which must have scattered around the frozen value


class Calendar:
    """A date is wrong if it lies far from those on both sides of it."""

    def __init__(self) -> None:
        self._before = np.empty(0)
        self.wrong_dates = 0

    def without_wrong(self, times: np.ndarray) -> np.ndarray:
        """NaN in their place."""
        known = np.flatnonzero(~np.isnan(times))
        earlier, every = len(self._before), np.r_[self._before, times[known]]
        self._before = every[-2 * _AROUND :]
        steps = np.abs(np.diff(every))
        if len(every) <= _AROUND or steps.max() <= DAY:
            return times
        middles = np.median(sliding_window_view(np.pad(every, _AROUND, "reflect"), 2 * _AROUND + 1), axis=1)
        limits = np.full(len(every), max(DAY, 20 * np.median(steps)))
        limits[:_AROUND] = limits[-_AROUND:] = max(366 * DAY, limits[0])  # too few rows follow to tell it from a gap
        wrong = known[(np.abs(every - middles) > limits)[earlier:]]
        self.wrong_dates += len(wrong)
        times = times.copy()
        times[wrong] = np.nan
        return times


class SpikeFilter:
    def __init__(self, width: int) -> None:
        self._largest = np.zeros(width)  # in size, of the readings that were believed
        self._wild_in_a_row = np.zeros(width, int)
        self.spikes = np.zeros(width, int)

    def filter(self, values: np.ndarray) -> None:
        """Turns the spikes into NaN."""
        largest = np.fmax(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        for c in np.flatnonzero((largest >= min(_OVERFLOWS)) & (largest > 10 * self._largest)).tolist():
            rows = np.flatnonzero(~np.isnan(values[:, c]))
            sizes = np.abs(values[rows, c])
            others = sizes[~np.isin(sizes, _OVERFLOWS)]
            usual = max(self._largest[c], np.quantile(others, 0.98, method="lower") if len(others) else 0)
            is_wild = (sizes >= _LEAST_WILD) & (sizes > _WILD_FACTOR * usual)
            is_wild = (is_wild | (np.isin(sizes, _OVERFLOWS) & (sizes > 10 * usual))) & (usual > 0)
            in_a_row = run_lengths(is_wild, self._wild_in_a_row[c])
            self._wild_in_a_row[c] = in_a_row[-1]
            is_wild &= in_a_row <= _LONGEST_SPIKE
            values[rows[is_wild], c] = np.nan
            self.spikes[c] += is_wild.sum()
            largest[c] = sizes[~is_wild].max(initial=0)
        self._wild_in_a_row *= largest == 0
        self._largest = np.maximum(self._largest, largest)


class FreezeWatch:
    """A machine comes to rest by a step or a fall. A sensor that freezes keeps a value from the midst of its noise."""

    def __init__(self, width: int) -> None:
        self._latest = np.empty((0, width))
        self._is_frozen = False

    def frozen(self, rows: np.ndarray) -> np.ndarray:
        earlier, every = len(self._latest), np.concatenate([self._latest, rows])
        self._latest = every[-_FROZEN_ROWS - _LIVELY_ROWS :].copy()
        is_repeat = np.r_[False, every[1:, 0] == every[:-1, 0]]
        if not len(rows) or is_repeat.sum() < _FROZEN_ROWS:
            self._is_frozen &= not len(rows)
            return np.zeros(len(rows), bool)
        is_repeat[1:] &= (every[1:] == every[:-1]).all(axis=1)
        repeats = run_lengths(is_repeat)
        began_frozen = np.zeros(len(every), bool)  # by the first row of each run
        began_frozen[earlier - 1 - repeats[earlier - 1]] = self._is_frozen
        for first in (np.flatnonzero(repeats == _FROZEN_ROWS) - _FROZEN_ROWS).tolist():
            if first >= _LIVELY_ROWS and is_repeat[first - _LIVELY_ROWS : first].mean() < 0.25:
                sides = np.sign(every[first - _LIVELY_ROWS : first] - every[first])
                began_frozen[first] = (sides[1:] * sides[:-1] < 0).sum(axis=0).max() >= 4
        is_frozen = began_frozen[np.arange(len(every)) - repeats] & (repeats >= _FROZEN_ROWS)
        self._is_frozen = bool(is_frozen[-1])
        return is_frozen[earlier:]


def run_lengths(flags: np.ndarray, before: int = 0) -> np.ndarray:
    """For each flag, how many in a row have been set up to it."""
    places = np.arange(1, len(flags) + 1)
    last_unset = np.maximum.accumulate(places * ~flags)
    return places - last_unset + before * (last_unset == 0)
