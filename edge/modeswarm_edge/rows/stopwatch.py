"""How long each row lasted. All of a device's span is either that, or unknown time with a cause."""

import statistics
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.rows.pace import Pace, find_pace

SILENT = "nothing was logged"
CLOCK_STOOD = "the clock stood still"
IN_NO_ROW = "no row covers that time"
MOST_STRETCHES = 1000  # that are listed; the totals have all

_RECENT = 9
_FEWEST_STUCK_ROWS = 50


class Unknown(NamedTuple):
    start: float
    end: float
    cause: str


class Break(NamedTuple):
    """A time from which the source says that it has no reading."""

    time: float
    cause: str


class Stopwatch:
    """Follows one device's usable rows."""

    def __init__(self, width: int, settings: config.Source, kept_rows: int, has_meter: bool) -> None:
        self._has_meter = has_meter
        self._bridges_gaps = has_meter and not settings.gap
        self._length = np.nan  # that the latest row gives itself
        self._recent = np.empty(0)  # the latest intervals that were no gaps
        self._given_interval = settings.gap
        self._on_change = settings.on_change
        self._kept = kept_rows
        self._history = np.empty((0, 1 + width))  # the latest times, each with its row; then free room
        self._filled = 0
        self._reviewed_rows = 0
        self._unreviewed_rows = 0
        self._rows = self._moments = self._tied_rows = 0
        self._last = np.nan
        self.pace = Pace()
        self.start = self.end = np.nan  # the earliest time, and the latest
        self.seconds = 0.0  # that are known
        self.held_seconds = 0.0  # of those, the silences that count only because it reports on change
        self.bridged_seconds = 0.0  # and those over which a meter's step is spread
        self.gaps = 0
        self.unknown_seconds: dict[str, float] = defaultdict(float)  # by cause
        self.unknown: list[Unknown] = []
        self.steps_back = 0
        self.stuck_rows = 0  # the most that had one time, where that is not the clock's habit

    @property
    def own_pace(self) -> Pace:
        """The pace of the rows, with the user's word on gaps."""
        return self.pace._replace(longest_interval=self._given_interval or self.pace.longest_interval)

    @property
    def pace_in_force(self) -> Pace:
        return self.pace._replace(longest_interval=np.inf) if self._bridges_gaps else self.own_pace

    def elapsed(
        self, times: np.ndarray, rows: np.ndarray, lengths: np.ndarray, breaks: dict[int, Break]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return for each row how long the row before it lasted, and whether only a meter has bridged that time.

        Before a gap or a step back, a row lasts its usual interval. `lengths` are the rows' own word, or NaN.
        `breaks` are by the row that comes after each.
        """
        if not len(times) or np.isnan(times).all():
            return np.zeros(len(times)), np.zeros(len(times), bool)
        intervals = np.nan_to_num(np.diff(times, prepend=self._last))
        self.start, self.end, self._last = np.fmin(self.start, times.min()), np.fmax(self.end, times.max()), times[-1]
        self._remember(times, rows)
        limits = np.full(len(times), self.pace.longest_interval)
        if self._unreviewed_rows >= self._reviewed_rows or intervals.max() > self.pace.longest_interval:
            reviewed = self._review()[-len(times) :]
            limits[len(times) - len(reviewed) :] = reviewed
        limits[:] = self._given_interval or limits
        is_bridged = (intervals > limits) & self._bridges_gaps
        is_gap = ((intervals > limits) | (intervals < 0)) & ~is_bridged

        elapsed = np.where(is_gap, np.minimum(self._usual_before(intervals, is_gap), limits), intervals)
        causes = self._after_stuck_clock(intervals)
        for row, (time, cause) in () if self._bridges_gaps else breaks.items():
            until_break = time - (times[row] - intervals[row])
            if 0 <= until_break <= limits[row] and (self.pace.reports_on_change or intervals[row] > limits[row]):
                elapsed[row], causes[row] = min(until_break, intervals[row]), cause
        before, self._length = np.r_[self._length, lengths[:-1]], lengths[-1]
        if (rows_with_end := np.flatnonzero((before >= 0) & (intervals > 0))).size:
            own, rest = before[rows_with_end], (intervals - before)[rows_with_end]
            meets_next = rest <= np.clip(0.1 * own, 1, 60)  # as one that ends at 00:14:59, or at 00:14
            elapsed[rows_with_end] = np.where(meets_next, intervals[rows_with_end], own)
            causes |= dict.fromkeys(rows_with_end[~meets_next].tolist(), IN_NO_ROW)
        elif self.pace.reports_on_change and not self._on_change and not self._bridges_gaps:
            self.held_seconds += (elapsed - self.pace.usual_interval).clip(0).sum()
        self.bridged_seconds += intervals[is_bridged].sum()
        self._account(times, intervals, elapsed, causes)
        return _shared_among_ties(elapsed, intervals), is_bridged

    def last_seconds(self, is_amount: bool) -> float:
        """Return how long the latest row lasts if none follows. One that holds an interval's energy always lasts."""
        if self._length >= 0:
            return float(self._length)
        if self._has_meter or (self.pace.reports_on_change and not is_amount):
            return 0.0
        return float(min(self._recent[-1], statistics.median(self._recent))) if len(self._recent) else 0.0

    def _usual_before(self, intervals: np.ndarray, is_gap: np.ndarray) -> np.ndarray | float:
        """Return the pace at each interval: the log's usual one, unless the logger has taken up a slower one."""
        moves = np.flatnonzero(~is_gap & (intervals > 0))
        earlier, self._recent = self._recent, np.r_[self._recent, intervals[moves[-_RECENT:]]][-_RECENT:]
        if not is_gap.any():
            return self.pace.usual_interval
        every, latest = (
            np.r_[0, 0, earlier, intervals[moves]],
            len(earlier) + 1 + np.searchsorted(moves, np.arange(len(intervals))),
        )
        is_even = np.abs(every[latest] - every[latest - 1]) <= 0.05 * every[latest]
        return np.where(
            is_even & (every[latest] > 2 * self.pace.usual_interval), every[latest], self.pace.usual_interval
        )

    def _account(self, times: np.ndarray, intervals: np.ndarray, elapsed: np.ndarray, causes: dict[int, str]) -> None:
        self.seconds += elapsed.sum()
        self.steps_back += int((intervals < 0).sum())
        for row in np.flatnonzero(intervals > elapsed).tolist():
            end, seconds, cause = float(times[row]), float(intervals[row] - elapsed[row]), causes.get(row, SILENT)
            self.gaps += 1
            self.unknown_seconds[cause] += seconds
            if len(self.unknown) < MOST_STRETCHES:
                self.unknown.append(Unknown(end - seconds, end, cause))

    def _after_stuck_clock(self, intervals: np.ndarray) -> dict[int, str]:
        """Return the rows that follow far more rows of one time than the clock's coarseness explains."""
        if intervals.all() and self._tied_rows < _FEWEST_STUCK_ROWS and not self.stuck_rows:
            self._tied_rows, self._rows, self._moments = 1, self._rows + len(intervals), self._moments + len(intervals)
            return {}
        moves = np.flatnonzero(intervals != 0)
        ties = np.diff(moves, prepend=-self._tied_rows, append=len(intervals))
        self._tied_rows = int(ties[-1])
        self._rows += len(intervals)
        self._moments += len(moves)
        habit = (self._rows - ties.max()) / max(1, self._moments)
        is_stuck = ties >= max(_FEWEST_STUCK_ROWS, 20 * habit)
        self.stuck_rows = int(ties[is_stuck].max(initial=self.stuck_rows if self.stuck_rows >= 20 * habit else 0))
        return dict.fromkeys(moves[is_stuck[:-1]].tolist(), CLOCK_STOOD)

    def _remember(self, times: np.ndarray, rows: np.ndarray) -> None:
        if self._filled + len(times) > len(self._history):
            needed = min(self._kept, max(self._kept - len(times), self._unreviewed_rows + 1))
            latest = self._history[max(0, self._filled - needed) : self._filled]
            self._filled = len(latest)
            self._history = np.empty((self._filled + len(times) + self._filled // 4, latest.shape[1]), order="F")
            self._history[: self._filled] = latest
        added = self._history[self._filled : self._filled + len(times)]
        added[:, 0], added[:, 1:] = times, rows
        self._filled += len(times)
        self._unreviewed_rows += len(times)

    def _review(self) -> np.ndarray:
        """Find the pace anew from the latest rows, and return the limits of their intervals."""
        latest = self._history[: self._filled][-max(self._kept, self._unreviewed_rows + 1) :]
        self._reviewed_rows = min(len(latest), self._kept)
        self._unreviewed_rows = 0
        self.pace, limits = find_pace(latest[:, 0], latest[:, 1:], self._on_change)
        return limits


def _shared_among_ties(elapsed: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Let the rows of one time, from a coarse clock or one read of a port, share the interval that led to it."""
    if intervals.all():
        return elapsed
    tie = np.cumsum(intervals != 0)
    return (np.bincount(tie, elapsed) / np.maximum(np.bincount(tie), 1))[tie]
