"""The host's database. A group's changes are written in one transaction, before anyone is shown them."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import QUIET_KIND
from modeswarm_edge.protocol.baseline import decode_baseline
from modeswarm_edge.protocol.evidence import decode_evidence
from modeswarm_edge.protocol.journal import Batch
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.alarms.incidents import Circumstances, Incident
from modeswarm_host.fleet.changes import Changes
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.kept import KeptEvidence, KeptSnapshot
from modeswarm_host.fleet.modes import Event
from modeswarm_host.fleet.notices import Notice, incident_notice, status_notice
from modeswarm_host.fleet.recordings import Recordings
from modeswarm_host.storage import records
from modeswarm_host.storage.alarms import AlarmTable, Origin
from modeswarm_host.storage.history import History
from modeswarm_host.storage.incidents import IncidentTable
from modeswarm_host.storage.migrations import MIGRATIONS
from modeswarm_host.storage.notices import NoticeTable
from modeswarm_host.storage.upgrading import upgrade_to_version_5

log = logging.getLogger(__name__)
T = TypeVar("T")

_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_KEPT_EVENTS = 2_000  # of each group

VERSION = len(MIGRATIONS)


class Damaged(Refusal):
    pass


class Database:
    """The host's SQLite file, for one thread at a time. Others may read the file meanwhile, as a backup does."""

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
        self.alarms = AlarmTable(self._connection)
        self.incidents = IncidentTable(self._connection, self.alarms)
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
            with connection:
                connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number};")
                if number == 5:
                    upgrade_to_version_5(connection)

    def close(self) -> None:
        self._connection.close()

    def load(self) -> dict[str, Group]:
        query = self._connection.execute
        registries = query("SELECT name, ledger FROM groups ORDER BY rowid")
        groups = {name: Group(name, records.decode_registry(text)) for name, text in registries}
        for name, device, text in query("SELECT grp, device, record FROM members"):
            groups[name].devices[device] = records.decode_device(text)
        for name, device, evidence, message in self._messages("evidence", decode_evidence):
            groups[name].learned.evidence[device] = KeptEvidence.of(evidence, message)
        for name, device, snapshot, message in self._messages("snapshots", decode_snapshot):
            groups[name].learned.latest[device] = KeptSnapshot.of(snapshot, message)
            groups[name].learned.pair_with_evidence(device)
        for name, device, is_recorded, *messages in query("SELECT * FROM past_snapshots ORDER BY rowid"):
            past = groups[name].learned.recorded if is_recorded else groups[name].learned.former
            try:
                past[device] = (*past.get(device, ()), KeptSnapshot.decoded(*messages))
            except Refusal as error:
                log.warning("%s, device %r: %s", self._path, device, error)
        for name, device, parts, is_learned, judged in query("SELECT * FROM uploads"):
            is_learned = bool(is_learned) and device in groups[name].learned.recorded
            recordings = Recordings(records.decode_parts(parts), is_learned, *records.decode_judged(judged))
            groups[name].recordings[device] = recordings
        for name, device, _, message in self._messages("own_norms", decode_baseline):
            groups[name].own_norms[device] = message
        for name, device, alarm in self.alarms.all_open():
            groups[name].open_alarms.setdefault(device, []).append(alarm)
        with self._connection:
            for name, device in self.alarms.with_unsorted():
                self._renew_incidents(groups[name], device, is_whole=True, now=None)
        return groups

    def _messages(self, table: str, decode: Callable[[bytes], T]) -> Iterator[tuple[str, str, T, bytes]]:
        for name, device, message in self._connection.execute(f"SELECT grp, device, message FROM {table}"):
            try:
                yield name, device, decode(message), message
            except Refusal as error:
                log.warning("%s, device %r: %s; its next one will replace it", self._path, device, error)

    def save(self, group: Group, now: float) -> None:
        changes, name, devices = group.changes, group.name, group.devices
        with self._connection as connection:
            if changes.registry:
                connection.execute(
                    "INSERT INTO groups VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET ledger = excluded.ledger",
                    (name, records.encode(group.registry)),
                )
            for device in changes.removed_feeds:
                self._delete_feed(name, device)
            connection.executemany(
                "DELETE FROM members WHERE grp = ? AND device = ?",
                [(name, device) for device in changes.devices if device not in devices],
            )
            connection.executemany(
                "INSERT INTO members VALUES (?, ?, ?) ON CONFLICT (grp, device) DO UPDATE SET record = excluded.record",
                [(name, each, records.encode(devices[each])) for each in changes.devices if each in devices],
            )
            for table, messages in {"snapshots": changes.snapshots, "evidence": changes.evidence}.items():
                connection.executemany(
                    f"REPLACE INTO {table} VALUES (?, ?, ?)",
                    [(name, device, message) for device, message in messages.items() if device in devices],
                )
            for device in changes.past_snapshots & devices.keys():
                self._save_past_snapshots(group, device)
            for device in changes.own_norms & devices.keys():
                connection.execute("DELETE FROM own_norms WHERE grp = ? AND device = ?", (name, device))
                if own := group.own_norms.get(device):
                    connection.execute("INSERT INTO own_norms VALUES (?, ?, ?)", (name, device, own))
            for device in changes.recordings & devices.keys():
                self._save_recordings(name, device, group.recordings.get(device))
            for device in changes.rejudged.keys() & devices.keys():
                self.history.replace_recorded((name, device), changes.rejudged[device].days)
                self.alarms.replace_recorded(name, device, changes.rejudged[device].alarms)
            self._add_events(name, changes.events)
            for device in changes.batches.keys() & devices.keys():
                self._save_batch(group, device, now)
            self._save_incidents(group, now)
            for device in changes.statuses & devices.keys():
                self.notices.add(status_notice(group, device, now), now)
        group.changes = Changes()

    def _delete_feed(self, group: str, device: str) -> None:
        for table in ("snapshots", "evidence"):
            self._connection.execute(f"DELETE FROM {table} WHERE grp = ? AND device = ?", (group, device))
        self.history.delete_feed((group, device))
        self.alarms.delete_of_feed(group, device)

    def _save_past_snapshots(self, group: Group, device: str) -> None:
        self._connection.execute("DELETE FROM past_snapshots WHERE grp = ? AND device = ?", (group.name, device))
        for is_recorded, past in enumerate((group.learned.former, group.learned.recorded)):
            for kept in past.get(device, ()):
                row = group.name, device, is_recorded, kept.payload, kept.kept_evidence and kept.kept_evidence.payload
                self._connection.execute("INSERT INTO past_snapshots VALUES (?, ?, ?, ?, ?)", row)

    def _save_recordings(self, group: str, device: str, recordings: Recordings | None) -> None:
        self._connection.execute("DELETE FROM uploads WHERE grp = ? AND device = ?", (group, device))
        if recordings:
            texts = records.encode(recordings.parts), records.encode((recordings.judged_by, recordings.row_totals))
            row = group, device, texts[0], recordings.is_learned, texts[1]
            self._connection.execute("INSERT INTO uploads VALUES (?, ?, ?, ?, ?)", row)

    def _save_batch(self, group: Group, device: str, now: float) -> None:
        key, batch, progress = (group.name, device), group.changes.batches[device], group.devices[device].progress
        for day in batch.days:
            self.history.put(key, day)
        for alarm in self.alarms.put(*key, batch, now):
            if alarm.kind != QUIET_KIND:
                self._add_events(group.name, [(now, Event("unfamiliar", alarm.mode, device=device))])
        if progress and batch.progress:
            changes_before = self._connection.total_changes
            found = [alarm for alarm in batch.found if not self.history.is_erased(key, alarm.start)]
            self.alarms.put_found(*key, found, Origin.ARCHIVE, progress.judging)
            if progress.share == 1 and progress.judging and progress.oldest is not None:
                self.alarms.withdraw_others(*key, Origin.ARCHIVE, progress.judging, since=progress.oldest)
            if self._connection.total_changes > changes_before:
                group.changes.incidents.add(device)

    def _save_incidents(self, group: Group, now: float) -> None:
        changes, devices, name = group.changes, group.devices.keys(), group.name
        for device in changes.unjudged.keys() & devices:
            self.alarms.put(name, device, Batch(0, alarms=changes.unjudged[device]), now)
        for number, (acknowledged, note) in changes.noted.items():
            self.alarms.annotate(number, acknowledged, note)
            self.incidents.forget_what_was_seen(name, number)
        whole = {*changes.incidents, *changes.rejudged, *changes.removed_feeds}
        latest = {*changes.batches, *changes.unjudged, *changes.unshelved}
        if changes.registry:
            accepted = group.registry.accepted
            latest |= {each.device for each in self.incidents.open_of_modes(name) if each.worst.mode in accepted}
        for device in (whole | latest) & devices:
            self._renew_incidents(group, device, device in whole, now)

    def _renew_incidents(self, group: Group, device: str, is_whole: bool, now: float | None) -> None:
        """Bring a device's incidents up to date. Without a time, people have been told already."""
        key, registry = (group.name, device), group.registry

        def circumstances(since: float) -> Circumstances:
            terms = registry.interpretation
            return Circumstances(
                self.history.stays(key, terms, since, 1e11),
                [channel.name for channel in terms.channels],
                [time for serviced, time in registry.settings.knowledge.services if serviced == device],
                registry.accepted,
                registry.lessons.keys(),
                now or 0.0,
            )

        def tell(incident: Incident) -> None:
            notice = incident_notice(group, incident, now or 0.0)
            if now is not None:
                self.notices.add(notice, now)

        self.incidents.renew(key, circumstances, tell, is_whole)

    def has_part_in(self, file: str) -> bool:
        """Whether any device, also of a group that this host does not serve, has a part in this uploaded file."""
        return bool(self._connection.execute("SELECT 1 FROM uploads WHERE instr(parts, ?)", (f'"{file}"',)).fetchone())

    def hand_over_notes(self, old: tuple[str, str], new: tuple[str, str]) -> None:
        """Give another device the alarms that have a note. Its own take their places when it is judged."""
        statement = "UPDATE alarms SET grp = ?, device = ? WHERE grp = ? AND device = ? AND noted_from IS NOT NULL"
        with self._connection as connection:
            connection.execute(statement, (*new, *old))

    def add_notice(self, notice: Notice, now: float) -> None:
        with self._connection:
            self.notices.add(notice, now)

    def forgotten(self) -> set[tuple[str, str]]:
        """Return the group and the id of each device that the user has forgotten, and that has not been heard since."""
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
        """Return the group's events, the newest first."""
        query = "SELECT at, kind, mode, other, device FROM events WHERE grp = ? ORDER BY n DESC LIMIT ?"
        return [(at, Event(*event)) for at, *event in self._connection.execute(query, (name, most))]

    def _add_events(self, name: str, events: Sequence[tuple[float, Event]]) -> None:
        if not events:
            return
        connection = self._connection
        [last] = connection.execute("SELECT coalesce(max(n), 0) FROM events WHERE grp = ?", (name,)).fetchone()
        rows = [(name, n, at, *event) for n, (at, event) in enumerate(events, last + 1)]
        connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        connection.execute("DELETE FROM events WHERE grp = ? AND n <= ?", (name, last + len(rows) - _KEPT_EVENTS))
