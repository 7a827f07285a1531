"""The alarms. One is known by its device, its start and what was watched, so it counts once however often it comes."""

import sqlite3
from collections.abc import Iterator, Sequence
from enum import IntEnum
from math import inf
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from modeswarm_edge.protocol.journal import QUIET_KIND, Alarm, Batch, watch_of

_KEPT_ALARMS = 100_000  # of feeds, over all groups; older ones are dropped, unless they are open or have a note


class Origin(IntEnum):
    """The numbers are stored."""

    FEED = 0
    RECORDING = 1
    WITHDRAWN = 2  # the present settings do not raise it in its recording, but the user has noted something on it


# A feed and a recording of the same time raise the same alarm. People were told of the feed's, so that one is listed.
_IS_REPEAT = f"""origin = {Origin.RECORDING:d} AND noted_from IS NULL AND EXISTS (
    SELECT 1 FROM alarms AS told WHERE told.origin = {Origin.FEED:d}
    AND (told.grp, told.device, told.watch) = (alarms.grp, alarms.device, alarms.watch)
    AND told.start <= coalesce(alarms.end, 1e99) AND coalesce(told.end, 1e99) >= alarms.start)"""


_IS_WANTED = f"""grp = ?1 AND instr(lower(device), lower(?2)) AND ?3 IN ('', device)
    AND (end IS NULL OR end >= ?4) AND start <= ?5 AND NOT ({_IS_REPEAT})"""


class Wanted(NamedTuple):
    search: str = ""  # in the device's id
    device: str = ""  # the whole id
    start: float = -inf
    end: float = inf


class StoredAlarm(NamedTuple):
    id: int
    device: str
    alarm: Alarm
    acknowledged: bool
    note: str
    origin: Origin


class News(NamedTuple):
    alarm: Alarm
    is_new: bool  # no earlier message told of this alarm


