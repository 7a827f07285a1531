"""Fills a missing value with the channel's last one, until the channel counts as dead."""

import numpy as np

_FEWEST_SILENT_ROWS = 500  # a dropout that is shorter is always bridged
_LONGEST_SILENCES = 10  # a channel is dead after this many times its longest silence so far
_HABIT = 10  # readings; a channel with fewer, such as a set point, may be silent for good


class Holder:
    """`last_values` may come from an earlier run. With `longest_hold`, in seconds, no value outlives that."""

    def __init__(self, last_values: np.ndarray, longest_hold: float | None, is_sparse: bool) -> None:
        self.last_values = last_values
        self._longest_hold = longest_hold or np.inf
        self._is_sparse = is_sparse
        self._silent_rows = np.zeros(len(last_values), int)
        self._longest_silence = np.zeros(len(last_values), int)  # in rows
        self._readings = np.zeros(len(last_values), int)
        self._heard_at = np.full(len(last_values), np.nan)

    def fill(self, times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The filled values, and which of them are dead. At the very start a channel takes its first value."""
        filled = values.copy(order="K")
        dead = np.zeros_like(values, bool)
        if not len(values):
            return filled, dead
        sent = ~np.isnan(values)
        has_silence = ~sent.all(axis=0) | (self._silent_rows > 0)
        for c in np.flatnonzero(has_silence).tolist():
            filled[:, c], dead[:, c] = self._fill_channel(c, times, values[:, c])
        self.last_values = filled[-1].copy()
        self._readings += sent.sum(axis=0)
        self._heard_at[~has_silence] = times[-1]
        return filled, dead

    def _fill_channel(self, c: int, times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sent = ~np.isnan(values)
        rows = np.arange(1, len(values) + 1)
        latest = np.maximum.accumulate(rows * sent)  # 0 stands for the last value before these rows
        before = values[sent.argmax()] if np.isnan(self.last_values[c]) else self.last_values[c]
        filled = np.r_[before, values][latest]
        heard_at = np.r_[self._heard_at[c], times][latest]

        silent_rows = rows - latest + np.where(latest, 0, self._silent_rows[c])
        ended_silences = np.r_[self._silent_rows[c], silent_rows[:-1]] * sent
        longest_silence = np.maximum(self._longest_silence[c], np.maximum.accumulate(ended_silences))
        has_habit = self._readings[c] + np.cumsum(sent) >= _HABIT
        # A sensor that reports on change falls silent when its machine stands.
        is_resting = (filled == 0) & (self._is_sparse | (longest_silence > 0))
        overdue = silent_rows > np.maximum(_FEWEST_SILENT_ROWS, _LONGEST_SILENCES * longest_silence)

        self._silent_rows[c] = silent_rows[-1]
        self._longest_silence[c] = longest_silence[-1]
        self._heard_at[c] = heard_at[-1]
        return filled, (overdue & has_habit & ~is_resting) | (times - heard_at > self._longest_hold)
