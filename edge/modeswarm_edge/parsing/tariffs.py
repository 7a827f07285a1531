"""Tells by their values that several columns are one meter's, whatever they are called."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_MOSTLY = 0.95
_FEWEST_ROWS = 24
_ALIKE = 1.3  # the ratio within which a load goes on from one row to the next
_OFTEN = 0.3  # of the changes of tariff; at the others the machine may just start or stop


def are_tariffs(columns: Sequence[np.ndarray], times: np.ndarray) -> bool:
    """Tell whether one load is booked to one of these amounts at a time, by the clock."""
    amounts = np.nan_to_num(np.column_stack(columns)).clip(0)
    rows = amounts.any(axis=1) & ~np.isnan(times)
    is_used = amounts[rows] > 0
    if rows.sum() < _FEWEST_ROWS or not is_used.any(axis=0).all() or np.mean(is_used.sum(axis=1) == 1) < _MOSTLY:
        return False
    return _go_by_the_clock(is_used, (times[rows] // 3600).astype(int)) and _load_goes_on(amounts)


def follow_each_other(columns: Sequence[np.ndarray]) -> bool:
    """Tell whether each column ends where the next begins, as when a meter is replaced."""
    rows = (np.flatnonzero(~np.isnan(column)) for column in columns)
    spans = sorted((own[0], own[-1]) for own in rows if len(own))
    return len(spans) > 1 and all(end <= start for (_, end), (start, _) in pairwise(spans))


def _go_by_the_clock(is_used: np.ndarray, hours: np.ndarray) -> bool:
    weekdays = (hours // 24 + 3) % 7
    turns = np.zeros((3, 24, is_used.shape[1]))  # on working days, Saturdays and Sundays
    np.add.at(turns, ((weekdays - 4).clip(0), hours % 24), is_used)
    return bool(turns.max(axis=2).sum() >= _MOSTLY * turns.sum())


def _load_goes_on(amounts: np.ndarray) -> bool:
    """Tell whether the load stays as it is when the tariff changes. Import fades to nothing before export begins."""
    loads, tariffs = amounts.sum(axis=1), amounts.argmax(axis=1)
    changes = np.flatnonzero((loads[1:-2] > 0) & (loads[2:-1] > 0) & (tariffs[1:-2] != tariffs[2:-1]))
    around = loads[changes[:, None] + np.arange(4)]
    return len(changes) > 0 and bool(np.mean(around.max(axis=1) < _ALIKE * around.min(axis=1)) >= _OFTEN)
