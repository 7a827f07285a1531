"""Turns a meter's running total into its load: what was used until the next reading, by the hour."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.parsing.readings import Readings

_MOST_WAITING = 10_000  # rows
_LONGEST_SLIP = 3  # wrong readings in a row
_LONGEST_WAIT = 900.0  # seconds, for the next tick of a coarse meter,
_FEWEST_WAITING = 8  # or so many readings
_LONGEST_STRETCH = 4096  # readings at one load
_FINEST_STEP = 1e-6
_JUMP = 100.0  # times the usual highest load
_FEWEST_STEPS = 10  # that show the usual load


class Meter:
    """Follows one total. It holds back the latest readings, since only later ones tell whether they are right."""

    def __init__(self) -> None:
        self.used = 0.0  # so far, in the total's unit
        self.wrong_readings = 0
        self.resets = 0
        self.jumps = 0
        self._held = np.empty((0, 3))  # the number, the time and the total of each
        self._resolution = 0  # in finest steps
        self._highest_load = 0.0
        self._before_zero = np.inf  # the total before it fell to 0, where it may only have failed to be read

    @property
    def settled_until(self) -> float:
        """The number of the first row whose load is not known yet."""
        return self._held[0, 0] if len(self._held) else np.inf

    def push(self, new: np.ndarray, flush: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of the rows at which the load changes, and the load between each two of them."""
        held = np.vstack([self._held, new])
        held = self._held = held[np.diff(held[:, 1], append=np.inf) != 0]
        if len(held) < 2:
            self._held = held[: not flush]
            return np.empty(0, int), np.empty(0)
        believed = np.flatnonzero(_is_believed(held[:, 2]))
        numbers, times, totals = held[believed].T
        seconds = np.diff(times)
        seconds = np.where(seconds > 0, seconds, np.abs(np.median(np.diff(held[:, 1]))))  # the clock has stepped back
        steps, is_reset, is_jump = self._steps(totals, seconds, flush)
        ticks = np.rint(steps / _FINEST_STEP).clip(max=1e15).astype(np.int64)
        self._resolution = int(np.gcd.reduce(ticks, initial=self._resolution))
        clock, used = np.r_[0, np.cumsum(seconds)], np.r_[0, np.cumsum(steps)]
        corners = _corners(clock, used, self._resolution * _FINEST_STEP)
        if not flush:
            sure = max(0, int(np.searchsorted(believed, len(held) - _LONGEST_SLIP)) - 1)
            corners = corners[corners <= sure]
            if sure - corners[-1] >= _FEWEST_WAITING and clock[sure] - clock[corners[-1]] >= _LONGEST_WAIT:
                corners = np.r_[corners, sure]
        last, loads = corners[-1], 3600 * np.diff(used[corners]) / np.diff(clock[corners])
        self.used += used[last]
        self.wrong_readings += int(believed[last] - last)
        self.resets += int(is_reset[:last].sum())
        self.jumps += int(is_jump[:last].sum())
        self._highest_load = max(self._highest_load, loads.max(initial=0) / 3600)
        if (positive := totals[: last + 1][totals[: last + 1] > 0]).size:
            self._before_zero = positive[-1] if totals[last] == 0 else np.inf
        self._held = held[len(held) if flush else believed[last] :]
        return numbers[corners].astype(int), loads

    def _steps(
        self, totals: np.ndarray, seconds: np.ndarray, is_last: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what was used between each two readings, and which of them are resets and jumps."""
        is_reset = totals[1:] < totals[:-1] / 2
        steps = np.where(is_reset, totals[1:], np.diff(totals)).clip(0)
        first = int((totals > 0).argmax())
        if first and totals[first] >= self._before_zero:
            steps[first - 1] = totals[first] - self._before_zero
        loads, is_jump = steps / seconds, np.zeros(len(steps), bool)
        if (loads > 0).sum() >= _FEWEST_STEPS or self.used:
            usual = max(self._highest_load, np.sort(np.r_[0, 0, 0, loads])[-3])
            outweighs_the_rest = steps > 2 * (self.used + steps.sum() - steps)
            is_at_an_end = np.zeros(len(steps), bool)  # where no second reading bears the total out
            is_at_an_end[-1:], is_at_an_end[:1] = is_last, not self.used
            is_jump = (loads > _JUMP * usual) & (outweighs_the_rest | is_at_an_end | (loads > 10 * _JUMP * usual))
            is_jump |= is_reset & (loads > _JUMP / 10 * usual)  # another meter, which was not new
            is_jump &= usual > 0
        return steps * ~is_jump, is_reset, is_jump


def _is_believed(totals: np.ndarray) -> np.ndarray:
    """Return which readings of a total are believed.

    A reading is wrong if those on both sides of it agree with each other, and it does not lie between them.
    """
    is_believed = np.ones(len(totals), bool)
    changes = np.r_[np.flatnonzero(np.diff(totals)) + 1, len(totals)]
    rises = np.flatnonzero(np.diff(totals) > 0) + 1
    for fall in (np.flatnonzero(np.diff(totals) < 0) + 1).tolist():
        if not is_believed[fall - 1]:
            continue
        high, low = totals[fall - 1], totals[fall]
        after = int(changes[np.searchsorted(changes, fall, "right")])
        first = max(0, fall - 1 - _LONGEST_SLIP)
        fitting = np.flatnonzero((totals[first : fall - 1] <= low) & (totals[first : fall - 1] > low / 2))
        is_back = after < len(totals) and totals[after] >= high - (high - low) / 100
        is_back &= after - fall <= _LONGEST_SLIP or low == 0
        if len(fitting) and not (is_back and after - fall < fall - first - fitting[-1] - 1):
            is_believed[first + fitting[-1] + 1 : fall] = False
        else:
            is_believed[fall : after if is_back else _end_of_dropout(totals, rises, fall)] = False
    return is_believed


def _end_of_dropout(totals: np.ndarray, rises: np.ndarray, fall: int) -> int:
    """Return where the total is back from this fall, if it gets there in a few leaps that cannot be consumption.

    A historian's means slide to 0 and back while a meter is not read. If the fall is no such thing, return its place.
    """
    earlier = int(np.searchsorted(rises, fall))
    back = [row for row in rises[earlier : earlier + _LONGEST_SLIP].tolist() if totals[row] >= totals[fall - 1]]
    if not back or earlier < _FEWEST_STEPS:
        return fall
    leap = np.diff(totals[fall - 1 : back[0] + 1]).max()
    usual = np.quantile((totals[rises] - totals[rises - 1])[max(0, earlier - 1000) : earlier], 0.98, method="lower")
    return back[0] if leap > 10 * usual else fall


def _corners(clock: np.ndarray, used: np.ndarray, resolution: float) -> np.ndarray:
    """Return the readings between which the total rises at one pace, to within one step of the meter.

    The steps of a coarse meter so make no starts. It is the method of Ramer, Douglas and Peucker.
    """
    is_corner = np.zeros(len(clock), bool)
    is_corner[::_LONGEST_STRETCH] = is_corner[-1] = True
    tolerance = resolution * (1 - 1e-6)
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


class Meters:
    """A row waits until the load of each meter is known for it."""

    def __init__(self, places: Sequence[int]) -> None:
        self.by_place = {place: Meter() for place in places}
        self._waiting: Readings | None = None
        self._passed = 0  # rows

    def push(self, readings: Readings, flush: bool) -> Readings:
        earlier = len(self._waiting.lines) if self._waiting else 0
        every = Readings.joined([*filter(None, [self._waiting]), readings])
        for place, meter in self.by_place.items():
            rows = np.flatnonzero(np.isfinite(readings.values[:, place]))
            new = np.c_[self._passed + earlier + rows, readings.times[rows], readings.values[rows, place]]
            numbers, loads = meter.push(new, flush)
            every.values[earlier:, place] = np.nan
            if len(loads):
                edges = (numbers - self._passed).clip(0)
                every.values[edges[0] : edges[-1], place] = loads.repeat(np.diff(edges))
        settled = min(meter.settled_until for meter in self.by_place.values()) - self._passed
        ready = int(np.clip(settled, max(0, len(every.lines) - _MOST_WAITING), len(every.lines)))
        self._waiting, self._passed = every.take(slice(ready, None)), self._passed + ready
        return every.take(slice(ready))
