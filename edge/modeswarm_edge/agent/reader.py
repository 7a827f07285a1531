"""Reads a transport on a thread of its own, so that one that hangs holds up no other."""

import queue
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from modeswarm_edge.sources.clock import steady_time
from modeswarm_edge.sources.sampling import size_of
from modeswarm_edge.sources.transport import TICK_SECONDS, Batch, Transport

# A sensor's small batches must not wait, or their times of arrival are wrong. A file's large ones can.
_MOST_SMALL_BATCHES = 1000
_MOST_LARGE_BATCHES = 2


class Arrival(NamedTuple):
    batch: Batch
    time: float


class Ended(NamedTuple):
    error: BaseException | None


class Reader:
    """Reads a transport on a thread of its own, and sets `wake` whenever something has come."""

    def __init__(self, transport: Transport, prepare: Callable[[], None], wake: threading.Event) -> None:
        self._transport = transport
        self._prepare = prepare
        self._wake = wake
        self._stop = threading.Event()
        size = _MOST_SMALL_BATCHES if transport.is_realtime else _MOST_LARGE_BATCHES
        self._arrivals: queue.Queue[Arrival | Ended] = queue.Queue(size)
        self._thread = threading.Thread(target=self._read, name="source", daemon=True)
        self._thread.start()

    def poll(self) -> Arrival | Ended | None:
        return None if self._arrivals.empty() else self._arrivals.get()

    def stop(self) -> None:
        self._stop.set()

    def join(self, seconds: float) -> None:
        self._thread.join(max(0, seconds))

    def _read(self) -> None:
        try:
            self._prepare()
            with closing(self._transport.batches()) as batches:
                for batch in batches:
                    if size_of(batch):
                        self._put(Arrival(batch, steady_time()))
                    if self._stop.is_set():
                        return
            self._put(Ended(None))
        except Exception as error:
            self._put(Ended(error))

    def _put(self, item: Arrival | Ended) -> None:
        while not self._stop.is_set():
            with suppress(queue.Full):
                self._arrivals.put(item, timeout=TICK_SECONDS)
                self._wake.set()
                return
