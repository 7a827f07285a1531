"""Tells a meter's tariffs by their values, whatever they are called."""

from collections.abc import Sequence

import numpy as np

_MOSTLY = 0.95
_FEWEST_ROWS = 24


def are_tariffs(amounts: Sequence[np.ndarray], times: np.ndarray) -> bool:
    """Tell whether only one of the amounts is used at a time, and the hour of the day decides which.

    Import and export also take turns, but not by the clock. A weekend may have its own hours.
    """
    is_used = np.column_stack(amounts) > 0
    rows = is_used.any(axis=1) & ~np.isnan(times)
    is_used, hours = is_used[rows], (times[rows] // 3600).astype(int)
    if len(hours) < _FEWEST_ROWS or not is_used.any(axis=0).all() or np.mean(is_used.sum(axis=1) == 1) < _MOSTLY:
        return False
    weekdays = (hours // 24 + 3) % 7
    turns = np.zeros((3, 24, len(amounts)))  # on working days, Saturdays and Sundays
    np.add.at(turns, ((weekdays - 4).clip(0), hours % 24), is_used)
    return bool(turns.max(axis=2).sum() >= _MOSTLY * turns.sum())
