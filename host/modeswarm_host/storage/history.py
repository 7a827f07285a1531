"""The devices' stays: those that their feeds sent, and those that the engine found in their recordings.

Each moment counts once. No two spans of one table overlap, and where the tables do, the recordings hold. They are
kept apart so that removing a recording uncovers what the feed had of its time.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile

import numpy as np
from msgspec.structs import replace

from modeswarm_edge.judging.stays import summed_by
from modeswarm_edge.protocol.journal import Stay
from modeswarm_host.history.stays import Stays

_DAY = 86_400.0
# Stays are summed by the hour once the device has 35 later days, and by the day once it has 400. Only days with
# stays count, so that one wrong date cannot age the rest.
_ROLL_UPS = {3600.0: 35, _DAY: 400}
_TOUCH = 0.002  # seconds; times are rounded as they travel
_COLUMNS = "start, end, mode, seconds, starts, longest, fingerprint, is_estimate, means"

Key = tuple[str, str]  # the group and the device


class History:
    """Its caller commits."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.live = StayTable(connection, "history")
        self.recorded = StayTable(connection, "recorded")

    def extent(self, group: str, device: str, until: float = np.inf) -> tuple[float, float] | None:
        extents = [extent for table in (self.live, self.recorded) if (extent := table.extent((group, device), until))]
        return (min(start for start, _ in extents), max(end for _, end in extents)) if extents else None

    def read(self, group: str, device: str, start: float, end: float, width: int, earlier: int = 0) -> Stays:
        """Those that overlap this time, and up to so many `earlier` ones of each table."""
        live, recorded = (
            table.read((group, device), start, end, width, earlier) for table in (self.live, self.recorded)
        )
        return recorded.laid_over(live)


class StayTable:
    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._connection = connection
        self._execute = connection.execute
        self._name = name

    def add(self, key: Key, stays: Sequence[Stay], is_estimate: bool = False) -> None:
        """A span replaces those that lie within it, as it does when it has grown. Otherwise what is stored stands."""
        last_day = max((stay.end for stay in stays), default=0) // _DAY * _DAY
        has_new_day = bool(stays) and self._latest_end(key, last_day + _DAY) < last_day
        limits_before = self._roll_up_limits(key) if has_new_day else {}
        for (start, end), same_span in groupby(stays, lambda stay: (stay.start, stay.end)):
            by_mode = {stay.mode: stay for stay in same_span}
            if end - start <= _TOUCH:
                continue
            self._delete_within(key, start - _TOUCH, end + _TOUCH)
            for free_start, free_end in list(self._free_parts(key, start, end)):
                self._insert(key, [_part_of(stay, free_start, free_end) for stay in by_mode.values()], is_estimate)
        for period, limit in self._roll_up_limits(key).items() if limits_before else ():
            self._roll_up(key, period, limits_before.get(period, -np.inf), limit)

    def replace_all(self, key: Key, stays: Sequence[Stay]) -> None:
        self._delete_within(key, -np.inf, np.inf)
        if all(after.start > before.end - _TOUCH or after.start == before.start for before, after in pairwise(stays)):
            self._insert(key, [stay for stay in stays if stay.end > stay.start], is_estimate=False)
        else:
            self.add(key, stays)

    def extent(self, key: Key, until: float = np.inf) -> tuple[float, float] | None:
        query = f"SELECT start FROM {self._name} WHERE grp = ? AND device = ? AND end < ? ORDER BY end LIMIT 1"
        first = self._execute(query, (*key, until)).fetchone()
        return (first[0], self._latest_end(key, until)) if first else None

    def _latest_end(self, key: Key, before: float) -> float:
        query = f"SELECT end FROM {self._name} WHERE grp = ? AND device = ? AND end < ? ORDER BY end DESC LIMIT 1"
        return (self._execute(query, (*key, before)).fetchone() or [-np.inf])[0]

    def _roll_up_limits(self, key: Key) -> dict[float, float]:
        """For each period, the midnight before which stays are summed by it. Empty while there are no stays."""
        days: list[float] = []  # the latest first
        while len(days) <= max(_ROLL_UPS.values()):
            end = self._latest_end(key, days[-1] if days else np.inf)
            if end == -np.inf:
                break
            days.append(end // _DAY * _DAY)
        return {period: days[age] if age < len(days) else -np.inf for period, age in _ROLL_UPS.items() if days}

    def read(self, key: Key, start: float, end: float, width: int, earlier: int) -> Stays:
        query = (
            f"SELECT {_COLUMNS} FROM {self._name} WHERE grp = ? AND device = ? AND end <= ? ORDER BY end DESC LIMIT ?"
        )
        rows = self._execute(query, (*key, start, earlier)).fetchall()[::-1]
        rows += self._overlapping(key, start, end)
        unknown = np.full(width, np.nan, "<f4").tobytes()
        means = np.frombuffer(b"".join(row[-1] if len(row[-1]) == len(unknown) else unknown for row in rows), "<f4")
        return Stays.of_rows([row[:-1] for row in rows], means.reshape(len(rows), width).astype(float))

    def _overlapping(self, key: Key, start: float, end: float) -> Iterator[tuple]:
        query = f"SELECT {_COLUMNS} FROM {self._name} WHERE grp = ? AND device = ? AND end > ? ORDER BY end"
        return takewhile(lambda row: row[0] < end, self._execute(query, (*key, start)))

    def _free_parts(self, key: Key, start: float, end: float) -> Iterator[tuple[float, float]]:
        for taken_start, taken_end, *_ in self._overlapping(key, start + _TOUCH, end - _TOUCH):
            if taken_start - start > _TOUCH:
                yield start, taken_start
            start = taken_end
        if end - start > _TOUCH:
            yield start, end

    def _delete_within(self, key: Key, start: float, end: float) -> None:
        within = "grp = ?1 AND device = ?2 AND end BETWEEN ?3 AND ?4 AND start >= ?3"
        self._execute(f"DELETE FROM {self._name} WHERE {within}", (*key, start, end))

    def _insert(self, key: Key, stays: Sequence[Stay], is_estimate: bool) -> None:
        def row(stay: Stay) -> tuple:
            figures = stay.start, stay.end, stay.mode, stay.seconds, stay.starts, stay.longest, stay.fingerprint
            return *key, *figures, is_estimate, np.array(stay.means, "<f4").tobytes()

        statement = f"REPLACE INTO {self._name} (grp, device, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._connection.executemany(statement, map(row, stays))

    def _roll_up(self, key: Key, period: float, start: float, end: float) -> None:
        rows = [row for row in self._overlapping(key, start, end) if row[0] >= start and row[1] <= end]
        self._delete_within(key, start, end)
        for is_estimate, alike in groupby(rows, lambda row: row[7]):
            stays = (Stay(*row[:6], np.frombuffer(row[8], "<f4").tolist(), row[6]) for row in alike)  # type: ignore[call-arg]
            self._insert(key, summed_by(period, stays), is_estimate)


def _part_of(stay: Stay, start: float, end: float) -> Stay:
    share = (end - start) / (stay.end - stay.start)
    starts = round(stay.starts * share) if stay.starts > 1 else stay.starts * (start == stay.start)
    return replace(stay, start=start, end=end, seconds=stay.seconds * share, starts=starts)
