"""Finds what a source sends as a reading or a time, but is none: a wild date, a repeat, a code, a frozen sensor."""

from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modeswarm_edge.parsing.moments import DAY
from modeswarm_edge.parsing.numbers import CODES
from modeswarm_edge.parsing.time_faults import EARLIEST_LOG
from modeswarm_edge.protocol.stays import SILENCE

_AROUND = 3  # rows on each side, which can outvote as many wrong dates in a row
_MOSTLY_ALIKE = 0.8  # of an overlap's rows
_ROWS_TO_BE_LATE_BY = 500
_WILD_FACTOR = 1000.0  # times the largest usual reading
_LEAST_WILD = 1e6
_OVERFLOWS = [32_767, 32_768, 65_535, 3276.7, 3276.8, 6553.5]  # of 16 bits, which are wild at ten times the usual
_LONGEST_SPIKE = 3  # readings; more are a new level
_FROZEN_ROWS = 30
_LIVELY_ROWS = 60  # before those, which must have scattered around the frozen value


class Calendar:
    """A date is wrong if it lies outside the believed time, or far from those on both sides of it."""

    def __init__(self, believed: tuple[float, float], is_shuffled: bool) -> None:
        self._earliest, self._latest = believed
        self._is_shuffled = is_shuffled
        self._before = np.empty(0)
        self.wrong_dates = 0

    def without_wrong(self, times: np.ndarray) -> np.ndarray:
        """Put NaN for the wrong times, or even steps where the rows around leave just that room."""
        is_wrong = (times < self._earliest) | (times > self._latest)
        if len(self._before) and self._before[-1] >= EARLIEST_LOG:
            is_wrong |= times < EARLIEST_LOG
        known = np.flatnonzero(~np.isnan(times) & ~is_wrong)
        if not self._is_shuffled:
            is_wrong[known] = self._is_stray(times[known])
        if not is_wrong.any():
            return times
        self.wrong_dates += int(is_wrong.sum())
        times, wrong, known = times.copy(), np.flatnonzero(is_wrong), known[~is_wrong[known]]
        times[wrong] = np.nan
        if len(known) > 1:
            paces = np.diff(times[known]) / np.diff(known)
            pace = np.r_[np.nan, paces, np.nan][np.searchsorted(known, wrong)]
            fitting = wrong[(pace >= 0) & (pace <= 2 * np.median(paces))]
            times[fitting] = np.interp(fitting, known, times[known])
        return times

    def _is_stray(self, times: np.ndarray) -> np.ndarray:
        earlier, every = len(self._before), np.r_[self._before, times]
        self._before = every[-2 * _AROUND :]
        steps = np.abs(np.diff(every))
        if len(every) <= _AROUND or steps.max() <= DAY:
            return np.zeros(len(times), bool)
        middles = np.median(sliding_window_view(np.pad(every, _AROUND, "reflect"), 2 * _AROUND + 1), axis=1)
        limits = np.full(len(every), max(DAY, 20 * np.median(steps)))
        limits[:_AROUND] = limits[-_AROUND:] = max(366 * DAY, limits[0])  # too few rows follow to tell it from a gap
        return (np.abs(every - middles) > limits)[earlier:]


