"""Keeps a second program, and other users, out of a state folder."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from modeswarm_edge.errors import Refusal


class InUse(Refusal):
    pass


def make_private(folder: Path) -> None:
    """Make the folder, and keep other users out of its readings. One that has other uses is left as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    is_own = (folder / "lock").exists() or not any(folder.iterdir())
    if is_own and not folder.stat().st_mode & stat.S_ISVTX:
        with suppress(PermissionError):
            folder.chmod(0o700)


@contextmanager
def locked(folder: Path, program: str) -> Iterator[None]:
    make_private(folder)
    lock = filelock.FileLock(folder / "lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InUse(f"another {program} is using {folder}; stop it, or give this one its own --state") from error
    try:
        yield
    finally:
        lock.release()
