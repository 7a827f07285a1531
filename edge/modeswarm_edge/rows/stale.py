"""Finds the readings in which a meter only repeats an old total, while its machine goes on using energy.

`clock` has the seconds at each reading of the `totals`.
"""

import numpy as np

_FEWEST_RISES = 20  # that show the meter's habits
_SLOWEST_UPDATE = 3700.0  # seconds
_LEAP = 5.0  # times the usual highest load, which only a meter that catches up can show
_LEAST_MEAN = 0.25  # of the mean load, that the machine must have had while its meter hung
_ALIKE = 1.3  # the ratio within which a load goes on


def update_interval(rises: np.ndarray, usual_seconds: float, tick: float) -> float:
    """Return the seconds between a meter's rises, if those come by the clock and slower than its readings; else 0.

    Each of `rises` is a time and a step. Those of a single tick show only that the meter is coarse.
    """
    if len(rises) < _FEWEST_RISES or np.quantile(rises[:, 1], 0.9) < 1.5 * tick:
        return 0.0
    shortest, interval = np.quantile(np.diff(rises[:, 0]), [0.05, 0.7], method="lower").tolist()
    is_by_clock = interval - shortest <= 1.2 * usual_seconds
    return interval if is_by_clock and shortest > 1.5 * usual_seconds and interval <= _SLOWEST_UPDATE else 0.0


def await_an_update(clock: np.ndarray, totals: np.ndarray, interval: float) -> np.ndarray:
    """Return which readings lie within the time that the meter's next change tells of, or may yet tell of."""
    changes = np.flatnonzero(np.diff(totals)) + 1
    earlier = np.searchsorted(changes, np.arange(len(totals)), "right")
    since, until = clock[np.r_[0, changes][earlier]], clock[np.r_[changes, -1][earlier]]
    return (clock > since) & ((until - clock < 0.999 * interval) | (until - since < 1.5 * interval))


def hang(clock: np.ndarray, totals: np.ndarray, tick: float, highest_load: float) -> np.ndarray:
    """Return which readings stand still before the meter catches up with a load that went on.

    `highest_load` is that of the earlier readings, for each second.
    """
    steps, is_stale = np.diff(totals), np.zeros(len(totals), bool)
    changes, loads = np.flatnonzero(steps), steps / np.diff(clock)
    firsts, leaps = np.r_[0, changes + 1][:-1], changes
    is_after_standstill = (firsts < leaps) & (steps[leaps] > _LEAP * tick)
    firsts, leaps = firsts[is_after_standstill], leaps[is_after_standstill]
    if not len(leaps):
        return is_stale
    spread = steps[leaps] / (clock[leaps + 1] - clock[firsts])
    around = np.c_[np.r_[0, loads][firsts], spread, np.r_[loads, 0][leaps + 1]]
    goes_on = around.max(axis=1) < _ALIKE * around.min(axis=1)
    others = np.delete(loads, leaps).clip(0)
    usual = max(highest_load, np.sort(others)[-3]) if np.count_nonzero(others) >= _FEWEST_RISES else np.inf
    is_plausible = (spread <= usual) & (spread >= _LEAST_MEAN * np.minimum(others, usual).mean())
    is_too_much = (loads[leaps] > _LEAP * usual) & is_plausible & (not _is_habit(loads[leaps], usual))
    for first, leap in np.c_[firsts, leaps][goes_on | is_too_much].tolist():
        is_stale[first + 1 : leap + 1] = True
    return is_stale


def _is_habit(first_loads: np.ndarray, usual: float) -> bool:
    """Tell whether the machine always starts with the same high load, as an oven does."""
    high = first_loads[first_loads > _LEAP / 2 * usual]
    return len(high) >= 3 and bool(np.quantile(high, 0.75) < _ALIKE * np.quantile(high, 0.25))
