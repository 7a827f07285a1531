"""The host's database. A group's changes are written in one transaction, before anyone is shown them."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.baseline import decode_baseline, encode_baseline
from modeswarm_edge.protocol.evidence import decode_evidence
from modeswarm_edge.protocol.journal import QUIET_KIND, Batch
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.fleet.changes import Changes, Sighting
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.kept import KeptEvidence, KeptSnapshot
from modeswarm_host.fleet.modes import Event
from modeswarm_host.fleet.notices import Notice, alarm_notice, status_notice
from modeswarm_host.fleet.recordings import Recordings
from modeswarm_host.storage import records
from modeswarm_host.storage.alarms import AlarmTable
from modeswarm_host.storage.day_sums import DaySumTable
from modeswarm_host.storage.history import History
from modeswarm_host.storage.migrations import MIGRATIONS
from modeswarm_host.storage.notices import NoticeTable

log = logging.getLogger(__name__)
T = TypeVar("T")

_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_KEPT_ROWS = {"events": 2_000, "stays": 200_000}  # for each group

VERSION = len(MIGRATIONS)


class Damaged(Refusal):
    pass


class Database:
    """For one thread at a time. Others may read the file meanwhile, as a backup does."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._connection = sqlite3.connect(path, check_same_thread=False, timeout=1)
            self._open()
        except sqlite3.Error as error:
            if hasattr(self, "_connection"):
                self.close()
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cure = "another host is using it" if busy else "give a backup to `modeswarm restore`, or move it away"
            kind = Damaged if error.sqlite_errorcode & 0xFF in _DAMAGE_CODES else Refusal
            raise kind(f"{path} cannot be opened ({error}): {cure}. --state names another folder") from error
        self.history = History(self._connection)
        self.day_sums = DaySumTable(self._connection)
        self.alarms = AlarmTable(self._connection)
        self.notices = NoticeTable(self._connection)

    def _open(self) -> None:
        connection = self._connection
        [version] = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            cause = f"{self._path} has version {version}, and this release reads up to {VERSION}"
            raise Refusal(f"{cause}; upgrade modeswarm")
        [verdict] = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            self.close()
            raise Damaged(f"{self._path} is damaged; give a backup to `modeswarm restore`, or move it away")
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; BEGIN EXCLUSIVE; COMMIT;")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def close(self) -> None:
        self._connection.close()

    def load(self) -> dict[str, Group]:
        query = self._connection.execute
        registries = query("SELECT name, ledger FROM groups ORDER BY rowid")
        groups = {name: Group(name, records.decode_registry(text)) for name, text in registries}
        for name, device, text in query("SELECT grp, device, record FROM members"):
            groups[name].devices[device] = records.decode_device(text)
        for name, device, evidence, message in self._messages("evidence", decode_evidence):
            groups[name].evidence[device] = KeptEvidence.of(evidence, message)
        for name, device, snapshot, message in self._messages("snapshots", decode_snapshot):
            groups[name].snapshots[device] = KeptSnapshot.of(snapshot, message)
            groups[name].pair_with_evidence(device)
        for name, device, parts, is_learned, *messages in query("SELECT * FROM uploads"):
            kept = self._kept_upload(device, *messages)
            groups[name].recordings[device] = Recordings(records.decode_parts(parts), kept, bool(is_learned and kept))
        for name, device, norms, _ in self._messages("own_norms", decode_baseline):
            groups[name].own_norms[device] = norms
        for name, device, alarm in self.alarms.all_open():
            groups[name].open_alarms.setdefault(device, []).append(alarm)
        return groups

    def _messages(self, table: str, decode: Callable[[bytes], T]) -> Iterator[tuple[str, str, T, bytes]]:
        for name, device, message in self._connection.execute(f"SELECT grp, device, message FROM {table}"):
            try:
                yield name, device, decode(message), message
            except Refusal as error:
                log.warning("%s, device %r: %s; its next one will replace it", self._path, device, error)

    def _kept_upload(self, device: str, snapshot: bytes | None, evidence: bytes | None) -> KeptSnapshot | None:
        try:
            return KeptSnapshot.decoded(snapshot, evidence) if snapshot else None
        except Refusal as error:
            log.warning("%s, device %r: %s; its recordings are learned again", self._path, device, error)
            return None

    def save(self, group: Group, now: float) -> None:
        changes, name, devices = group.changes, group.name, group.devices
        with self._connection as connection:
            if changes.registry:
                connection.execute(
                    "INSERT INTO groups VALUES (?, ?) ON CONFLICT DO UPDATE SET ledger = excluded.ledger",
                    (name, records.encode_registry(group.registry)),
                )
            connection.executemany(
                "DELETE FROM members WHERE grp = ? AND device = ?",
                [(name, device) for device in changes.devices if device not in devices],
            )
            connection.executemany(
                "INSERT INTO members VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record",
                [(name, each, records.encode_device(devices[each])) for each in changes.devices if each in devices],
            )
            for device in changes.removed_feeds & devices.keys():
                self._delete_feed(name, device)
            for device in changes.recordings & devices.keys():
                self._save_recordings(name, device, group.recordings.get(device))
            for device in changes.rejudged.keys() & devices.keys():
                self.history.recorded.replace_all((name, device), changes.rejudged[device].stays)
                self.alarms.replace_recorded(name, device, changes.rejudged[device].alarms)
                self.day_sums.outdate(name, device, 0)
            for table, messages in {"snapshots": changes.snapshots, "evidence": changes.evidence}.items():
                connection.executemany(
                    f"REPLACE INTO {table} VALUES (?, ?, ?)",
                    [(name, device, message) for device, message in messages.items() if device in devices],
                )
            self._append("events", name, [(at, e.kind, e.mode, e.other, e.device) for at, e in changes.events])
            self._append("stays", name, [(s.since, s.device, s.mode) for s in changes.stays if s.device in devices])
            for device in changes.batches.keys() & devices.keys():
                self._save_batch(group, device, now)
            for device in changes.own_norms & devices.keys():
                connection.execute("DELETE FROM own_norms WHERE grp = ? AND device = ?", (name, device))
                if own := group.own_norms.get(device):
                    connection.execute("INSERT INTO own_norms VALUES (?, ?, ?)", (name, device, encode_baseline(own)))
            for device in changes.unjudged.keys() & devices.keys():
                for alarm, _ in self.alarms.put(name, device, Batch(1, 0, alarms=changes.unjudged[device]), now):
                    self.notices.add(alarm_notice(group, device, alarm, now), now)
            for device in changes.unshelved & devices.keys():
                for alarm in group.open_alarms.get(device, []) if devices[device].has_feed else ():
                    self.notices.add(alarm_notice(group, device, alarm, now), now)
            for device in changes.statuses & devices.keys():
                self.notices.add(status_notice(group, device, now), now)
        group.changes = Changes()

    def _delete_feed(self, group: str, device: str) -> None:
        for table in ("snapshots", "evidence", "history", "stays"):
            self._connection.execute(f"DELETE FROM {table} WHERE grp = ? AND device = ?", (group, device))
        self.alarms.delete_of_feed(group, device)
        self.day_sums.outdate(group, device, 0)

    def _save_recordings(self, group: str, device: str, recordings: Recordings | None) -> None:
        self._connection.execute("DELETE FROM uploads WHERE grp = ? AND device = ?", (group, device))
        if recordings:
            kept = recordings.snapshot
            messages = kept and kept.payload, kept and kept.kept_evidence and kept.kept_evidence.payload
            row = group, device, records.encode_parts(recordings.parts), recordings.is_learned, *messages
            self._connection.execute("INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?)", row)

    def _save_batch(self, group: Group, device: str, now: float) -> None:
        batch = group.changes.batches[device]
        self.history.live.add((group.name, device), batch.stays, is_estimate=not group.devices[device].keeps_journal)
        if batch.stays:
            self.day_sums.outdate(group.name, device, min(stay.start for stay in batch.stays))
        for alarm, is_new in self.alarms.put(group.name, device, batch, now):
            self.notices.add(alarm_notice(group, device, alarm, now), now)
            if is_new and alarm.kind != QUIET_KIND:
                self._append("events", group.name, [(now, "unfamiliar", alarm.mode, None, device)])

    def add_notice(self, notice: Notice, now: float) -> None:
        with self._connection:
            self.notices.add(notice, now)

    def forgotten(self) -> set[tuple[str, str]]:
        """The group and the id of each device that the user has forgotten, and that has not been heard since."""
        return set(self._connection.execute("SELECT grp, device FROM forgotten"))

    def mark_forgotten(self, group: str, devices: Iterable[str], is_forgotten: bool) -> None:
        statement = (
            "REPLACE INTO forgotten VALUES (?, ?)"
            if is_forgotten
            else "DELETE FROM forgotten WHERE grp = ? AND device = ?"
        )
        with self._connection as connection:
            connection.executemany(statement, [(group, device) for device in devices])

    def delete_group(self, name: str) -> None:
        with self._connection as connection:
            connection.execute("DELETE FROM groups WHERE name = ?", (name,))

    def events(self, name: str, most: int) -> list[tuple[float, Event]]:
        """The newest first."""
        query = "SELECT at, kind, mode, other, device FROM events WHERE grp = ? ORDER BY n DESC LIMIT ?"
        return [(at, Event(*event)) for at, *event in self._connection.execute(query, (name, most))]

    def stays(self, name: str, device: str, most: int) -> list[Sighting]:
        """The device's last stays, the oldest first."""
        query = "SELECT at, mode FROM stays WHERE grp = ? AND device = ? ORDER BY n DESC LIMIT ?"
        rows = self._connection.execute(query, (name, device, most)).fetchall()
        return [Sighting(since, device, mode) for since, mode in reversed(rows)]

    def _append(self, table: str, name: str, rows: Sequence[tuple]) -> None:
        if not rows:
            return
        connection = self._connection
        [last] = connection.execute(f"SELECT coalesce(max(n), 0) FROM {table} WHERE grp = ?", (name,)).fetchone()
        insert = f"INSERT INTO {table} VALUES (?, ?{', ?' * len(rows[0])})"
        connection.executemany(insert, [(name, n, *row) for n, row in enumerate(rows, last + 1)])
        oldest_kept = last + len(rows) - _KEPT_ROWS[table] + 1
        connection.execute(f"DELETE FROM {table} WHERE grp = ? AND n < ?", (name, oldest_kept))
