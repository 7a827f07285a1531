"""Lines of text from a file, a pipe, a serial port or MQTT topics, in batches of one or thousands.

A live source yields an empty batch when nothing comes, so that its reader can keep time.
"""

import codecs
import gzip
import io
import json
import logging
import os
import queue
import select
import sys
import termios
import time
import zlib
from collections.abc import Generator
from itertools import takewhile
from pathlib import Path

import charset_normalizer
import serial
from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.link import Link
from modeswarm_edge.sources.numbers import number

log = logging.getLogger(__name__)
Batches = Generator[list[str], None, None]

LONGEST_LINE = 65_536
WORKBOOKS = {".xlsx", ".xls", ".ods"}
_CHUNK = 1 << 18
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits; the library's own ranking is for prose
_TICK = 0.2
_BACKLOG = 10_000


class Splitter:
    """Buffers to the newline. Of an endless line it keeps just enough for the reader to refuse it."""

    def __init__(self) -> None:
        self.rest = ""
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), True)

    def text(self, chunk: str) -> list[str]:
        *lines, rest = (self.rest + chunk).split("\n")
        self.rest = rest[: LONGEST_LINE + 1]
        return lines

    def raw(self, chunk: bytes) -> list[str]:
        return self.text(self._decoder.decode(chunk))


def is_file(address: str) -> bool:
    return Path(address).is_file()


def open_lines(address: str, settings: config.Source) -> Batches:
    path = Path(address)
    if address == "-":
        return _pipe(sys.stdin.fileno())
    if address.startswith(("mqtt://", "mqtts://")):
        return _topics(address, settings.broker)
    if path.is_file():
        return _file(path)
    if path.is_fifo():
        return _pipe(os.open(path, os.O_RDONLY))
    if path.is_dir():
        raise Refusal(f"{address} is a folder; name one file, or give the folder to `modeswarm replay`")
    if "://" in address or address.startswith("/dev/") or path.is_char_device() or path.is_symlink():
        return _serial(address, settings)
    raise Refusal(f"{address} does not exist; name a file, a serial port, mqtt://host/topic, or - for standard input")


def _file(path: Path) -> Batches:
    if not path.stat().st_size:
        raise Refusal(f"{path} is empty; name another")
    if path.suffix.lower() in WORKBOOKS:
        raise Refusal(f"{path} is a workbook; save it as CSV")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    splitter = Splitter()
    try:
        with opener(path, "rb") as raw:
            head = raw.read(_CHUNK)
        if len(head) == _CHUNK:  # end at a line's edge and on an even byte, so that no character is cut in two
            head = head[: (head.rfind(b"\n") + 1) // 2 * 2]
        fitting = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=100)
        encoding = min((match.encoding for match in fitting), key=_ENCODINGS.index, default="utf_8")
        with opener(path, "rt", encoding=encoding, errors="replace") as text:
            while chunk := text.read(_CHUNK):
                yield splitter.text(chunk.removeprefix("\ufeff"))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal(f"{path} is not a whole gzip file ({error}); copy it again, or unpack what is left") from error
    yield [splitter.rest] if splitter.rest else []


def _pipe(descriptor: int) -> Batches:
    splitter = Splitter()
    while True:
        if not select.select([descriptor], [], [], _TICK)[0]:
            yield []
        elif chunk := os.read(descriptor, _CHUNK):
            yield splitter.raw(chunk)
        else:
            yield [splitter.rest] if splitter.rest else []
            return


def _serial(address: str, settings: config.Source) -> Batches:
    lost = False
    while True:
        try:
            with serial.serial_for_url(address, settings.baud, timeout=_TICK / 4) as port:
                splitter, whole, heard = Splitter(), False, time.monotonic()
                # A serial server that lost power leaves the connection open and silent.
                while "://" not in address or time.monotonic() - heard < settings.silence:
                    chunk = port.read(_CHUNK)
                    lines, heard = splitter.raw(chunk), time.monotonic() if chunk else heard
                    whole = whole or not (chunk or splitter.rest)
                    if lines and lost:
                        log.info("%s is back", address)
                        lost = False
                    if lines and not whole:  # the port may have opened in mid-line
                        lines, whole = lines[1:], True
                    yield lines
        except ValueError as error:
            raise Refusal(f"{address} cannot be opened: {error}; check the address and the baud rate") from error
        except (OSError, termios.error) as error:
            if not lost:
                log.warning("%s cannot be read (%s); check the cable and the dialout group. Retrying", address, error)
            lost = True
            time.sleep(_TICK)
            yield []


def _topics(address: str, login: config.Broker) -> Batches:
    scheme, _, rest = address.partition("://")
    server, _, listed = rest.partition("/")
    filters = listed.split(",")
    if not all(filters):
        raise Refusal(f"{address} names no topic; write mqtt://host:port/topic, with commas between several")
    levels = zip(*(f.split("+")[0].split("#")[0].split("/")[:-1] for f in filters), strict=False)
    prefix = "".join(f"{level[0]}/" for level in takewhile(lambda level: len(set(level)) == 1, levels))
    inbox: queue.Queue[list[str]] = queue.Queue(_BACKLOG)

    def receive(topic: str, payload: bytes, _retained: bool) -> None:
        text = payload[: LONGEST_LINE + 1].decode(errors="replace").strip()
        name = json.dumps(topic.removeprefix(prefix))
        if number(text) is not None:
            text = f"{{{name}:{json.dumps(text)}}}"
        elif text.startswith("{") and topic != listed:  # several topics may use the same field names
            text = f"{{{name}:{text}}}"
        if not inbox.full():
            inbox.put([text.replace("\n", " ")] if text.startswith("{") else text.splitlines())

    with Link(replace(login, url=f"{scheme}://{server}"), filters, receive):
        while True:
            try:
                yield inbox.get(timeout=_TICK)
            except queue.Empty:
                yield []