class AlarmTable:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._execute = connection.execute

    def put(self, group: str, device: str, batch: Batch, now: float) -> list[News]:
        """Returns those that have started or ended since they were last seen. The caller commits."""
        of_feed = f"grp = ? AND device = ? AND origin = {Origin.FEED:d}"
        listed = {(alarm.start, watch_of(alarm)) for alarm in batch.alarms}
        lost = [  # a gateway that has lost its journal will never end them
            replace(each.alarm, end=max(now, each.alarm.start))
            for each in self._select(f"{of_feed} AND end IS NULL", group, device)
            if (each.alarm.start, watch_of(each.alarm)) not in listed and batch.leaves_out_as_ended(each.alarm, now)
        ]
        news = []
        for alarm in (*lost, *batch.alarms):
            query = f"SELECT id, end FROM alarms WHERE {of_feed} AND start = ? AND watch = ?"
            known = self._execute(query, (group, device, alarm.start, watch_of(alarm))).fetchone()
            if not known:
                self._insert(group, device, alarm, Origin.FEED)
            elif known[1] is None:
                self._update(known[0], alarm, Origin.FEED)
            if not known or (known[1] is None and alarm.end is not None):
                news.append(News(alarm, is_new=not known))
        return news

    def replace_recorded(self, group: str, device: str, alarms: Sequence[Alarm]) -> None:
        """A note goes to the new alarm that shares most of the time for which it was made. The caller commits."""
        query = f"""SELECT id, watch, start, noted_from, noted_to FROM alarms
            WHERE grp = ? AND device = ? AND origin != {Origin.FEED:d} ORDER BY noted_from IS NULL, id"""
        unplaced = {(alarm.start, watch_of(alarm)): alarm for alarm in alarms}
        for number, watch, start, noted_from, noted_to in self._execute(query, (group, device)).fetchall():
            key = (start, watch) if noted_from is None else _most_within(unplaced, watch, noted_from, noted_to)
            if key in unplaced:
                self._update(number, unplaced.pop(key), Origin.RECORDING)
            elif noted_from is None:
                self._execute("DELETE FROM alarms WHERE id = ?", (number,))
            else:
                self._execute("UPDATE alarms SET origin = ? WHERE id = ?", (Origin.WITHDRAWN, number))
        for alarm in unplaced.values():
            self._insert(group, device, alarm, Origin.RECORDING)

    def delete_of_feed(self, group: str, device: str) -> None:
        """The caller commits."""
        self._execute("DELETE FROM alarms WHERE grp = ? AND device = ? AND origin = ?", (group, device, Origin.FEED))

    def drop_oldest(self) -> None:
        oldest = "SELECT id FROM alarms WHERE origin = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        with self._connection:
            statement = f"DELETE FROM alarms WHERE end IS NOT NULL AND note = '' AND id IN ({oldest})"
            self._execute(statement, (Origin.FEED, _KEPT_ALARMS))

    def all_open(self) -> Iterator[tuple[str, str, Alarm]]:
        query = "SELECT grp, device, alarm FROM alarms WHERE end IS NULL AND origin != ?"
        for group, device, text in self._execute(query, (Origin.WITHDRAWN,)):
            yield group, device, msgspec.json.decode(text, type=Alarm)

    def find(self, group: str, number: int) -> StoredAlarm | None:
        return next(self._select("grp = ? AND id = ?", group, number), None)

    def latest(self, group: str, wanted: Wanted, most: int) -> list[StoredAlarm]:
        """The open ones first, then the newest."""
        order = "ORDER BY end IS NOT NULL, start DESC LIMIT ?"
        return list(self._select(f"{_IS_WANTED} {order}", group, *wanted, most))

    def count(self, group: str, wanted: Wanted) -> tuple[int, int]:
        """Of the alarms that are raised, without the notices of wear: all, and the open ones."""
        is_alarm = f"origin != {Origin.WITHDRAWN:d} AND watch != '{QUIET_KIND}'"
        query = f"SELECT count(*), count(*) - count(end) FROM alarms WHERE {_IS_WANTED} AND {is_alarm}"
        return self._execute(query, (group, *wanted)).fetchone()

    def annotate(self, number: int, acknowledged: bool, note: str) -> None:
        span = "noted_from = start, noted_to = end" if acknowledged or note else "noted_from = NULL, noted_to = NULL"
        with self._connection:
            statement = f"UPDATE alarms SET acknowledged = ?, note = ?, {span} WHERE id = ?"
            self._execute(statement, (acknowledged, note, number))
            self._execute(
                "DELETE FROM alarms WHERE id = ? AND origin = ? AND noted_from IS NULL", (number, Origin.WITHDRAWN)
            )

    def _insert(self, group: str, device: str, alarm: Alarm, origin: Origin) -> None:
        statement = "INSERT INTO alarms (grp, device, watch, start, end, alarm, origin) VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._execute(statement, (group, device, watch_of(alarm), alarm.start, alarm.end, _text(alarm), origin))

    def _update(self, number: int, alarm: Alarm, origin: Origin) -> None:
        statement = "UPDATE alarms SET start = ?, end = ?, alarm = ?, origin = ? WHERE id = ?"
        self._execute(statement, (alarm.start, alarm.end, _text(alarm), origin, number))

    def _select(self, condition: str, *values: object) -> Iterator[StoredAlarm]:
        query = f"SELECT id, device, alarm, acknowledged, note, origin FROM alarms WHERE {condition}"
        for number, device, text, acknowledged, note, origin in self._execute(query, values).fetchall():
            alarm = msgspec.json.decode(text, type=Alarm)
            yield StoredAlarm(number, device, alarm, bool(acknowledged), note, Origin(origin))


def _text(alarm: Alarm) -> str:
    return msgspec.json.encode(alarm).decode()


def _most_within(
    alarms: dict[tuple[float, str], Alarm], watch: str, start: float, end: float | None
) -> tuple[float, str] | None:
    """The key of the alarm that shares most of this time. An end of None is open."""

    def shared(key: tuple[float, str]) -> float:
        ends = (inf if each is None else each for each in (end, alarms[key].end))
        return min(ends) - max(start, alarms[key].start)

    return max((key for key in alarms if key[1] == watch and shared(key) >= 0), key=shared, default=None)
