"""Standard input, or a named pipe."""

import os
import select
import sys

from modeswarm_edge.sources.text import CHUNK_BYTES, LineSplitter
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport


class Pipe(Transport):
    is_realtime = False

    def __init__(self, address: str) -> None:
        self._address = address

    def batches(self) -> Batches:
        # Without O_NONBLOCK, opening would wait for a writer, deaf to any signal to stop.
        is_stdin = self._address == "-"
        descriptor = os.dup(sys.stdin.fileno()) if is_stdin else os.open(self._address, os.O_RDONLY | os.O_NONBLOCK)
        splitter = LineSplitter(joins_quoted_lines=True)
        try:
            while True:
                readable, _, _ = select.select([descriptor], [], [], TICK_SECONDS)
                if not readable:
                    yield NOTHING
                elif chunk := os.read(descriptor, CHUNK_BYTES):
                    yield splitter.split(chunk)
                else:
                    break
        finally:
            os.close(descriptor)
        yield splitter.split(b"", final=True)
        yield splitter.rest()
