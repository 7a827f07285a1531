"""The samples that came before any model, which wait in the state folder to be judged.

The file is a run of chunks. Each is a u32 length and an envelope, so a power cut costs only the last one.
"""

import logging
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, pack_channels, pack_text, require

log = logging.getLogger(__name__)

MOST_BYTES = 256_000_000  # for all of a gateway's devices together
_CHUNK_BYTES = 1 << 16  # that wait in memory for the next write
_CHUNK_BLOCKS = 100
_LENGTH = struct.Struct("<I")
_HEADER = "<BdHI"


class Timing(IntEnum):
    """What the samples' times are. The numbers are stored."""

    OWN_DATES = 0
    ARRIVAL = 1  # on the steady clock of their run
    NONE = 2  # when a file without dates was read, which says nothing of the machine


class Chunk(NamedTuple):
    samples: Samples
    channels: Sequence[Channel]
    timing: Timing
    run: str  # the instance of the agent that took them
    clock_error: float  # of that run's steady clock, as far as it was known


@dataclass
class Room:
    """What a gateway's backlogs share."""

    used_bytes: int = 0


class Backlog:
    """First in, first out."""

    def __init__(self, path: Path, room: Room) -> None:
        self._path = path
        self._room = room
        self._unwritten: list[Chunk] = []
        self._read_bytes = 0
        self._written_bytes = _whole_bytes(path)
        self._has_lost_samples = False
        room.used_bytes += self._written_bytes

    def __bool__(self) -> bool:
        return self._read_bytes < self._written_bytes or bool(self._unwritten)

    @property
    def is_half_full(self) -> bool:
        return 2 * self._room.used_bytes > MOST_BYTES

    def add(self, chunk: Chunk) -> None:
        if self._unwritten and self._unwritten[0][1:3] != chunk[1:3]:
            self.write()
        self._unwritten.append(chunk)
        size = sum(each.samples.values.nbytes for each in self._unwritten)
        if size >= _CHUNK_BYTES or len(self._unwritten) >= _CHUNK_BLOCKS:
            self.write()

    def take(self) -> Chunk | None:
        while self._read_bytes < self._written_bytes:
            try:
                return self._read_next()
            except Refusal as error:
                log.warning("%s: %s, so some of its hours are unknown", self._path, error)
            except (OSError, struct.error) as error:
                log.warning("%s cannot be read (%s), so its hours are unknown", self._path, error)
                self._read_bytes = self._written_bytes
        return self._joined() if self._unwritten else None

    def write(self, syncs: bool = False) -> None:
        if not self._unwritten:
            return
        content = encode_chunk(self._joined())
        if self._room.used_bytes + len(content) > MOST_BYTES:
            self._warn_once(f"{MOST_BYTES // 10**6} MB of samples wait for a model")
            return
        try:
            self._append(_LENGTH.pack(len(content)) + content, syncs)
        except OSError as error:
            self._warn_once(f"{self._path} cannot be written ({error})")

    def delete_if_judged(self) -> None:
        """Call it once the journal, which has their stays, is on the disk."""
        if self._written_bytes and not self:
            with suppress(OSError):
                self._path.unlink(missing_ok=True)
                self._room.used_bytes -= self._written_bytes
                self._read_bytes = self._written_bytes = 0

    def _joined(self) -> Chunk:
        chunks, self._unwritten = self._unwritten, []
        samples = Samples(*map(np.concatenate, zip(*(chunk.samples for chunk in chunks), strict=True)))
        return chunks[-1]._replace(samples=samples)

    def _append(self, content: bytes, syncs: bool) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.truncate(self._written_bytes)  # what a failed write or a power cut has left
            file.write(content)
            if syncs:
                file.flush()
                os.fsync(file.fileno())
        self._written_bytes += len(content)
        self._room.used_bytes += len(content)

    def _read_next(self) -> Chunk:
        with self._path.open("rb") as file:
            file.seek(self._read_bytes)
            [length] = _LENGTH.unpack(file.read(_LENGTH.size))
            self._read_bytes += _LENGTH.size + length
            return decode_chunk(file.read(length))

    def _warn_once(self, cause: str) -> None:
        if not self._has_lost_samples:
            log.warning("%s. Learning goes on, but the time until a model comes will be unknown", cause)
        self._has_lost_samples = True


def _whole_bytes(path: Path) -> int:
    """Up to the end of the last chunk that has all its length."""
    end = 0
    with suppress(OSError, struct.error), path.open("rb") as file:
        size = path.stat().st_size
        while 0 < (length := _LENGTH.unpack(file.read(_LENGTH.size))[0]) <= size - file.tell():
            end = file.seek(length, os.SEEK_CUR)
    return end


def encode_chunk(chunk: Chunk) -> bytes:
    head = struct.pack(_HEADER, chunk.timing, chunk.clock_error, len(chunk.channels), len(chunk.samples.times))
    arrays = (array.astype("<f8").tobytes() for array in chunk.samples)
    return BACKLOG.seal(b"".join([head, pack_text(chunk.run), pack_channels(chunk.channels), *arrays]))


def _decode_version_1(body: bytes) -> Chunk:
    fields = FieldReader(body)
    timing, clock_error, width, count = fields.numbers(_HEADER)
    require(timing < len(Timing), "its timing is unknown")
    run, channels = fields.text(), fields.channels(width)
    samples = Samples(fields.array("<f8", count, width), fields.array("<f8", count), fields.array("<f8", count))
    fields.finish()
    return Chunk(samples, channels, Timing(timing), run, clock_error)


BACKLOG = Format("backlog", b"MSBK", decoders={1: _decode_version_1}, largest=MOST_BYTES)
decode_chunk = BACKLOG.decode
