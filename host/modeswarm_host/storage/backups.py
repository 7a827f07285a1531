"""Copies of the state folder. A backup is the database, with the uploaded recordings in one more table."""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from modeswarm_edge.errors import Refusal
from modeswarm_host.storage.database import VERSION, Damaged, Database
from modeswarm_host.storage.upload_files import RECORDINGS, all_files

log = logging.getLogger(__name__)

DATABASE = "host.sqlite"
OWN_COPY = "host.copy.sqlite"
STAGED = "host.restore.sqlite"  # a backup that waits for the host to take it
UNTAKEN = "host.restore-failed.sqlite"  # one that it could not take
_SQLITE_SUFFIXES = "", "-wal", "-shm"


class _NotCopied(Refusal):
    pass


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise Refusal(f"{path} cannot be copied: {error}") from error


def copy_database(source: Path, target: Path, recordings: Path | None = None) -> None:
    """Copy the database as it is at one moment, even while a host writes.

    The target appears whole and sound, or not at all.
    """
    draft = target.with_name(target.name + ".new")
    draft.unlink(missing_ok=True)
    try:
        draft.touch(0o644 if target.name == STAGED else 0o600)  # the host may be another user than who stages it
        with _reading(source) as original, closing(sqlite3.connect(draft)) as copy:
            original.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
            [version] = copy.execute("PRAGMA user_version").fetchone()
            has_groups = copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'groups'").fetchone()
            if not has_groups or copy.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise Refusal(f"{source} is damaged, or no database of a modeswarm host")
            if version > VERSION:
                raise Refusal(f"{source} has version {version}, and this release reads up to {VERSION}; upgrade it")
            if recordings:
                _pack_recordings(copy, recordings)
        _sync(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _pack_recordings(copy: sqlite3.Connection, folder: Path) -> None:
    with copy:
        copy.execute("CREATE TABLE recordings (grp TEXT, device TEXT, name TEXT, content BLOB)")
        for path in all_files(folder):
            with suppress(FileNotFoundError):  # the user has just removed it
                copy.execute("INSERT INTO recordings VALUES (?, ?, ?, ?)", (*path.parts[-3:], path.read_bytes()))


def open_database(folder: Path) -> tuple[Database, str]:
    """Open the database, and return it with what to tell the user.

    A staged backup is taken in its place, and so is the host's own copy if the database is damaged.
    """
    path = folder / DATABASE
    story = ""
    if (folder / STAGED).exists():
        try:
            return _restore(folder, "replaced", "The database was restored from a backup")
        except _NotCopied as error:
            (folder / STAGED).replace(folder / UNTAKEN)
            story = f"The backup was not restored: {error}"
            log.error("%s", story)
    if not (folder / OWN_COPY).exists():
        return Database(path), story
    is_lost = not path.exists() or not path.stat().st_size  # SQLite would begin anew, and the next copy be empty
    if not is_lost:
        with suppress(Damaged):
            return Database(path), story
    made = time.strftime("%Y-%m-%d %H:%M", time.localtime((folder / OWN_COPY).stat().st_mtime))
    copy_database(folder / OWN_COPY, folder / STAGED)
    return _restore(
        folder, "damaged", f"The database was {'lost' if is_lost else 'damaged'}, so its copy of {made} is used"
    )


def _restore(folder: Path, why: str, story: str) -> tuple[Database, str]:
    """Put the staged backup in the database's place. Each step can be done again, so a power cut costs nothing."""
    path = folder / DATABASE
    draft = _draft_of_staged(folder)
    kept = next(each for n in count(1) if not (each := folder / f"host.{why}-{n}.sqlite").exists())
    story += (
        "; later edits and notes are lost, and the gateways send their hours again"
        + f". The old one is {kept}" * path.exists()
    )
    for suffix in reversed(_SQLITE_SUFFIXES):
        if Path(f"{path}{suffix}").exists():
            Path(f"{path}{suffix}").replace(f"{kept}{suffix}")
    draft.replace(path)
    (folder / STAGED).unlink()
    log.warning("%s", story)
    return Database(path), story


def _draft_of_staged(folder: Path) -> Path:
    """Return a usable copy of the staged backup.

    All that needs room on the disk is thus done before the old database is touched.
    """
    draft = folder / f"{DATABASE}.new"
    try:
        shutil.copyfile(folder / STAGED, draft)  # so that it belongs to the host's user
        with closing(sqlite3.connect(draft)) as connection:
            if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'recordings'").fetchone():
                _unpack_recordings(connection, folder / RECORDINGS)
        _sync(draft)
    except (OSError, sqlite3.Error) as error:
        draft.unlink(missing_ok=True)
        raise _NotCopied(f"{folder / STAGED} cannot be copied: {error}") from error
    return draft


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _unpack_recordings(connection: sqlite3.Connection, folder: Path) -> None:
    for *parts, content in connection.execute("SELECT grp, device, name, content FROM recordings"):
        path = folder.joinpath(*parts).resolve()
        if path.is_relative_to(folder.resolve()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    connection.execute("DROP TABLE recordings")
