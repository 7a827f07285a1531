"""Reads uploads in a process of their own, so that no file can take the host down."""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import TypeVar

from modeswarm_edge.errors import Refusal

T = TypeVar("T")

MOST_BYTES = 3_000_000_000  # of memory
MOST_SECONDS = 1800  # of the processor

_CONTEXT = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
_CONTEXT.set_forkserver_preload(["modeswarm_host.readings.surveying", "modeswarm_host.replay.archiving"])


def contained(work: Callable[[], T]) -> T:
    """Return what the work comes to. Raises Refusal if it needs more than the limits, or crashes."""
    with ProcessPoolExecutor(1, _CONTEXT, initializer=_limit) as process:
        try:
            return process.submit(work).result()
        except (BrokenProcessPool, MemoryError) as error:
            limits = f"{MOST_BYTES / 1e9:g} GB of memory and {MOST_SECONDS // 60} minutes"
            raise Refusal(f"the file could not be read within {limits}; save it as CSV, in smaller parts") from error


def _limit() -> None:
    if sys.platform != "win32":
        import resource

        for kind, most in (
            (resource.RLIMIT_DATA, MOST_BYTES),
            (resource.RLIMIT_CPU, MOST_SECONDS),
            (resource.RLIMIT_CORE, 0),
        ):
            with suppress(ValueError):  # the host's own limit is lower already
                resource.setrlimit(kind, (most, most))
