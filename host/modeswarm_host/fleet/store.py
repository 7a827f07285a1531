"""The host's database. A group's changes are written in one transaction, before anyone is shown them."""

import logging
import sqlite3
from pathlib import Path

import msgspec
import numpy as np

from modeswarm_edge import wire
from modeswarm_edge.errors import Refusal
from modeswarm_host.fleet.group import Changes, Group
from modeswarm_host.fleet.modes import Event, Ledger
from modeswarm_host.fleet.roster import Member

log = logging.getLogger(__name__)

VERSION = 1
_KEPT = {"events": 2_000, "stays": 200_000}  # rows a group
_SCHEMA = f"""
BEGIN;
CREATE TABLE groups (name TEXT PRIMARY KEY, ledger TEXT NOT NULL);
CREATE TABLE members (grp TEXT REFERENCES groups ON DELETE CASCADE, device TEXT, record TEXT NOT NULL,
                      PRIMARY KEY (grp, device));
CREATE TABLE snapshots (grp TEXT, device TEXT, message BLOB NOT NULL, PRIMARY KEY (grp, device),
                        FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
CREATE TABLE events (grp TEXT REFERENCES groups ON DELETE CASCADE, n INTEGER, at REAL, kind TEXT, mode INTEGER,
                     other INTEGER, device TEXT, PRIMARY KEY (grp, n));
CREATE TABLE stays (grp TEXT, n INTEGER, at REAL, device TEXT, mode INTEGER, PRIMARY KEY (grp, n),
                    FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
CREATE INDEX stays_of_device ON stays (grp, device, n);
PRAGMA user_version = {VERSION};
COMMIT;
"""


def _json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=np.ndarray.tolist).decode()


class Store:
    """Not safe for two threads at once: the host calls it under its lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._db = sqlite3.connect(path, check_same_thread=False, timeout=0)
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise Refusal(f"{path} has version {version}, and this release reads {VERSION}; upgrade modeswarm")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; BEGIN EXCLUSIVE; COMMIT;")
            if not version:
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cure = "another host is using it" if busy else "restore it from a backup, or move it away"
            raise Refusal(f"{path} cannot be opened ({error}): {cure}. --state names another folder") from error

    def close(self) -> None:
        self._db.close()

    def load(self) -> dict[str, Group]:
        groups = {
            name: Group(name, msgspec.json.decode(ledger, type=Ledger, dec_hook=lambda _, rows: np.array(rows, float)))
            for name, ledger in self._db.execute("SELECT name, ledger FROM groups ORDER BY rowid")
        }
        for name, device, record in self._db.execute("SELECT grp, device, record FROM members"):
            groups[name].members[device] = msgspec.json.decode(record, type=Member)
        for name, device, message in self._db.execute("SELECT grp, device, message FROM snapshots"):
            try:
                groups[name].snapshots[device] = wire.decode_snapshot(message)
            except Refusal as error:
                log.warning("%s, device %r: %s; its next one will replace it", self._path, device, error)
        return groups

    def save(self, group: Group) -> None:
        changes, name, present = group.changes, group.name, group.members
        with self._db as db:
            if changes.ledger:
                upsert = "INSERT INTO groups VALUES (?, ?) ON CONFLICT DO UPDATE SET ledger = excluded.ledger"
                db.execute(upsert, (name, _json(group.ledger)))
            gone = [(name, device) for device in changes.members if device not in present]
            db.executemany("DELETE FROM members WHERE grp = ? AND device = ?", gone)
            db.executemany(
                "INSERT INTO members VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record",
                [(name, device, _json(present[device])) for device in changes.members if device in present],
            )
            snapshots = [(name, *item) for item in changes.snapshots.items() if item[0] in present]
            db.executemany("REPLACE INTO snapshots VALUES (?, ?, ?)", snapshots)
            self._append("events", name, [(at, *event) for at, event in changes.events])
            self._append("stays", name, [stay for stay in changes.stays if stay[1] in present])
        group.changes = Changes()

    def drop(self, name: str) -> None:
        with self._db as db:
            db.execute("DELETE FROM groups WHERE name = ?", (name,))

    def events(self, name: str, most: int) -> list[tuple[float, Event]]:
        """The newest first."""
        query = "SELECT at, kind, mode, other, device FROM events WHERE grp = ? ORDER BY n DESC LIMIT ?"
        return [(at, Event(*event)) for at, *event in self._db.execute(query, (name, most))]

    def stays(self, name: str, device: str, most: int) -> list[tuple[float, int | None]]:
        """When the device entered each of its last modes, the oldest first."""
        query = "SELECT at, mode FROM stays WHERE grp = ? AND device = ? ORDER BY n DESC LIMIT ?"
        return self._db.execute(query, (name, device, most)).fetchall()[::-1]

    def _append(self, table: str, name: str, rows: list[tuple]) -> None:
        if rows:
            last = self._db.execute(f"SELECT max(n) FROM {table} WHERE grp = ?", (name,)).fetchone()[0] or 0
            insert = f"INSERT INTO {table} VALUES (?, ?{', ?' * len(rows[0])})"
            self._db.executemany(insert, [(name, n, *row) for n, row in enumerate(rows, last + 1)])
            self._db.execute(f"DELETE FROM {table} WHERE grp = ? AND n <= ?", (name, last + len(rows) - _KEPT[table]))