class Repeats:
    """Finds the rows of overlapping downloads. A clock that is set back repeats times too, but with new readings."""

    def __init__(self, width: int, kept_rows: int) -> None:
        self._kept = kept_rows
        self._earlier = [np.empty((0, 1 + width))]  # the latest times, each with its row
        self._end = -np.inf

    def among(self, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
        reached = _latest_so_far(self._end, times)
        self._end, is_behind = reached[-1], times < reached[:-1]
        is_behind[1:] |= is_behind[:-1] & (times == reached[:-1])[1:]  # the last row of an overlap has caught up
        is_repeat = np.zeros(len(times), bool)
        if is_behind.any():
            every = np.vstack([*self._earlier, np.c_[times, rows][~is_behind]])
            every, behind = every[np.argsort(every[:, 0], kind="stable")], np.flatnonzero(is_behind)
            twins = every[np.searchsorted(every[:, 0], times[behind]).clip(max=len(every) - 1)]
            has_twin = twins[:, 0] == times[behind]
            is_same = has_twin & are_alike(twins[:, 1:], rows[behind]).all(axis=1)
            overlap = np.cumsum(np.diff(behind, prepend=-2) > 1)
            is_download = np.bincount(overlap, is_same) >= _MOSTLY_ALIKE * np.bincount(overlap, has_twin)
            is_repeat[behind] = has_twin & is_download[overlap]
        latest = np.empty((len(times), 1 + rows.shape[1]), order="F")  # as the rows are, which is quick to copy
        latest[:, 0], latest[:, 1:] = times, rows
        self._earlier = [latest] if len(times) >= self._kept else [*self._earlier, latest]
        if len(self._earlier) > 100 or (len(self._earlier) > 1 and len(times) > self._kept // 100):
            self._earlier = [np.vstack(self._earlier)[-self._kept :]]
        return is_repeat


class LateRows:
    """Finds the rows that come after later ones. Each lies in a hole, unlike the rows of a clock that is set back."""

    def __init__(self) -> None:
        self._on_time = np.empty(0)  # the latest times that were behind no other

    def among(self, times: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """Return the order that puts them in their places, if there are any; and which come too late for that.

        A row comes too late if its time has been counted with the rows of an earlier call.
        """
        end = self._on_time[-1] if len(self._on_time) else -np.inf
        reached = _latest_so_far(end, times)[1:]
        behind, on_time = np.flatnonzero(times < reached), np.r_[self._on_time, reached]
        self._on_time, is_late = on_time[-_ROWS_TO_BE_LATE_BY:].copy(), np.zeros(len(times), bool)
        if not len(behind) or len(on_time := np.unique(on_time[on_time > -np.inf])) < 3:
            return None, is_late
        usual, places = np.median(np.diff(on_time)), np.searchsorted(on_time, times[behind]).clip(1)
        before, after = times[behind] - on_time[places - 1], on_time[places] - times[behind]
        is_in_hole, run = np.minimum(before, after) > 0.6 * usual, np.cumsum(np.diff(behind, prepend=-2) > 1)
        is_late[behind] = is_in_hole & (2 * np.bincount(run, is_in_hole) > np.bincount(run))[run]
        order = np.argsort(np.where(is_late, times, reached), kind="stable") if is_late.any() else None
        is_late[behind] &= (times[behind] < end) & (before + after <= SILENCE * usual)
        return order, is_late


class Copies:
    """Finds the rows that only repeat the one before them, with its time and all its values."""

    def __init__(self) -> None:
        self._time, self._row = np.nan, np.empty(0)

    def among(self, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
        is_copy = np.diff(times, prepend=self._time) == 0
        if len(tied := np.flatnonzero(is_copy)):
            before = np.where((tied == 0)[:, None], self._row if is_copy[0] else np.nan, rows[tied - 1])
            is_copy[tied] = np.isclose(rows[tied], before, rtol=0, atol=0, equal_nan=True).all(axis=1)
        if len(times):
            self._time, self._row = times[-1], rows[-1].copy()
        return is_copy


def _latest_so_far(end: float, times: np.ndarray) -> np.ndarray:
    """Return the end, and then the latest time up to each row. Nearly always the times rise, which is quick to see."""
    every = np.concatenate([[end], times])
    return every if (every[1:] >= every[:-1]).all() else np.fmax.accumulate(every)


def are_alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether each two values are the same, but for the rounding of one of them."""
    is_same = (one == other) | (np.isnan(one) & np.isnan(other))
    for decimals in range(5):
        is_rounded = (one.round(decimals) == one) | (other.round(decimals) == other)
        is_same |= is_rounded & (np.abs(one - other) <= 0.5001 * 10.0**-decimals)
    return is_same


class CodeFilter:
    """A value that loggers use for "no value" is taken for that if it lies well clear of the channel's others."""

    def __init__(self, width: int) -> None:
        self._lowest = np.full(width, np.inf)  # of the other values
        self._highest = np.full(width, -np.inf)
        self.codes: Counter[tuple[int, float]] = Counter()  # by the place and the code

    def filter(self, values: np.ndarray) -> None:
        """Turn the codes into NaN."""
        lowest, highest = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        for c in np.flatnonzero(np.equal.outer([lowest, highest], CODES).any(axis=(0, 2))).tolist():
            rows = np.flatnonzero(np.isin(values[:, c], CODES))
            others, codes = np.delete(values[:, c], rows), values[rows, c]
            low = lowest[c] = np.fmin.reduce(others, initial=self._lowest[c])
            high = highest[c] = np.fmax.reduce(others, initial=self._highest[c])
            is_code = codes <= -999
            if high > low:  # a switch may well go between 0 and 9999
                is_code = (codes < low - (high - low) / 2) | (codes > high + (high - low) / 2)
            self.codes.update((c, code) for code in codes[is_code].tolist())
            values[rows[is_code], c] = np.nan
        self._lowest, self._highest = np.minimum(self._lowest, lowest), np.maximum(self._highest, highest)


class SpikeFilter:
    def __init__(self, width: int) -> None:
        self._largest = np.zeros(width)  # in size, of the readings that were believed
        self._wild_in_a_row = np.zeros(width, int)
        self.spikes = np.zeros(width, int)

    def filter(self, values: np.ndarray) -> None:
        """Turn the spikes into NaN."""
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
        latest, kept = self._latest, _FROZEN_ROWS + _LIVELY_ROWS
        self._latest = np.concatenate([latest, rows[-kept:]])[-kept:]
        is_repeat = np.r_[False, np.diff(np.r_[latest[:, 0], rows[:, 0]]) == 0]
        if not len(rows) or is_repeat.sum() < _FROZEN_ROWS:
            self._is_frozen &= not len(rows)
            return np.zeros(len(rows), bool)
        earlier, every = len(latest), np.concatenate([latest, rows])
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
    """Return, for each flag, how many in a row have been set up to it."""
    places = np.arange(1, len(flags) + 1)
    last_unset = np.maximum.accumulate(places * ~flags)
    return places - last_unset + before * (last_unset == 0)
