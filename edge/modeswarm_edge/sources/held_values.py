"""Makes a row each interval of values that are reported only when they change. All times are the source's."""

import heapq
import math
from itertools import count

from modeswarm_edge.parsing.table import Record, Table, table_of

TIME = "time"
_JUMP_SECONDS = 60.0  # a clock that moves by more has been set, and the rows begin anew
_MOST_WAITING = 100_000  # changes


class HeldValues:
    """Holds each value until it changes, and gives each row the values of its time. None is an unknown value."""

    def __init__(self, interval: float, start: float) -> None:
        self._interval = interval
        self._values: Record = {}
        self._changes: list[tuple[float, int, str, object]] = []
        self._order = count()
        self._next_row = math.ceil(start / interval)
        self._until = start

    def change(self, name: str, value: object, time: float) -> None:
        heapq.heappush(self._changes, (time, next(self._order), name, value))
        if len(self._changes) > _MOST_WAITING:
            self._apply_until(self._changes[0][0])

    def rows_until(self, time: float) -> Table:
        """Return the rows that are due by `time`. All the changes before it must have come."""
        if abs(time - self._until) > _JUMP_SECONDS:
            self._apply_until(math.inf)
            self._next_row = math.ceil(time / self._interval)
        self._until = time
        records = []
        while (at := self._next_row * self._interval) <= time:
            self._apply_until(at)
            self._next_row += 1
            if any(value is not None for value in self._values.values()):
                records.append(self._values | {TIME: at})
        return table_of(records, range(len(records)))

    def _apply_until(self, time: float) -> None:
        while self._changes and self._changes[0][0] <= time:
            _, _, name, value = heapq.heappop(self._changes)
            self._values[name] = value
