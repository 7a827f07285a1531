"""Smooths the ticks of a coarse meter into loads, so that they make no starts and no modes.

A tick is the smallest step that the meter shows. The books never differ from its readings by more than about one.
"""

import numpy as np

_LONGEST_STRETCH = 4096  # readings at one load
_FINEST_TICK = 1e-6
_FEW_TICKS = 3.5  # which are too few to tell a load of their own
_QUIET = 0.3  # of the working load
_FEWEST_READINGS = 3  # of a quiet stretch


class Smoother:
    """Follows one total. `clock` has the seconds at each of its readings, and `used` what was used until then."""

    def __init__(self) -> None:
        self._tick = 0  # in finest ticks
        self._used = 0.0
        self._weighted_loads = 0.0  # each stretch's load, times what it used
        self._used_at_rest = 0.0  # in the quiet stretches
        self._seconds_at_rest = 0.0
        self._owed = 0.0  # has been read, and is not booked yet

    @property
    def tick(self) -> float:
        return self._tick * _FINEST_TICK

    def note_steps(self, steps: np.ndarray) -> None:
        ticks = np.rint(steps / _FINEST_TICK).clip(max=1e15).astype(np.int64)
        self._tick = int(np.gcd.reduce(ticks, initial=self._tick))

    def corners(self, clock: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Return the readings between which the total rises at one pace, to within a tick.

        It is the method of Ramer, Douglas and Peucker.
        """
        is_corner = np.zeros(len(clock), bool)
        is_corner[::_LONGEST_STRETCH] = is_corner[-1] = True
        tolerance = self.tick * (1 - 1e-6)
        share = (clock[1:-1] - clock[:-2]) / (clock[2:] - clock[:-2])
        is_corner[1:-1] |= np.abs(used[1:-1] - used[:-2] - share * (used[2:] - used[:-2])) >= 2 * tolerance
        rows = np.arange(len(clock))
        while True:
            firsts = np.flatnonzero(is_corner[rows])
            offsets = np.abs(used[rows] - np.interp(clock[rows], clock[rows[firsts]], used[rows[firsts]]))
            largest = np.maximum.reduceat(offsets, firsts).repeat(np.diff(firsts, append=len(rows)))
            is_bent = (largest >= tolerance) & (largest > 0)
            if not is_bent.any():
                return np.flatnonzero(is_corner)
            is_corner[rows[is_bent & (offsets == largest)]] = True
            rows = rows[is_bent | np.r_[False, is_bent[:-1]]]

    def book(self, clock: np.ndarray, used: np.ndarray, corners: np.ndarray, is_last: bool) -> np.ndarray:
        """Return what was used between each two corners.

        Whether a tick falls into a rest is chance. So the quiet stretches all get their common load, and the runs
        beside them make up the difference.
        """
        firsts, lasts = corners[:-1], corners[1:]
        amounts, seconds = used[lasts] - used[firsts], clock[lasts] - clock[firsts]
        self._used += amounts.sum()
        self._weighted_loads += amounts @ (amounts / seconds)
        is_slow = amounts * self._used < _QUIET * self._weighted_loads * seconds
        is_quiet = is_slow & (amounts < _FEW_TICKS * self.tick) & (lasts - firsts >= _FEWEST_READINGS)
        # A tick at the very edge of a rest belongs to the run beside it.
        self._used_at_rest += (used[lasts - 1] - used[firsts + 1])[is_quiet].sum()
        self._seconds_at_rest += (clock[lasts - 1] - clock[firsts + 1])[is_quiet].sum()
        surplus = amounts - seconds * self._used_at_rest / (self._seconds_at_rest or 1)
        runs = np.flatnonzero(~is_quiet & (amounts > 1.5 * self.tick))
        self._settle(amounts, runs, 0)
        for row in np.flatnonzero(is_quiet & (surplus != 0)).tolist():
            next_run, last_step = int(np.searchsorted(runs, row)), used[lasts[row]] - used[lasts[row] - 1]
            for amount, run in ((surplus[row] - last_step, next_run - 1), (last_step, next_run)):
                owed = float(np.clip(self._owed + amount, -self.tick, self.tick))
                amounts[row] -= owed - self._owed
                self._owed = owed
                self._settle(amounts, runs, run)
        if is_last and len(amounts):
            amounts[-1] = max(0.0, amounts[-1] + self._owed)
        return amounts.clip(0)  # a sum that should be 0 may have been rounded below it

    def _settle(self, amounts: np.ndarray, runs: np.ndarray, number: int) -> None:
        """Book what is owed to the run of this number or the nearest to it, if there is any."""
        if len(runs) and amounts[row := runs.take(number, mode="clip")] + self._owed > 0:
            amounts[row] += self._owed
            self._owed = 0.0
