"""The alarms. One is known by its device, its start and what was watched, so it counts once however often it comes."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from modeswarm_edge.protocol.journal import Alarm, watch_of

_KEPT_ALARMS = 100_000  # over all groups; older ones that have ended are dropped


class StoredAlarm(NamedTuple):
    id: int
    device: str
    alarm: Alarm
    acknowledged: bool = False
    note: str = ""


class News(NamedTuple):
    alarm: Alarm
    is_first: bool  # word of this alarm


class AlarmTable:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def put(self, group: str, device: str, alarms: Sequence[Alarm], is_whole: bool, now: float) -> list[News]:
        """Returns those that have started or ended since they were last seen. The caller commits."""
        execute = self._connection.execute
        if is_whole:  # a gateway that has lost its journal will never end them
            listed = {(alarm.start, watch_of(alarm)) for alarm in alarms}
            stored = (each.alarm for each in self._select("grp = ? AND device = ? AND end IS NULL", group, device))
            lost = [alarm for alarm in stored if (alarm.start, watch_of(alarm)) not in listed]
            alarms = [*(replace(alarm, end=max(now, alarm.start)) for alarm in lost), *alarms]
        news = []
        for alarm in alarms:
            key = group, device, alarm.start, watch_of(alarm)
            known = execute(
                "SELECT id, end FROM alarms WHERE (grp, device, start, watch) = (?, ?, ?, ?)", key
            ).fetchone()
            text = msgspec.json.encode(alarm).decode()
            if not known:
                insert = "INSERT INTO alarms (grp, device, start, watch, end, alarm) VALUES (?, ?, ?, ?, ?, ?)"
                newest = execute(insert, (*key, alarm.end, text)).lastrowid or 0
                execute("DELETE FROM alarms WHERE id <= ? AND end IS NOT NULL", (newest - _KEPT_ALARMS,))
            elif known[1] is None:
                execute("UPDATE alarms SET end = ?, alarm = ? WHERE id = ?", (alarm.end, text, known[0]))
            if not known or (known[1] is None and alarm.end is not None):
                news.append(News(alarm, is_first=not known))
        return news

    def keep_only(self, group: str, device: str, alarms: Sequence[Alarm]) -> None:
        """The caller commits."""
        kept = {(alarm.start, alarm.end) for alarm in alarms}
        stored = self._select("grp = ? AND device = ?", group, device)
        gone = [(each.id,) for each in stored if (each.alarm.start, each.alarm.end) not in kept]
        self._connection.executemany("DELETE FROM alarms WHERE id = ?", gone)

    def all_open(self) -> Iterator[tuple[str, str, Alarm]]:
        for group, device, text in self._connection.execute("SELECT grp, device, alarm FROM alarms WHERE end IS NULL"):
            yield group, device, msgspec.json.decode(text, type=Alarm)

    def find(self, group: str, number: int) -> StoredAlarm | None:
        return next(self._select("grp = ? AND id = ?", group, number), None)

    def latest(self, group: str, search: str, start: float, end: float, most: int) -> list[StoredAlarm]:
        """Those in this time, of the devices whose id contains `search`: the open ones first, then the newest."""
        condition = "grp = ? AND instr(lower(device), lower(?)) AND start <= ? AND (end IS NULL OR end >= ?)"
        order = "ORDER BY end IS NOT NULL, start DESC LIMIT ?"
        return list(self._select(f"{condition} {order}", group, search, end, start, most))

    def annotate(self, number: int, acknowledged: bool, note: str) -> None:
        with self._connection as connection:
            connection.execute(
                "UPDATE alarms SET acknowledged = ?, note = ? WHERE id = ?", (acknowledged, note, number)
            )

    def _select(self, condition: str, *values: object) -> Iterator[StoredAlarm]:
        query = f"SELECT id, device, alarm, acknowledged, note FROM alarms WHERE {condition}"
        for number, device, text, acknowledged, note in self._connection.execute(query, values).fetchall():
            yield StoredAlarm(number, device, msgspec.json.decode(text, type=Alarm), bool(acknowledged), note)
