"""The incidents. A device's open ones are brought up to date when its alarms or its days arrive."""

import sqlite3
from collections.abc import Callable, Iterator
from math import inf

import msgspec

from modeswarm_host.alarms.incidents import Circumstances, Incident, follow_incidents
from modeswarm_host.storage.alarms import AlarmTable, Wanted

_IS_WANTED = """grp = ?1 AND instr(lower(device), lower(?2)) AND ?3 IN ('', device)
    AND (end IS NULL OR end >= ?4) AND start <= ?5"""
_decode = msgspec.json.Decoder(Incident).decode


class IncidentTable:
    """The caller commits."""

    def __init__(self, connection: sqlite3.Connection, alarms: AlarmTable) -> None:
        self._connection = connection
        self._execute = connection.execute
        self._alarms = alarms

    def renew(
        self,
        key: tuple[str, str],
        circumstances_since: Callable[[float], Circumstances],
        tell: Callable[[Incident], None],
        is_whole: bool,
    ) -> None:
        """Follow the incidents that may still change, or with `is_whole` all. `tell` sees each before it is stored."""
        [unfinished] = self._execute(
            "SELECT min(start) FROM incidents WHERE grp = ? AND device = ? AND NOT is_final", key
        ).fetchone()
        since = -inf if is_whole else min(self._alarms.first_unsorted(*key), inf if unfinished is None else unfinished)
        if since == inf:
            return
        own = "grp = ? AND device = ? AND start >= ?"
        stored = {each.id: each for each in self._select(own, *key, since)}
        members = self._alarms.members(*key, since)
        members = [each for each in members if is_whole or not each.incident or each.incident in stored]
        first = min((each.alarm.start for each in members), default=inf)
        incidents = follow_incidents(key[1], members, circumstances_since(first), stored) if members else []
        gone = stored.keys() - {each.id for each in incidents}
        self._connection.executemany("DELETE FROM incidents WHERE id = ?", [(number,) for number in gone])
        for each in incidents:
            tell(each)
            record = msgspec.json.encode(each)
            if each.id not in stored or record != msgspec.json.encode(stored[each.id]):
                row = each.id, *key, each.worst.kind, each.start, each.end, each.severity, each.is_final, record
                self._execute("REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        before = {each.number: each.incident for each in members}
        self._alarms.sort_into(*key, {n: each.id for each in incidents for n in each.numbers if before[n] != each.id})

    def forget_what_was_seen(self, group: str, number: int) -> None:
        """Forget how bad the incident was when it was acknowledged, since it is being acknowledged again."""
        if incident := self.find(group, number):
            incident.seen_severity = 0.0
            self._execute("UPDATE incidents SET record = ? WHERE id = ?", (msgspec.json.encode(incident), number))

    def find(self, group: str, number: int) -> Incident | None:
        return next(self._select("grp = ? AND id = ?", group, number), None)

    def open_of_modes(self, group: str) -> list[Incident]:
        return list(self._select("grp = ? AND end IS NULL AND kind = 'mode'", group))

    def listed(self, group: str, wanted: Wanted, most: int) -> list[Incident]:
        """Return the open ones first, and then the worst."""
        return list(
            self._select(f"{_IS_WANTED} ORDER BY end IS NOT NULL, severity DESC, id LIMIT ?", group, *wanted, most)
        )

    def count(self, group: str, wanted: Wanted) -> tuple[int, int]:
        """Return how many there are, and how many are open."""
        query = f"SELECT count(*), count(*) - count(end) FROM incidents WHERE {_IS_WANTED}"
        return self._execute(query, (group, *wanted)).fetchone()

    def _select(self, condition: str, *values: object) -> Iterator[Incident]:
        return (
            _decode(text)
            for [text] in self._execute(f"SELECT record FROM incidents WHERE {condition}", values).fetchall()
        )
