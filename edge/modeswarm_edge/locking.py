"""Keeps two programs out of one state folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from modeswarm_edge.errors import Refusal


class InUse(Refusal):
    pass


@contextmanager
def locked(folder: Path, program: str) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InUse(f"another {program} is using {folder}; stop it, or give this one its own --state") from error
    try:
        yield
    finally:
        lock.release()
