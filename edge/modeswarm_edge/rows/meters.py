"""Turns a meter's running total into its load: what was used until the next reading, by the hour."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from modeswarm_edge.parsing.readings import Readings
from modeswarm_edge.parsing.totals import steps_of
from modeswarm_edge.protocol.stays import SILENCE
from modeswarm_edge.rows import stale
from modeswarm_edge.rows.coarse import Smoother

HUNG = "the meter hung"
_MOST_WAITING = 10_000  # rows
_LONGEST_SLIP = 3  # wrong readings in a row
_FEWEST_WAITING = 8  # readings of a live meter, which wait for its next tick
_SHORTEST_WAIT, _LONGEST_WAIT = 900.0, 7200.0  # seconds, for which they do
_KEPT_RISES = 100
_JUMP = 100.0  # times the usual highest load
_FEWEST_STEPS = 10  # that show the usual load


class Ends(NamedTuple):
    """Holds a total's first reading and its last, each with its time, and its highest load for each second."""

    first_time: float
    first: float
    last_time: float
    last: float
    highest_load: float

    def load_until(self, later: "Ends", is_silence: bool) -> float | None:
        """Return the load from the last reading to a later file's first; None if those two do not tell it."""
        [step], [is_reset] = steps_of(np.array([self.last, later.first]))
        seconds = later.first_time - self.last_time
        if is_reset and (is_silence or not step):
            return None
        highest = _JUMP / 10 * max(self.highest_load, later.highest_load) or np.inf
        return 3600 * step / seconds if 0 <= step <= highest * seconds else None


