"""Finds what is wrong with a file's dates as a whole: a clock that was not set, and days that were taken for months."""

import re
from dataclasses import replace

import numpy as np

from modeswarm_edge.config import DateOrder
from modeswarm_edge.parsing.moments import DAY
from modeswarm_edge.parsing.schema import TimeField
from modeswarm_edge.parsing.table import Table, texts_of
from modeswarm_edge.parsing.times import read_times

_YEAR = 366 * DAY
_SHORT_MONTH = 27 * DAY
_FAR_YEARS = 5  # from the rest, at which a few rows at a file's start or end are taken to be wrong
_FEW = 0.2  # of the rows
EARLIEST_LOG = 6.3e8  # 1990; an earlier date is that of a clock which was never set
LONGEST_SETTING = 7200  # seconds by which a clock is set back; a longer step back is another download
_SWAPPED = (
    "a spreadsheet seems to have swapped the days and the months where it could, so they are swapped back; "
    "give --date-order year-first to take them as they stand"
)


def checked_dates(
    table: Table, time: TimeField, decimal: str | None, date_order: DateOrder | None, is_live: bool
) -> tuple[TimeField, np.ndarray, tuple[str, ...]]:
    """Return how the times are to be read, the sample's times with NaN for the wrong ones, and what was guessed."""
    times, guesses = read_times(table, time, decimal).seconds, []
    if is_live or not time.is_dated or np.isnan(times).all():
        return time, times, ()
    has_long_gap = (np.abs(np.diff(times[~np.isnan(times)])) > _SHORT_MONTH).any()
    may_swap = has_long_gap and time.format == "date" and date_order != "year-first"
    if may_swap and _may_be_swapped(table.column(time.fields[0])):
        swapped = read_times(table, replace(time, is_swapped=True), decimal).seconds
        if _is_smoother(swapped, times):
            time, times, guesses = replace(time, is_swapped=True), swapped, [_SWAPPED]
    earliest, latest = _believed(times[~np.isnan(times)])
    times = np.where((times >= earliest) & (times <= latest), times, np.nan)
    return replace(time, believed=(earliest, latest)), times, tuple(guesses)


def _may_be_swapped(cells: np.ndarray) -> bool:
    """Tell whether all ISO dates have a day up to 12. A spreadsheet swaps only those, and leaves the others as text."""
    days = re.findall(r"^\d{4}-\d\d-(\d\d)", "\n".join(texts_of(cells).tolist()), re.M)
    return bool(days) and max(days) <= "12"


def _is_smoother(swapped: np.ndarray, times: np.ndarray) -> bool:
    """Tell whether the swap closes gaps of about a month. Rows that are all a month apart have no such gaps."""
    steps, swapped_steps = (np.abs(np.diff(each[~np.isnan(each)])) for each in (times, swapped))
    if len(steps) != len(swapped_steps) or not len(steps):
        return False
    is_closed = (steps > _SHORT_MONTH) & (swapped_steps <= 2 * np.median(steps))
    return bool(is_closed.any() and np.median(steps) < 2 * DAY and 3 * swapped_steps.sum() < steps.sum())


def _believed(times: np.ndarray) -> tuple[float, float]:
    """Return the ends of the time in which dates are believed. `times` are in the order of the file."""
    ordered = np.sort(times)
    era = np.searchsorted(ordered[1:][np.diff(ordered) > _YEAR], times, "right")
    shares = np.bincount(era) / len(times)
    is_set = np.bincount(era, times >= EARLIEST_LOG) > 0
    main = int((shares + is_set).argmax())
    rows = np.flatnonzero(era == main)
    is_believed = era == main
    for other in np.flatnonzero(np.arange(len(shares)) != main).tolist():
        own = np.flatnonzero(era == other)
        is_amid = ((own > rows[0]) & (own < rows[-1])).all()
        distance = max(times[own].min() - times[rows].max(), times[rows].min() - times[own].max())
        is_stray = shares[other] < _FEW and (is_amid or distance > _FAR_YEARS * _YEAR)
        is_sparse_log = shares[main] < 0.5
        is_believed[own] = is_set[other] >= is_set[main] and (is_sparse_log or not is_stray)
    return float(times[is_believed].min() - _YEAR), float(times[is_believed].max() + _YEAR)
