"""Each device's usage by the day, worked out ahead. It can all be made again from the history."""

import sqlite3
from collections.abc import Iterable

from modeswarm_host.history.usage import Tally


class DaySumTable:
    """`labelling` names all that the sums depend on, beside the stays: the model and the time zone."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def valid_until(self, group: str, device: str, labelling: str) -> float:
        query = "SELECT until FROM summed WHERE (grp, device, labelling) = (?, ?, ?)"
        return (self._connection.execute(query, (group, device, labelling)).fetchone() or [0.0])[0]

    def outdate(self, group: str, device: str, time: float) -> None:
        """The history has changed from this time on. The caller commits."""
        self._connection.execute(
            "UPDATE summed SET until = min(until, ?) WHERE (grp, device) = (?, ?)", (time, group, device)
        )

    def replace(self, group: str, device: str, labelling: str, start: float, end: float, days: Iterable[Tally]) -> None:
        rows = [(group, device, *day) for day in days]
        with self._connection as connection:
            connection.execute(
                "DELETE FROM day_sums WHERE grp = ? AND device = ? AND start >= ?", (group, device, start)
            )
            connection.executemany("INSERT INTO day_sums VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            connection.execute("REPLACE INTO summed VALUES (?, ?, ?, ?)", (group, device, labelling, end))

    def read(self, group: str, device: str, start: float, end: float, are_days_apart: bool) -> list[Tally]:
        figures = (
            "min(start), mode, sum(seconds), sum(starts), max(longest), sum(energy), max(is_estimate), sum(relabelled)"
        )
        days = "grp = ? AND device = ? AND start >= ? AND start < ?"
        query = f"SELECT {figures} FROM day_sums WHERE {days} GROUP BY {'start, ' * are_days_apart}mode"
        return list(map(Tally._make, self._connection.execute(query, (group, device, start, end))))
