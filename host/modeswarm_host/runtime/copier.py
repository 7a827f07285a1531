"""Keeps a recent copy of the database beside it, from which a host with a damaged one can start."""

import logging
import threading
import time
from pathlib import Path
from typing import Self

from modeswarm_edge.errors import Refusal
from modeswarm_host.runtime.threads import Threads
from modeswarm_host.storage.backups import DATABASE, OWN_COPY, copy_database

log = logging.getLogger(__name__)

FIRST_COPY_SECONDS = 60.0
_COPY_SECONDS = 3600.0
_COPYING_COST = 0.002  # the share of its time that the host spends on it, so a large database is copied less often


class Copier:
    """Runs while used as a context manager. `busy` is held while it has the database open."""

    def __init__(self, folder: Path, threads: Threads) -> None:
        self._threads = threads
        self.busy = threading.Lock()
        self.problem = ""
        self._folder = folder
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        self._threads.start("copies", self._keep_copying)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def _keep_copying(self) -> None:
        wait = FIRST_COPY_SECONDS
        while not self._stop.wait(wait):
            began = time.monotonic()
            try:
                with self.busy:
                    copy_database(self._folder / DATABASE, self._folder / OWN_COPY)
                self.problem = ""
            except (Refusal, OSError) as error:
                self.problem = f"The host cannot renew its copy of the database: {error}"
                log.error("%s", self.problem)
            wait = max(_COPY_SECONDS, (time.monotonic() - began) / _COPYING_COST)
