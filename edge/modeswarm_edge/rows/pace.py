"""How long each row lasted. A gap is unknown time, but the silence of a sensor that reports on change is not a gap."""

from typing import NamedTuple

import numpy as np

_SILENCE = 5.0  # usual intervals; a few lost readings are no gap
_HABIT = 3  # silences of a length, before it counts as the sensor's way
_HISTORY_ROWS = 20_000
_SHORT_HISTORY_ROWS = 1_000  # where a gateway may follow hundreds of devices


class Pace(NamedTuple):
    usual_interval: float = 0.0
    longest_interval: float = np.inf  # that is no gap
    reports_on_change: bool = False


def find_pace(times: np.ndarray, rows: np.ndarray) -> Pace:
    intervals = np.diff(times)
    moves = intervals[intervals > 0]
    if not len(moves):
        return Pace()
    usual = float(np.quantile(moves, 0.5, method="lower"))
    is_silence = intervals > _SILENCE * usual
    silences = np.sort(intervals[is_silence])[::-1]
    is_irregular = len(silences) >= _HABIT and np.mean(np.abs(moves - usual) < usual / 2) < 0.8
    if not len(silences) or not (is_irregular or _only_changes_are_sent(rows, is_silence)):
        return Pace(usual, _SILENCE * usual)
    habitual = silences[min(max(_HABIT, len(silences) // 50), len(silences)) - 1]
    return Pace(usual, _SILENCE * float(habitual), reports_on_change=True)


def _only_changes_are_sent(rows: np.ndarray, is_silence: np.ndarray) -> bool:
    """No row repeats the one before; and either values do recur, or the silences begin with a step."""
    changes = (np.abs(np.diff(rows, axis=0)) / (rows.std(axis=0) + 1e-30)).max(axis=1)
    if np.mean(changes == 0) > 0.01:
        return False
    chance_of_a_repeat = np.sum((np.unique(rows, axis=0, return_counts=True)[1] / len(rows)) ** 2)
    before_silences = changes[:-1][is_silence[1:]]
    begin_with_steps = len(before_silences) > 0 and np.median(before_silences) > _SILENCE * np.median(changes)
    return bool(begin_with_steps or (chance_of_a_repeat > 0.05 and is_silence.sum() >= _HABIT))


class Stopwatch:
    """Follows one device's times. `longest_interval` is the user's word on what is a gap."""

    def __init__(self, width: int, longest_interval: float | None, is_one_of_many: bool) -> None:
        self._given_interval = longest_interval
        self._kept = (_SHORT_HISTORY_ROWS if is_one_of_many else _HISTORY_ROWS) * 8 // max(8, width)
        self._history = np.empty((0, 1 + width))  # the latest times, each with its row; then free room
        self._filled = 0
        self._reviewed_rows = 0
        self._unreviewed_rows = 0
        self.pace = Pace()
        self.start = self.end = np.nan
        self.seconds = 0.0  # that are known
        self.gaps = 0
        self.gap_seconds = 0.0
        self.steps_back = 0

    @property
    def pace_in_force(self) -> Pace:
        return self.pace._replace(longest_interval=self._given_interval or self.pace.longest_interval)

    def elapsed(self, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each row, how long the row before it lasted. Before a gap or a step back, that is the usual interval."""
        if not len(times) or np.isnan(times).all():
            return np.zeros(len(times))
        intervals = np.nan_to_num(np.diff(times, prepend=self.end))
        self.start = times[0] if np.isnan(self.start) else self.start
        self.end = times[-1]
        self._remember(times, rows)
        if self._unreviewed_rows >= self._reviewed_rows or intervals.max() > self.pace.longest_interval:
            self._review()

        is_gap = intervals > self.pace_in_force.longest_interval
        elapsed = np.where(is_gap | (intervals < 0), self.pace.usual_interval, intervals)
        self.seconds += elapsed.sum()
        self.gaps += int(is_gap.sum())
        self.gap_seconds += (intervals - elapsed)[is_gap].sum()
        self.steps_back += int((intervals < 0).sum())
        return _shared_among_ties(elapsed, intervals)

    def _remember(self, times: np.ndarray, rows: np.ndarray) -> None:
        if self._filled + len(times) > len(self._history):
            latest = self._history[max(0, self._filled - self._kept) : self._filled]
            self._filled = len(latest)
            self._history = np.empty((self._filled + len(times) + self._filled // 4, latest.shape[1]), order="F")
            self._history[: self._filled] = latest
        added = self._history[self._filled : self._filled + len(times)]
        added[:, 0], added[:, 1:] = times, rows
        self._filled += len(times)
        self._unreviewed_rows += len(times)

    def _review(self) -> None:
        """Find the pace anew, from the latest rows."""
        latest = self._history[: self._filled][-max(self._kept, self._unreviewed_rows + 1) :]
        self._reviewed_rows = min(len(latest), self._kept)
        self._unreviewed_rows = 0
        self.pace = find_pace(latest[:, 0], latest[:, 1:])


def _shared_among_ties(elapsed: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Rows with the same time, from a coarse clock or one read of a port, share the interval that led to it."""
    tie = np.cumsum(intervals != 0)
    return (np.bincount(tie, elapsed) / np.maximum(np.bincount(tie), 1))[tie]
