"""Fills a missing value with the channel's last one, until the channel counts as dead. Its rows then go without it."""

import numpy as np

from modeswarm_edge.rows.faults import run_lengths

_LONGEST_DROPOUT = 5  # rows, of a channel that is in nearly every row
_FEWEST_SILENT_ROWS = 500  # of any other channel, that are always bridged
_LONGEST_SILENCES = 10  # such a channel is dead after this many times its longest silence so far
_HABIT = 10  # readings; a channel with fewer, such as a set point, may be silent for good


class Holder:
    """Gives a channel its last value in the rows that lack it.

    `last_values` may come from an earlier run. With `longest_hold`, in seconds, no value outlives that.
    """

    def __init__(self, last_values: np.ndarray, longest_hold: float | None, is_sparse: bool) -> None:
        width = len(last_values)
        self.last_values = last_values
        self._longest_hold = longest_hold or np.inf
        self._is_sparse = is_sparse
        self._silent_rows = np.zeros(width, int)
        self._longest_silence = np.zeros(width, int)  # in rows
        self._silences = np.zeros(width, int)
        self._readings = np.zeros(width, int)
        self._has_repeated = np.zeros(width, bool)  # so it does not report on change
        self._is_void = np.zeros(width, bool)
        self._heard_at = np.full(width, np.nan)

    @property
    def is_steady(self) -> np.ndarray:
        """Whether each channel has been in nearly every row."""
        silences = self._silences + (self._silent_rows > 0)
        return (_HABIT * silences < self._readings) & (not self._is_sparse)

    def fill(self, times: np.ndarray, values: np.ndarray, is_void: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the filled values, and which of them are dead.

        A channel's first value also stands for a few rows before it.

        `is_void` marks the missing values of which the source says that it has none, such as "unavailable".
        """
        filled = values.copy(order="K")
        dead = np.zeros_like(values, bool)
        if not len(values):
            return filled, dead
        sent = ~np.isnan(values)
        if not self._has_repeated.all():
            self._has_repeated |= (values[0] == self.last_values) | (values[1:] == values[:-1]).any(axis=0)
        has_silence = ~sent.all(axis=0) | (self._silent_rows > 0)
        for c in np.flatnonzero(has_silence).tolist():
            filled[:, c], dead[:, c] = self._fill_channel(c, times, values[:, c], is_void[:, c])
        self.last_values = filled[-1].copy()
        self._readings += sent.sum(axis=0)
        self._heard_at[~has_silence] = times[-1]
        return filled, dead

    def _fill_channel(
        self, c: int, times: np.ndarray, values: np.ndarray, is_void: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sent = ~np.isnan(values)
        rows = np.arange(1, len(values) + 1)
        latest = np.maximum.accumulate(rows * sent)  # 0 stands for the last value before these rows
        filled, first = np.r_[self.last_values[c], values][latest], int(sent.argmax())
        if np.isnan(self.last_values[c]) and self._silent_rows[c] + first <= _LONGEST_DROPOUT:
            filled[:first] = values[first]
        heard_at = np.r_[self._heard_at[c], times][latest]
        is_voided = np.r_[self._is_void[c], is_void][np.maximum.accumulate(rows * (sent | is_void))]

        silent_rows = run_lengths(~sent, self._silent_rows[c])
        ended_silences = np.r_[self._silent_rows[c], silent_rows[:-1]] * sent
        longest_silence = np.maximum(self._longest_silence[c], np.maximum.accumulate(ended_silences))
        silences = self._silences[c] + np.cumsum(ended_silences > 0)
        readings = self._readings[c] + np.cumsum(sent)
        is_polled = (_HABIT * (silences + 1) <= readings) & (not self._is_sparse)
        allowed = np.where(
            is_polled, _LONGEST_DROPOUT, np.maximum(_FEWEST_SILENT_ROWS, _LONGEST_SILENCES * longest_silence)
        )
        # A sensor that reports on change falls silent when its machine stands.
        is_resting = (filled == 0) & (self._is_sparse | (not self._has_repeated[c]))
        is_overdue = (silent_rows > allowed) & (readings >= _HABIT) & ~is_resting
        is_withdrawn = is_voided & (self._is_sparse | (silent_rows > _LONGEST_DROPOUT))

        self._silent_rows[c] = silent_rows[-1]
        self._longest_silence[c] = longest_silence[-1]
        self._silences[c] = silences[-1]
        self._is_void[c] = is_voided[-1]
        self._heard_at[c] = heard_at[-1]
        return filled, is_overdue | is_withdrawn | (times - heard_at > self._longest_hold)
