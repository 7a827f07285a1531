"""Joins readings that come one at a time into rows: by their shared time, or at a fixed period."""

import numpy as np

from modeswarm_edge.parsing.readings import Readings


class TagJoiner:
    """A long table's row ends where the time moves on, or where a tag comes again."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._row: dict[int, float] = {}
        self._time = np.nan
        self._line = 0

    def push(self, readings: Readings, by_time: bool, flush: bool) -> Readings:
        """Return the rows that are complete; with `flush`, the one under way too."""
        finished: list[tuple[int, float, dict[int, float]]] = []

        def finish_row() -> None:
            finished.append((self._line, self._time, self._row))
            self._row = {}

        readings = readings.take(~np.isnan(readings.values[:, 1]))
        places = readings.values[:, 0].astype(int).tolist()
        entries = zip(readings.lines.tolist(), readings.times.tolist(), places, readings.values[:, 1], strict=True)
        for line, time, place, value in entries:
            if self._row and (place in self._row or (by_time and abs(time - self._time) > 0)):
                finish_row()
            self._row[place] = value
            self._line, self._time = line, time
            if len(self._row) == self._width:
                finish_row()
        if flush and self._row:
            finish_row()

        values = np.full((len(finished), self._width), np.nan)
        for number, (_, _, row) in enumerate(finished):
            values[number, list(row)] = list(row.values())
        lines = np.array([line for line, _, _ in finished], int)
        times = np.array([time for _, time, _ in finished], float)
        return Readings.of(lines, times, values)


class Metronome:
    """One row each period, of the values that came since the last, for sensors that report on change or apart."""

    def __init__(self, width: int, period: float) -> None:
        self._period = period
        self._fresh = np.full(width, np.nan)
        self._due: float | None = None

    def push(self, readings: Readings, now: float) -> Readings:
        for row in readings.values:
            self._fresh = np.where(np.isnan(row), self._fresh, row)
        due = now if self._due is None else self._due
        ticks = max(0, int((now - due) // self._period) + 1)
        self._due = due + ticks * self._period
        ticks = min(ticks, 1 + int(1 / self._period))  # after a stall, make up a second at most
        values = np.full((ticks, len(self._fresh)), np.nan)
        if ticks:
            values[0] = self._fresh
            self._fresh = np.full(len(self._fresh), np.nan)
        times = self._due - self._period * np.arange(ticks, 0, -1)
        return Readings.of(np.zeros(ticks, int), times, values)
