"""The devices' stays. No two spans of one device overlap, so a stay counts once however often it comes."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

import numpy as np
from msgspec.structs import replace

from modeswarm_edge.judging.stays import summed_by
from modeswarm_edge.protocol.journal import Stay
from modeswarm_host.history.stays import Stays

_DAY = 86_400.0
# Stays are summed by the hour once they are 35 days older than the device's latest, and by the day after 400 days.
_ROLL_UPS = {3600.0: 35 * _DAY, _DAY: 400 * _DAY}
_TOUCH = 0.002  # seconds; times are rounded as they travel
_COLUMNS = "start, end, mode, seconds, starts, longest, means, is_estimate"

Key = tuple[str, str]  # the group and the device


class HistoryTable:
    """Its caller commits."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def add(self, group: str, device: str, stays: Sequence[Stay], is_estimate: bool = False) -> None:
        """A span replaces those that lie within it, as it does when it has grown. Otherwise what is stored stands."""
        key = group, device
        _, latest_before = self.extent(group, device) or (0, None)
        for (start, end), same_span in groupby(stays, lambda stay: (stay.start, stay.end)):
            by_mode = {stay.mode: stay for stay in same_span}
            if end - start <= _TOUCH:
                continue
            self._delete_within(key, start - _TOUCH, end + _TOUCH)
            for free_start, free_end in list(self._free_parts(key, start, end)):
                self._insert(key, [_part_of(stay, free_start, free_end) for stay in by_mode.values()], is_estimate)
        latest = max((stay.end for stay in stays), default=0)
        if latest_before is not None and latest // _DAY > latest_before // _DAY:
            for period, age in _ROLL_UPS.items():
                self._roll_up(key, period, (latest_before - age) // _DAY * _DAY, (latest - age) // _DAY * _DAY)

    def clear(self, group: str, device: str) -> None:
        self._delete_within((group, device), -np.inf, np.inf)

    def extent(self, group: str, device: str) -> tuple[float, float] | None:
        query = "SELECT start, end FROM history WHERE grp = ? AND device = ? ORDER BY end {} LIMIT 1"
        first, last = (self._execute(query.format(order), (group, device)).fetchone() for order in ("ASC", "DESC"))
        return (first[0], last[1]) if first else None

    def read(self, group: str, device: str, start: float, end: float, width: int) -> Stays:
        """Those that overlap this time."""
        rows = list(self._overlapping((group, device), start, end))
        figures = np.array([(*row[:6], row[7]) for row in rows], float).reshape(-1, 7).T
        unknown = np.full(width, np.nan, "<f4").tobytes()
        means = np.frombuffer(b"".join(row[6] if len(row[6]) == len(unknown) else unknown for row in rows), "<f4")
        starts, ends, modes, seconds, counts, longest, is_estimate = figures
        means = means.reshape(len(rows), width).astype(float)
        return Stays(starts, ends, modes.astype(int), seconds, counts.astype(int), longest, means, is_estimate > 0)

    def _overlapping(self, key: Key, start: float, end: float) -> Iterator[tuple]:
        query = f"SELECT {_COLUMNS} FROM history WHERE grp = ? AND device = ? AND end > ? ORDER BY end"
        return takewhile(lambda row: row[0] < end, self._execute(query, (*key, start)))

    def _free_parts(self, key: Key, start: float, end: float) -> Iterator[tuple[float, float]]:
        for taken_start, taken_end, *_ in self._overlapping(key, start + _TOUCH, end - _TOUCH):
            if taken_start - start > _TOUCH:
                yield start, taken_start
            start = taken_end
        if end - start > _TOUCH:
            yield start, end

    def _delete_within(self, key: Key, start: float, end: float) -> None:
        statement = "DELETE FROM history WHERE grp = ?1 AND device = ?2 AND end BETWEEN ?3 AND ?4 AND start >= ?3"
        self._execute(statement, (*key, start, end))

    def _insert(self, key: Key, stays: Sequence[Stay], is_estimate: bool) -> None:
        for stay in stays:
            figures = stay.start, stay.end, stay.mode, stay.seconds, stay.starts, stay.longest
            row = *key, *figures, np.array(stay.means, "<f4").tobytes(), is_estimate
            self._execute("REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _roll_up(self, key: Key, period: float, start: float, end: float) -> None:
        rows = [row for row in self._overlapping(key, start, end) if row[0] >= start and row[1] <= end]
        self._delete_within(key, start, end)
        for is_estimate, alike in groupby(rows, lambda row: row[7]):
            stays = (Stay(*row[:6], np.frombuffer(row[6], "<f4").tolist()) for row in alike)  # type: ignore[call-arg]
            self._insert(key, summed_by(period, stays), is_estimate)


def _part_of(stay: Stay, start: float, end: float) -> Stay:
    share = (end - start) / (stay.end - stay.start)
    starts = round(stay.starts * share) if stay.starts > 1 else stay.starts * (start == stay.start)
    return replace(stay, start=start, end=end, seconds=stay.seconds * share, starts=starts)
