"""Reads a serial port or a pyserial URL, and opens it again whenever it is lost."""

import logging
import time
from contextlib import suppress
from dataclasses import replace

import serial

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.text import CHUNK_BYTES, LineSplitter
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport

log = logging.getLogger(__name__)

PORT_ERRORS: tuple[type[Exception], ...] = (OSError,)
with suppress(ImportError):  # Windows has none; elsewhere pyserial lets its error through after an unplug
    import termios

    PORT_ERRORS += (termios.error,)


class SerialPort(Transport):
    def __init__(self, address: str, settings: config.Source) -> None:
        self._address = address
        self._settings = settings
        self._problem = ""

    def problem_of(self, device: str) -> str:
        return self._problem

    def batches(self) -> Batches:
        while True:
            try:
                with serial.serial_for_url(
                    self._address, self._settings.baud, timeout=TICK_SECONDS / 4, exclusive=True
                ) as port:
                    yield from self._read(port)
            except ValueError as error:
                raise Refusal(f"it cannot be opened: {error}; check the address and the baud rate") from error
            except PORT_ERRORS as error:
                if not self._problem:
                    cure = "check the cable, the dialout group, and that no other program has the port"
                    self._problem = f"{self._address} cannot be read ({error}); {cure}"
                    log.warning("%s. Retrying", self._problem)
                time.sleep(TICK_SECONDS)
                yield NOTHING

    def _read(self, port: serial.SerialBase) -> Batches:
        splitter = LineSplitter(self._settings.encoding or "utf-8")
        may_be_mid_line = True
        heard_at = time.monotonic()
        # A serial server that lost power leaves the connection open and silent.
        while "://" not in self._address or time.monotonic() - heard_at < self._settings.silence:
            chunk = port.read(CHUNK_BYTES)
            lines = splitter.split(chunk)
            if chunk:
                heard_at = time.monotonic()
            elif not splitter.unfinished:
                may_be_mid_line = False
            if lines.texts and self._problem:
                log.info("%s is back", self._address)
                self._problem = ""
            if lines.texts and may_be_mid_line:
                lines = replace(lines, texts=lines.texts[1:])
                may_be_mid_line = False
            yield lines
