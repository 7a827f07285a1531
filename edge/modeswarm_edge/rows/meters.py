"""Turns a meter's total into its load: the step to the next reading, by the hour."""

import numpy as np

from modeswarm_edge.parsing.readings import Readings

_MOST_WAITING = 10_000  # rows


class Meters:
    """A row waits for the next reading of each meter, since only that tells what was used after it."""

    def __init__(self, places: list[int]) -> None:
        self._places = places
        self._waiting: Readings | None = None
        self._before_drop = dict.fromkeys(places, np.nan)  # a total that falls may only have failed to be read

    def push(self, readings: Readings, flush: bool) -> Readings:
        if self._waiting:
            readings = Readings.joined([self._waiting, readings])
        loads, ready = readings.values.copy(), len(readings.lines)
        for c in self._places:
            rows = np.flatnonzero(np.isfinite(readings.values[:, c]))
            rows = rows[np.diff(readings.times[rows], append=np.inf) > 0]
            loads[:, c] = np.nan
            if len(rows):
                steps = self._steps(c, readings.values[rows, c])
                loads[rows[0] : rows[-1], c] = (3600 * steps / np.diff(readings.times[rows])).repeat(np.diff(rows))
                ready = ready if flush or len(loads) - rows[-1] > _MOST_WAITING else min(ready, rows[-1])
        self._waiting = readings.take(slice(ready, None))
        return readings._replace(values=loads).take(slice(ready))

    def _steps(self, c: int, totals: np.ndarray) -> np.ndarray:
        steps = np.diff(totals)
        is_reset = totals[1:] < totals[:-1] / 2
        before_drop = np.r_[self._before_drop[c], np.where(is_reset, totals[:-1], np.nan)]
        for step in np.flatnonzero(totals[:-1] == 0).tolist():  # a failure may last
            before_drop[step + 1] = before_drop[step] if totals[step + 1] == 0 else np.nan
        self._before_drop[c] = before_drop[-1]
        is_back = totals[1:] >= before_drop[:-1]
        return np.select([is_back, is_reset], [totals[1:] - before_drop[:-1], totals[1:]], steps).clip(0)
