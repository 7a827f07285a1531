"""Carries out `modeswarm backup` and `modeswarm restore`. Both work whether or not the host runs."""

import time
from pathlib import Path

from modeswarm_edge.errors import Refusal
from modeswarm_edge.locking import InUse, locked, make_private
from modeswarm_host.storage import backups

_RESTORING_SECONDS = 300.0


def back_up(folder: Path, file: Path) -> str:
    if not (folder / backups.DATABASE).exists():
        raise Refusal(f"{folder} holds no host's database; name its folder with --state")
    if file.exists():
        raise Refusal(f"{file} exists; name a new file")
    backups.copy_database(folder / backups.DATABASE, file, folder / backups.RECORDINGS)
    return f"{folder} is backed up in {file}"


def restore(folder: Path, file: Path) -> str:
    """Hand the backup over to the host, which puts it in place itself so that its files stay its own user's."""
    if not file.is_file():
        raise Refusal(f"{file} is no file; name one that `modeswarm backup` wrote")
    make_private(folder)
    staged = folder / backups.STAGED
    untaken = folder / backups.UNTAKEN
    untaken.unlink(missing_ok=True)
    backups.copy_database(file, staged)
    deadline = time.monotonic() + _RESTORING_SECONDS
    while _is_running(folder):
        if not staged.exists():
            if untaken.exists():
                untaken.unlink()
                raise Refusal(f"the running host could not take {file}, and keeps its database; its log has the cause")
            return f"the running host now uses {file}; its old database is kept in {folder}"
        if time.monotonic() > deadline:
            raise Refusal(f"the running host has not taken {staged}; restart it, and it will")
        time.sleep(0.1)
    return f"the host will use {file} from its next start, and keep its old database in {folder}"


def _is_running(folder: Path) -> bool:
    if not (folder / "lock").exists():
        return False
    try:
        with locked(folder, "host"):
            return False
    except InUse:
        return True
