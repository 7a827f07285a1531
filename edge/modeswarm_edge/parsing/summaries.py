"""Finds the rows of a dated table that sum up others, whatever their label says and in whichever language."""

import numpy as np

_ROUNDING = 2e-3  # of a sum
_FAR_MORE = 3.0  # times the largest reading
_FEWEST_ROWS = 20  # that show the largest reading


class Summaries:
    """Follows a table's batches. Only a row without a readable time can be a summary."""

    def __init__(self, width: int) -> None:
        self._sums = np.zeros(width)  # since the last row without a time
        self._rows_summed = self._rows = 0
        self._largest = np.zeros(width)

    def among(self, values: np.ndarray, is_dated: np.ndarray, is_labelled: np.ndarray) -> np.ndarray:
        """Return which rows are summaries. `is_labelled` marks those that have a word in place of their time.

        A summary is the sum of the rows since the last one, or far more than any row, or a labelled row at the end.
        """
        values = values if np.isfinite(values.sum()) else np.where(np.isfinite(values), values, 0)
        dated = values if is_dated.all() else values[is_dated]
        self._largest = np.maximum(self._largest, dated.max(axis=0, initial=0))
        self._rows += len(dated)
        is_summary, start = np.zeros(len(values), bool), 0
        for row in np.flatnonzero(~is_dated).tolist():
            sums, own = self._sums + values[start:row].sum(axis=0), values[row]
            is_sum = self._rows_summed + row - start > 1 and (np.abs(own - sums) < _ROUNDING * np.abs(own)).any()
            is_far_more = self._rows >= _FEWEST_ROWS and ((own > _FAR_MORE * self._largest) & (self._largest > 0)).any()
            is_summary[row] = is_sum or is_far_more
            self._sums, self._rows_summed, start = np.zeros(len(own)), 0, row + 1
        self._sums += values[start:].sum(axis=0)
        self._rows_summed += len(values) - start
        if self._rows >= _FEWEST_ROWS:
            is_summary |= is_labelled & (np.cumsum(is_dated[::-1])[::-1] == 0)
        return is_summary
