"""The alarms. One is known by its device, its start and what was watched, so it counts once however often it comes."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from math import inf
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm, watch_of
from modeswarm_edge.protocol.journal import Batch
from modeswarm_host.alarms.incidents import Member


class Origin(IntEnum):
    """The numbers are stored."""

    FEED = 0  # it was raised live, so it is a record, and stays whatever is edited
    RECORDING = 1
    ARCHIVE = 3  # a gateway found it afterwards


# Several origins may have the same alarm. People were told of the feed's, so that one is listed.
_IS_REPEAT = f"""origin != {Origin.FEED:d} AND noted_from IS NULL AND EXISTS (
    SELECT 1 FROM alarms AS told WHERE told.origin IN ({Origin.FEED:d}, {Origin.RECORDING:d})
    AND told.origin < alarms.origin AND NOT told.is_withdrawn
    AND (told.grp, told.device, told.watch) = (alarms.grp, alarms.device, alarms.watch)
    AND told.start <= coalesce(alarms.end, 1e99) AND coalesce(told.end, 1e99) >= alarms.start)"""
_UNSORTED = "INDEXED BY unsorted_alarms WHERE grp = ? AND device = ? AND incident IS NULL"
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
    is_withdrawn: bool  # the present plan does not raise it, but the user has noted something on it


class AlarmTable:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._execute = connection.execute

    def put(self, group: str, device: str, batch: Batch, now: float) -> list[Alarm]:
        """Store the alarms of a feed, and return the new ones. The caller commits."""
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
                self._insert(group, device, alarm, Origin.FEED, judging=0)
                news.append(alarm)
            elif known[1] is None:
                self._update(known[0], alarm, judging=0)
        return news

    def put_found(self, group: str, device: str, alarms: Sequence[Alarm], origin: Origin, judging: int) -> None:
        """Store alarms that the plan with this `judging` finds in past readings. The caller commits.

        One takes the place of an earlier plan's that has the same start, or that has a note for some of its time.
        A note never passes between a fault and a mode that is not accepted.
        """
        unplaced = {(alarm.start, watch_of(alarm)): alarm for alarm in alarms}
        if not unplaced:
            return
        first, last = min(unplaced)[0], max(inf if alarm.end is None else alarm.end for alarm in alarms)
        query = """SELECT id, watch, start, noted_from, noted_to, judging, alarm FROM alarms
            WHERE grp = ? AND device = ? AND origin = ? AND (noted_from IS NOT NULL OR start BETWEEN ? AND ?)
            ORDER BY noted_from IS NULL, id"""
        rows = self._execute(query, (group, device, origin, first, last)).fetchall()
        for number, watch, start, noted_from, noted_to, found_by, text in rows:
            is_placed = noted_from is None or found_by == judging
            key = (start, watch) if is_placed else _most_within(unplaced, watch, noted_from, noted_to)
            if key in unplaced and (noted_from is None or _is_of_mode(text) == (unplaced[key].kind == "mode")):
                self._update(number, unplaced.pop(key), judging)
        for alarm in unplaced.values():
            self._insert(group, device, alarm, origin, judging)

    def withdraw_others(self, group: str, device: str, origin: Origin, judging: int, since: float = -inf) -> None:
        """Remove the alarms that this plan has not found. Those with a note stay, as withdrawn. The caller commits."""
        others = "grp = ? AND device = ? AND origin = ? AND judging != ? AND start >= ?"
        given = group, device, origin, judging, since
        self._execute(f"DELETE FROM alarms WHERE {others} AND noted_from IS NULL", given)
        self._execute(f"UPDATE alarms SET is_withdrawn = 1, judging = 0 WHERE {others}", given)

    def replace_recorded(self, group: str, device: str, alarms: Sequence[Alarm]) -> None:
        """Store the alarms of a device's recordings, in place of the earlier ones. The caller commits."""
        own = group, device, Origin.RECORDING
        self._execute("UPDATE alarms SET judging = 0 WHERE grp = ? AND device = ? AND origin = ?", own)
        self.put_found(group, device, alarms, Origin.RECORDING, judging=1)
        self.withdraw_others(*own, judging=1)

    def delete_of_feed(self, group: str, device: str) -> None:
        """Delete the alarms of a device's feed. The caller commits."""
        statement = "DELETE FROM alarms WHERE grp = ? AND device = ? AND origin != ?"
        self._execute(statement, (group, device, Origin.RECORDING))

    def all_open(self) -> Iterator[tuple[str, str, Alarm]]:
        query = "SELECT grp, device, alarm FROM alarms WHERE end IS NULL AND NOT is_withdrawn"
        for group, device, text in self._execute(query):
            yield group, device, msgspec.json.decode(text, type=Alarm)

    def find(self, group: str, number: int) -> StoredAlarm | None:
        return next(self._select("grp = ? AND id = ?", group, number), None)

    def latest(self, group: str, wanted: Wanted, most: int) -> list[StoredAlarm]:
        """Return the open alarms first, and then the newest."""
        order = "ORDER BY end IS NOT NULL, start DESC LIMIT ?"
        return list(self._select(f"{_IS_WANTED} {order}", group, *wanted, most))

    def count(self, group: str, wanted: Wanted) -> tuple[int, int]:
        """Return how many alarms there are, and how many are open. Notices of wear do not count."""
        is_alarm = f"NOT is_withdrawn AND watch != '{QUIET_KIND}'"
        query = f"SELECT count(*), count(*) - count(end) FROM alarms WHERE {_IS_WANTED} AND {is_alarm}"
        return self._execute(query, (group, *wanted)).fetchone()

    def with_unsorted(self) -> list[tuple[str, str]]:
        """Return the group and the id of each device that has alarms which were never sorted into incidents."""
        return self._execute("SELECT DISTINCT grp, device FROM alarms WHERE incident IS NULL").fetchall()

    def first_unsorted(self, group: str, device: str) -> float:
        [start] = self._execute(f"SELECT min(start) FROM alarms {_UNSORTED}", (group, device)).fetchone()
        return inf if start is None else start

    def members(self, group: str, device: str, since: float) -> list[Member]:
        """Return the alarms that make incidents."""
        query = f"""SELECT id, alarm, origin = {Origin.FEED:d}, coalesce(incident, 0), acknowledged, note FROM alarms
            WHERE grp = ? AND device = ? AND start >= ? AND NOT is_withdrawn AND NOT ({_IS_REPEAT})"""
        return [
            Member(number, msgspec.json.decode(text, type=Alarm), bool(is_live), incident, bool(acknowledged), note)
            for number, text, is_live, incident, acknowledged, note in self._execute(query, (group, device, since))
        ]

    def sort_into(self, group: str, device: str, incidents: Mapping[int, int]) -> None:
        """Note the incident of each of these alarms. The device's other new ones have none. The caller commits."""
        rows = [(incident, number) for number, incident in incidents.items()]
        self._connection.executemany("UPDATE alarms SET incident = ? WHERE id = ?", rows)
        self._execute(
            f"UPDATE alarms SET incident = 0 WHERE id IN (SELECT id FROM alarms {_UNSORTED})", (group, device)
        )

    def annotate(self, number: int, acknowledged: bool, note: str) -> None:
        """Store an alarm's acknowledgement and note. The caller commits."""
        span = "noted_from = start, noted_to = end" if acknowledged or note else "noted_from = NULL, noted_to = NULL"
        statement = f"UPDATE alarms SET acknowledged = ?, note = ?, {span} WHERE id = ?"
        self._execute(statement, (acknowledged, note, number))
        self._execute("DELETE FROM alarms WHERE id = ? AND is_withdrawn AND noted_from IS NULL", (number,))

    def _insert(self, group: str, device: str, alarm: Alarm, origin: Origin, judging: int) -> None:
        columns = "grp, device, watch, start, end, alarm, origin, judging"
        row = group, device, watch_of(alarm), alarm.start, alarm.end, _text(alarm), origin, judging
        self._execute(f"INSERT INTO alarms ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _update(self, number: int, alarm: Alarm, judging: int) -> None:
        statement = "UPDATE alarms SET start = ?, end = ?, alarm = ?, judging = ?, is_withdrawn = 0 WHERE id = ?"
        self._execute(statement, (alarm.start, alarm.end, _text(alarm), judging, number))

    def _select(self, condition: str, *values: object) -> Iterator[StoredAlarm]:
        query = f"SELECT id, device, alarm, acknowledged, note, origin, is_withdrawn FROM alarms WHERE {condition}"
        for number, device, text, acknowledged, note, origin, is_withdrawn in self._execute(query, values).fetchall():
            alarm = msgspec.json.decode(text, type=Alarm)
            yield StoredAlarm(number, device, alarm, bool(acknowledged), note, Origin(origin), bool(is_withdrawn))


def _text(alarm: Alarm) -> str:
    return msgspec.json.encode(alarm).decode()


def _is_of_mode(text: str) -> bool:
    return msgspec.json.decode(text, type=Alarm).kind == "mode"


def _most_within(
    alarms: dict[tuple[float, str], Alarm], watch: str, start: float, end: float | None
) -> tuple[float, str] | None:
    """Return the key of the alarm that shares most of this time. An end of None is open."""

    def shared(key: tuple[float, str]) -> float:
        ends = (inf if each is None else each for each in (end, alarms[key].end))
        return min(ends) - max(start, alarms[key].start)

    return max((key for key in alarms if key[1] == watch and shared(key) >= 0), key=shared, default=None)