class Meter:
    """Follows one total. It holds back the latest readings, since only later ones tell whether they are right.

    With `keeps_frozen`, a total that stands still always means that nothing is used.
    """

    def __init__(self, is_live: bool, keeps_frozen: bool) -> None:
        self.used = 0.0  # so far, in the total's unit
        self.wrong_readings = 0
        self.resets = 0
        self.jumps = 0
        self.hung_seconds = 0.0  # for which it stood still, and then caught up
        self.hung_rows = np.empty((0, 2), int)  # the first and the end of each long hang that was last settled
        self.update_seconds = 0.0  # between its updates, if it is read more often
        self.ends: Ends | None = None  # of the readings that are settled
        self._is_live = is_live
        self._keeps_frozen = keeps_frozen
        self._held = np.empty((0, 3))  # the number, the time and the total of each
        self._smoother = Smoother()
        self._rises = np.empty((0, 2))  # the latest: the seconds from the first held reading, and the step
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
        is_believed, seconds = _is_believed(held[:, 2]), np.diff(held[:, 1])
        usual_seconds = abs(float(np.median(seconds)))
        rows = np.flatnonzero(is_believed)
        clock = np.r_[0, np.cumsum(np.where(seconds > 0, seconds, usual_seconds))][rows]  # it may have stepped back
        self._smoother.note_steps(np.diff(held[rows, 2]).clip(0))
        is_fresh, hangs = self._without_stale(clock, held[rows, 2], usual_seconds, flush)
        hung_until = np.cumsum(np.diff(clock, prepend=0) * hangs)[is_fresh]
        rows, clock = rows[is_fresh], clock[is_fresh]
        numbers, times, totals = held[rows].T
        steps, is_reset, is_jump = self._steps(totals, clock, flush)
        used = np.r_[0, np.cumsum(steps)]
        corners = self._smoother.corners(clock, used)
        if not flush:
            sure = max(0, int(np.searchsorted(rows, len(held) - _LONGEST_SLIP)) - 1)
            corners = corners[corners <= sure]
            if self._has_waited_enough(held[rows[corners[-1]] : rows[sure] + 1]):
                corners = np.r_[corners, sure]
        last = corners[-1]
        loads = 3600 * self._smoother.book(clock, used, corners, flush) / np.diff(clock[corners])
        self.used += used[last]
        self.wrong_readings += int((~is_believed[: rows[last]]).sum())
        self.resets += int(is_reset[:last].sum())
        self.jumps += int(is_jump[:last].sum())
        self.hung_seconds += hung_until[last]
        is_long_hang = ((np.diff(hung_until) > 0) & (np.diff(numbers) > SILENCE))[:last]
        self.hung_rows = np.c_[numbers[:-1] + 1, numbers[1:]][:last][is_long_hang].astype(int)
        self._highest_load = max(self._highest_load, loads.max(initial=0) / 3600)
        first = self.ends[:2] if self.ends else (times[0], totals[0])
        self.ends = Ends(*map(float, (*first, times[last], totals[last], self._highest_load)))
        self._rises = self._with_rises(clock[: last + 1], totals[: last + 1])[-_KEPT_RISES:] - [clock[last], 0]
        if (positive := totals[: last + 1][totals[: last + 1] > 0]).size:
            self._before_zero = positive[-1] if totals[last] == 0 else np.inf
        self._held = held[len(held) if flush else rows[last] :]
        return numbers[corners].astype(int), loads

    def _with_rises(self, clock: np.ndarray, totals: np.ndarray) -> np.ndarray:
        steps = np.diff(totals)
        return np.r_[self._rises, np.c_[clock[1:], steps][steps > 0]]

    def _without_stale(
        self, clock: np.ndarray, totals: np.ndarray, usual_seconds: float, is_last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return which readings are fresh, and in which the meter hangs."""
        is_fresh, hangs, tick = np.ones(len(totals), bool), np.zeros(len(totals), bool), self._smoother.tick
        if self._keeps_frozen:
            return is_fresh, hangs
        if interval := stale.update_interval(self._with_rises(clock, totals), usual_seconds, tick):
            is_fresh, self.update_seconds = ~stale.await_an_update(clock, totals, interval), interval
            is_fresh[-1] |= is_last
        hangs[is_fresh] = stale.hang(clock[is_fresh], totals[is_fresh], tick, self._highest_load)
        return is_fresh & ~hangs, hangs

    def _has_waited_enough(self, waiting: np.ndarray) -> bool:
        """Tell whether these readings at one load must go on, though the next tick might change that load."""
        rows, seconds, _ = waiting[-1] - waiting[0]
        between_ticks = np.median(np.diff(self._rises[:, 0])) if len(self._rises) > 1 else 0.0
        wait = np.clip(4 * between_ticks, _SHORTEST_WAIT, _LONGEST_WAIT)
        is_late = len(waiting) > _FEWEST_WAITING and seconds >= wait
        return bool(rows >= _MOST_WAITING / 2 or (self._is_live and is_late))

    def _steps(self, totals: np.ndarray, clock: np.ndarray, is_last: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what was used between each two readings, and which of them are resets and jumps."""
        steps, is_reset = steps_of(totals)
        steps = steps.clip(0)
        first = int((totals > 0).argmax())
        if first and totals[first] >= self._before_zero:
            steps[first - 1] = totals[first] - self._before_zero
        steps = _through_resets(steps, np.diff(clock), is_reset & (totals[1:] == 0))
        loads, is_jump = steps / np.diff(clock), np.zeros(len(steps), bool)
        if (loads > 0).sum() >= _FEWEST_STEPS or self.used:
            usual = max(self._highest_load, np.sort(np.r_[0, 0, 0, loads])[-3])
            outweighs_the_rest = steps > 2 * (self.used + steps.sum() - steps)
            is_at_an_end = np.zeros(len(steps), bool)  # where no second reading bears the total out
            is_at_an_end[-1:], is_at_an_end[:1] = is_last, not self.used
            is_jump = (loads > _JUMP * usual) & (outweighs_the_rest | is_at_an_end | (loads > 10 * _JUMP * usual))
            rise_times = np.r_[self._rises[-1, 0] if len(self._rises) else 0, np.where(steps > 0, clock[1:], -np.inf)]
            stood_seconds = clock[1:] - np.maximum.accumulate(rise_times)[:-1]
            is_jump &= steps > usual * stood_seconds  # less may have been used while it hung
            is_jump |= is_reset & (loads > _JUMP / 10 * usual)  # another meter, which was not new
            is_jump &= usual > 0
        return steps * ~is_jump, is_reset, is_jump


def _through_resets(steps: np.ndarray, seconds: np.ndarray, is_zeroed: np.ndarray) -> np.ndarray:
    """Let the load go on where a total is read just as it starts again, since no reading then shows that step."""
    if not is_zeroed.any():
        return steps
    loads, next_seconds = steps / seconds, np.r_[seconds[1:], 0]
    around = np.fmin(np.r_[np.nan, loads[:-1]], np.r_[loads[1:], 0])
    return np.where(is_zeroed & (seconds <= 1.5 * next_seconds), around * seconds, steps)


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


class Meters:
    """A row waits until the load of each meter is known for it."""

    def __init__(self, by_place: dict[int, Meter], left_out: Counter[str]) -> None:
        self.by_place = by_place
        self._left_out = left_out  # lines, by the cause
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
                # Rows that have nothing but a meter which hangs are a gap in the log.
                for first, end in (meter.hung_rows - self._passed).clip(0) if every.values.shape[1] == 1 else ():
                    self._left_out[HUNG] += int(every.counts[first:end].sum())
                    every.values[first:end], every.counts[first:end] = np.nan, 0
        settled = min(meter.settled_until for meter in self.by_place.values()) - self._passed
        ready = int(np.clip(settled, max(0, len(every.lines) - _MOST_WAITING), len(every.lines)))
        self._waiting, self._passed = every.take(slice(ready, None)), self._passed + ready
        return every.take(slice(ready))
