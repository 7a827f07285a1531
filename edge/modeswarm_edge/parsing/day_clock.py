"""Reads a time of day that stands as a plain number beside a date: 0015, 0.15, 0.25, or the number of a period."""

import re
from typing import NamedTuple

import numpy as np

from modeswarm_edge.parsing.moments import DAY
from modeswarm_edge.parsing.numbers import numbers_of
from modeswarm_edge.parsing.table import texts_of

_MOSTLY = 0.9
_PERIODS_A_DAY = 24, 48, 96, 144, 288, 1440
_SCALES = 10_000, 100, 1  # that turn HH.MM, HHMM and HHMMSS into HHMMSS
_PADDED = re.compile(r"0\d[.,]?[0-5]\d")  # no measurement is written with such a zero
_FEWEST_ROWS = 4


class DayClock(NamedTuple):
    """Says how a number becomes the seconds since midnight."""

    scale: float  # seconds for each unit; or, with `has_digits`, the factor that makes HHMMSS of it
    first: float = 0.0  # the number at midnight
    has_digits: bool = False  # of the hour, the minute and the second

    def seconds(self, cells: np.ndarray) -> np.ndarray:
        numbers = np.round((_numbers(cells) - self.first) * self.scale)
        if not self.has_digits:
            return numbers
        hours, minutes, seconds = numbers // 10_000, numbers // 100 % 100, numbers % 100
        is_time = (numbers >= 0) & (numbers <= 240_000) & (minutes < 60) & (seconds < 60)
        return np.where(is_time, 3600 * hours + 60 * minutes + seconds, np.nan)


def find_day_clock(dates: np.ndarray, cells: np.ndarray, is_named: bool) -> DayClock | None:
    """Return how these cells give the time of day, if they move one way within each date and begin anew at the next.

    A day's running total does so too, so they must also take even steps, or look like a time, or be named as one.
    """
    numbers, dates = _numbers(cells), texts_of(dates)
    steps, is_same_day = np.diff(numbers), (dates[1:] == dates[:-1]) | (dates[1:] == "")
    within, between = steps[is_same_day & (steps != 0)], steps[~is_same_day]
    if len(within) < _FEWEST_ROWS or np.isnan(numbers).mean() > 1 - _MOSTLY:
        return None
    step = float(np.nanmedian(within))
    is_told = is_named or any(map(_PADDED.match, texts_of(cells).tolist()))
    begins_anew = np.mean(between * step < 0) >= 0.5 if len(between) else is_told
    if np.mean(within * step > 0) < _MOSTLY or not begins_anew:
        return None
    scales = _SCALES[:1] if (numbers % 1 > 0).any() else _SCALES
    clocks = [*_counting_periods(numbers, abs(step)), *(DayClock(scale, has_digits=True) for scale in scales)]
    clocks += [DayClock(unit) for unit in (3600.0, 60.0) if np.nanmax(numbers) * unit <= DAY]
    usable = [clock for clock in clocks if np.mean(np.isnan(clock.seconds(cells))) <= 1 - _MOSTLY]
    for clock in usable:
        seconds = clock.seconds(cells)
        intervals = np.diff(seconds)[is_same_day & (steps != 0)]
        is_even = np.mean(np.abs(intervals - np.nanmedian(intervals)) <= 1) >= _MOSTLY
        if is_even and (is_told or np.nanmax(seconds) - np.nanmin(seconds) > DAY / 3):
            return clock
    return next((clock for clock in usable if clock.has_digits), None) if is_told else None


def _counting_periods(numbers: np.ndarray, step: float) -> list[DayClock]:
    """Return the clock by which these steps fill a day, if one does. A day of 25 hours has a few more of them."""
    first = 1.0 if np.nanmin(numbers) == 1 == step else 0.0
    count = (np.nanmax(numbers) - first) / step + 1
    fitting = (periods for periods in _PERIODS_A_DAY if periods - 0.5 < count < periods * 25 / 24 + 1.5)
    return [DayClock(DAY / periods / step, first) for periods in fitting]


def _numbers(cells: np.ndarray) -> np.ndarray:
    """Return the cells' numbers, whichever decimal mark the rest of the file has."""
    if cells.dtype == object:
        cells = np.array([text.replace(",", ".") for text in texts_of(cells).tolist()], object)
    return numbers_of(cells, ".")
