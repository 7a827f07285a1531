"""Finds the readings in which a meter only repeats an old total, while its machine goes on using energy.

`clock` has the seconds at each reading of the `totals`.
"""

import numpy as np

_FEWEST_RISES = 20  # that show the meter's habits
_SLOWEST_UPDATE = 4.1 * 3600  # seconds
_LEAP = 5.0  # times the usual highest load, which only a meter that catches up can show
_LEAST_MEAN = 0.25  # of the mean load, that the machine must have had while its meter hung
_FEW = 0.01  # of the rises
_ALIKE = 1.3  # the ratio within which a load goes on


def update_interval(rises: np.ndarray, usual_seconds: float, tick: float) -> float:
    """Return the seconds between a meter's rises, if it is updated less often than it is read; else 0.

    Each of `rises` is a time and a step. Those of a single tick show only that the meter is coarse, and those that are
    all of one size may be a timer's.
    """
    times, steps = rises.T
    if len(steps) < _FEWEST_RISES or np.quantile(steps, 0.9) < 1.5 * tick:
        return 0.0
    is_unlike = np.abs(steps - np.median(steps)) > max((_ALIKE - 1) * np.median(steps), 1.5 * tick)
    shortest, *longer = np.quantile(np.diff(times), [0.05, 0.7, 0.9], method="lower").tolist()
    interval = max((each for each in longer if each - shortest <= 1.2 * usual_seconds), default=0.0)
    interval = interval or _uneven_interval(times, steps, usual_seconds)
    return interval if is_unlike.mean() >= _FEW and 1.5 * usual_seconds < interval <= _SLOWEST_UPDATE else 0.0


def _uneven_interval(times: np.ndarray, steps: np.ndarray, usual_seconds: float) -> float:
    """Return about the longest time between updates that come unevenly; else 0.

    Such a meter's step grows with the time since the last, which the step of a machine's short run does not.
    """
    seconds, steps = np.diff(times), steps[1:]
    shortest, longest = np.quantile(seconds, [0.05, 0.9], method="lower").tolist()
    if shortest <= 1.5 * usual_seconds:
        return 0.0
    of_loads, of_steps = (np.median(np.abs(np.diff(np.log(each)))) for each in (steps / seconds, steps))
    return longest if of_loads < of_steps / 3 else 0.0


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
    is_too_much = np.zeros(len(leaps), bool)
    if np.count_nonzero(others) >= _FEWEST_RISES:
        usual = max(highest_load, np.sort(others)[-3])
        # A machine that starts with a leap each time, as an oven does, uses nothing before it.
        is_habit = np.count_nonzero(loads[leaps] > _LEAP / 2 * usual) >= max(2, len(leaps) / 2)
        least = (
            np.quantile(others[others > 0], 0.1) / _ALIKE if is_habit else _LEAST_MEAN * others.clip(max=usual).mean()
        )
        is_too_much = (loads[leaps] > _LEAP * usual) & (spread >= least) & (spread <= usual)
    for first, leap in np.c_[firsts, leaps][goes_on | is_too_much].tolist():
        is_stale[first + 1 : leap + 1] = True
    return is_stale
