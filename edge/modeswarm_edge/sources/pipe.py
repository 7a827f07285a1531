"""Reads standard input, or a named pipe."""

import os
import queue
import sys
import threading

from modeswarm_edge.sources.text import CHUNK_BYTES, LineSplitter
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport


class Pipe(Transport):
    """Reads the pipe in a thread, since Windows cannot wait on a pipe with a time-out."""

    is_realtime = False

    def __init__(self, address: str) -> None:
        self._address = address
        self._chunks: queue.Queue[bytes | OSError] = queue.Queue(1)

    def batches(self) -> Batches:
        threading.Thread(target=self._read, name="pipe", daemon=True).start()
        splitter = LineSplitter(joins_quoted_lines=True)
        while True:
            try:
                chunk = self._chunks.get(timeout=TICK_SECONDS)
            except queue.Empty:
                yield NOTHING
                continue
            if isinstance(chunk, OSError):
                raise chunk
            yield splitter.split(chunk, final=not chunk)
            if not chunk:
                break
        yield splitter.rest()

    def _read(self) -> None:
        try:
            with open(os.dup(sys.stdin.fileno()) if self._address == "-" else self._address, "rb", 0) as pipe:
                while chunk := pipe.read(CHUNK_BYTES):
                    self._chunks.put(chunk)
            self._chunks.put(b"")
        except OSError as error:
            self._chunks.put(error)
