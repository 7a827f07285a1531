"""Finds how a sample's rows follow each other in time: their order, their pace, and those that share a time."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modeswarm_edge.parsing.moments import DAY
from modeswarm_edge.parsing.schema import LongTable, TimeField
from modeswarm_edge.parsing.table import Table, rows_by_text
from modeswarm_edge.parsing.time_faults import EARLIEST_LOG, LONGEST_SETTING

_SHUFFLED = 0.1  # of the steps go against the others; a few are only a clock that was set
_FEW_DOWNLOADS = 3
_FEW_TIES = 0.02  # of the steps, that may be none without a coarse clock, as in the hour that comes twice
_CLOCK_UNITS = 1, 60, 3600, DAY
_STEADY = 0.5  # of the rows repeat the readings before them
_MOST_COPIES = 0.7  # of the steps; no row is written four times


class Order(NamedTuple):
    newest_first: bool = False
    needs_sorting: bool = False
    is_shuffled: bool = False


def steps_in_time(table: Table, times: np.ndarray | None, keys: list[str]) -> np.ndarray:
    """Return the seconds from each row to the next one of the same device and tag."""
    if times is None:
        return np.empty(0)
    groups = [np.arange(len(table))]
    for key in keys:
        groups = [rows[part] for rows in groups for part in rows_by_text(table.column(key)[rows]).values()]
    return np.concatenate([np.diff(times[rows]) for rows in groups])


def is_coarse(table: Table, times: np.ndarray, steps: np.ndarray, fields: list[str]) -> bool:
    """Tell whether the stamps may be coarser than the rows, so that like rows of one time are no copies.

    They are if many rows of one time differ. They may be if they step by a clock's unit, and the readings are steady.
    """
    ties, is_tied = int((steps == 0).sum()), np.diff(times) == 0
    if ties > _MOST_COPIES * len(steps):
        return True
    steps_by_unit = usual_interval(steps) in _CLOCK_UNITS
    if not (steps_by_unit or ties > _FEW_TIES * len(steps)):
        return False
    is_alike = np.ones(len(is_tied), bool)
    for cells in map(table.column, fields):
        is_alike &= cells[1:] == cells[:-1]
    many_differ = ties - (is_alike & is_tied).sum() > _FEW_TIES * len(steps)
    return bool(many_differ or (steps_by_unit and (is_alike & ~is_tied).sum() > _STEADY * (~is_tied).sum()))


def rows_a_day(times: np.ndarray, steps: np.ndarray) -> int:
    """Return how many rows usually share a date, if all the times are bare dates and most are shared. Else return 0."""
    are_bare_dates = np.nanmin(times, initial=np.inf) > EARLIEST_LOG and not (times % DAY > 0).any()
    if not are_bare_dates or len(steps) < 2 or 2 * (steps == 0).sum() < len(steps) - 1:
        return 0
    firsts = np.flatnonzero(np.r_[True, steps != 0, True])
    return round(float(np.median(np.diff(firsts))))


def usual_interval(steps: np.ndarray) -> float | None:
    sizes = np.abs(steps[np.abs(steps) > 0])
    return float(f"{np.quantile(sizes, 0.5, method='lower'):.5g}") if len(sizes) else None


def find_order(steps: np.ndarray, times: np.ndarray | None, time: TimeField | None, long: LongTable | None) -> Order:
    if times is None or not time:
        return Order()
    forwards, backwards = int((steps > 0).sum()), int((steps < 0).sum())
    newest_first = backwards > forwards
    shuffled = min(forwards, backwards) > max(2, _SHUFFLED * (forwards + backwards))
    direction = -1 if newest_first else 1
    one_tag_after_another = long is not None and bool((np.diff(times) * direction < 0).any())
    has_downloads = time.is_dated and bool((steps * direction < -LONGEST_SETTING).any())
    has_many_series = has_downloads and _lasting_steps_back(times * direction) > _FEW_DOWNLOADS
    needs_sorting = shuffled or one_tag_after_another or has_downloads
    return Order(newest_first and not shuffled, needs_sorting, shuffled or has_many_series)


def _lasting_steps_back(times: np.ndarray) -> int:
    """Count the places at which another series begins. After a few wrong dates, the time goes on where it was."""
    middles = np.median(sliding_window_view(np.pad(times[~np.isnan(times)], 3, "edge"), 7), axis=1)
    is_back = np.diff(middles) < -LONGEST_SETTING
    return int((is_back[1:] & ~is_back[:-1]).sum())
