"""A device's past readings on the gateway's disk: all of the latest, and only the extremes of older ones.

Each level of detail has two files, of which the older is dropped whole. They are only ever appended to, a chunk at a
time, which spares an SD card. A chunk is a u32 length and an envelope.
"""

import logging
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_edge.protocol.readings import Ask, Readings, decode_readings, encode_readings

log = logging.getLogger(__name__)

_LEVELS = {"all": 0.0, "minutes": 60.0, "hours": 3600.0}  # seconds that two rows stand for
_FILE_BYTES = 4_000_000
_SHARED_FILE_BYTES = 250_000  # on a gateway of several devices
_UNWRITTEN_VALUES = 30_000
_MOST_ROWS = 2000  # in an answer
_LENGTH = struct.Struct("<I")


class Trace:
    def __init__(self, folder: Path, is_one_of_many: bool) -> None:
        self._folder = folder
        self._file_bytes = _SHARED_FILE_BYTES if is_one_of_many else _FILE_BYTES
        self._unwritten: list[Readings] = []
        self._unwritten_values = 0
        self._checked: set[Path] = set()  # files that end with a whole chunk
        self._channels: Sequence[Channel] = ()

    def add(self, readings: Readings) -> None:
        if self._channels != readings.channels:
            self.write()
            self._channels = readings.channels
        self._unwritten.append(readings)
        self._unwritten_values += readings.values.size + 50  # a block costs as much memory as that many
        if self._unwritten_values >= _UNWRITTEN_VALUES:
            self.write()

    def write(self) -> None:
        if not self._unwritten:
            return
        chunk, self._unwritten, self._unwritten_values = _joined(self._unwritten), [], 0
        try:
            for level, seconds in _LEVELS.items():
                self._append(self._folder / level, encode_readings(chunk.thinned(seconds) if seconds else chunk))
        except OSError as error:
            if self._checked:
                log.warning("%s cannot be written (%s), so these readings cannot be plotted", self._folder, error)
            self._checked = set()

    def answer(self, ask: Ask) -> bytes | None:
        """Each time comes from the finest level that still has it."""
        parts, since = [], np.inf
        for level in _LEVELS:
            paths = self._folder / f"{level}.old", self._folder / level
            chunks = [chunk for path in paths for chunk, _ in _chunks(path)] + self._unwritten * (level == "all")
            self._channels = self._channels or (chunks[-1].channels if chunks else ())
            chunks = [chunk for chunk in chunks if tuple(chunk.channels) == tuple(self._channels)]
            parts += [chunk.between(ask.start, min(ask.end, since - 1e-6)) for chunk in chunks]
            since = min([since, *(chunk.times.min() for chunk in chunks)])
            if since <= ask.start:
                break
        if not parts:
            return None
        room = LARGEST_MESSAGE - 100 - sum(len(f"{name}{unit}".encode()) + 2 for name, unit in self._channels)
        rows = min(_MOST_ROWS, room // (8 + 4 * len(self._channels)))
        return encode_readings(_joined(parts).at_most(rows)._replace(number=ask.number))

    def _append(self, path: Path, chunk: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            if path not in self._checked:  # a power cut may have left half a chunk
                file.truncate(max((end for _, end in _chunks(path)), default=0))
                self._checked.add(path)
            file.write(_LENGTH.pack(len(chunk)) + chunk)
        if path.stat().st_size > self._file_bytes:
            path.replace(path.with_suffix(".old"))


def _chunks(path: Path) -> Iterator[tuple[Readings, int]]:
    """Each with the place where it ends. A damaged one ends the file."""
    with suppress(OSError, Refusal, struct.error):
        content, end = path.read_bytes(), 0
        while end < len(content):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(content, end)[0]
            yield decode_readings(content[start:end]), end


def _joined(parts: list[Readings]) -> Readings:
    times, values = np.concatenate([part.times for part in parts]), np.concatenate([part.values for part in parts])
    order = np.argsort(times, kind="stable")
    is_thinned = any(part.is_thinned and len(part.times) for part in parts)
    return Readings(parts[0].channels, times[order], values[order], is_thinned)
