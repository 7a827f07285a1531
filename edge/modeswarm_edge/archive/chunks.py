"""Files of chunks. A chunk is a run of samples with the same channels, and a file is only ever appended to.

A chunk is two u32 lengths, an envelope with its head, and its packed columns. A power cut costs only the last one.
"""

import logging
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from modeswarm_edge.archive.columns import pack_columns, unpack_columns
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Corrupt, Format, NewerVersion, from_msgpack

log = logging.getLogger(__name__)

_LENGTHS = struct.Struct("<II")
_UNTIL_NEXT = -1.0  # is stored for a sample that lasted until the next one, as nearly all do


class Timing(IntEnum):
    """What the samples' times are. The numbers are stored."""

    OWN_DATES = 0
    ARRIVAL = 1  # on the steady clock of their run, whose offset the host has told
    NONE = 2  # when a file without dates was read, which says nothing of the machine
    UNCHECKED = 3  # as ARRIVAL, but the offset is only a guess
    TRACE = 4  # rounded or thinned readings that 0.3.0 kept for plots; they give no hours

    @property
    def gives_hours(self) -> bool:
        return self not in (Timing.NONE, Timing.TRACE)


class Head(Struct, array_like=True, frozen=True):
    channels: tuple[Channel, ...]
    source: str = ""  # names the run that took the samples
    timing: Timing = Timing.OWN_DATES
    offset: float = 0.0  # is added to the times, to get dates
    first: int = 0  # the position of the first sample in its archive
    count: int = 0
    start: float = 0.0  # the earliest time and the latest
    end: float = 0.0
    extremes: bytes = b""  # each channel's lowest reading, and then each one's highest, as f32
    device: str = ""  # in a write log, the folder of the device
    last_seconds: float = 0.0  # for which the last sample lasts, if it is its source's last


class Chunk(NamedTuple):
    head: Head
    samples: Samples


class Filed(NamedTuple):
    """A chunk in its file, of which only the head has been read."""

    head: Head
    path: Path
    offset: int
    size: int

    def read(self) -> Chunk:
        """Return the chunk with its samples. Raise Refusal if they are damaged."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            packed = file.read(self.size)
        try:
            columns = unpack_columns(packed, 2 + len(self.head.channels), self.head.count)
        except Corrupt as error:
            raise Refusal(f"{self.path} is damaged: {error}") from error
        times, elapsed = columns[0].copy(), columns[1].copy()
        np.subtract(times[1:], times[:-1], out=elapsed[1:], where=elapsed[1:] == _UNTIL_NEXT)
        return Chunk(self.head, Samples(columns[2:].T, times, elapsed))


def describe(head: Head, samples: Samples) -> Chunk:
    """Return the samples as a chunk whose head has their number and their times."""
    start, end = float(np.fmin.reduce(samples.times)), float(np.fmax.reduce(samples.times))
    return Chunk(replace(head, count=len(samples.times), start=start, end=end), samples)


def encode_chunk(chunk: Chunk, compresses: bool = True) -> bytes:
    head, (values, times, elapsed) = chunk
    columns = np.empty((2 + values.shape[1], len(times)))
    columns[0], columns[2:] = times, values.T
    columns[1] = np.where(elapsed == np.diff(times, prepend=np.nan), _UNTIL_NEXT, elapsed)
    if compresses:
        extremes = np.r_[np.fmin.reduce(columns[2:], axis=1), np.fmax.reduce(columns[2:], axis=1)]
        head = replace(head, extremes=extremes.clip(-1e35, 1e35).astype("<f4").tobytes())
    sealed, packed = HEAD.seal(msgspec.msgpack.encode(head)), pack_columns(columns, compresses)
    return _LENGTHS.pack(len(sealed), len(packed)) + sealed + packed


def chunks_in(path: Path, offset: int = 0) -> Iterator[Filed]:
    """Yield the file's chunks from this offset, up to the first that is cut short or has a damaged head.

    A missing file has none.
    """
    with suppress(FileNotFoundError, struct.error), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(offset)
        while True:
            head_size, body_size = _LENGTHS.unpack(file.read(_LENGTHS.size))
            if file.tell() + head_size + body_size > size:
                return
            try:
                head = HEAD.decode(file.read(head_size))
            except NewerVersion as error:
                raise Refusal(f"{path}: {error}") from error
            except Refusal:
                return
            yield Filed(head, path, file.tell(), body_size)
            file.seek(body_size, os.SEEK_CUR)


def readable(filed: Iterable[Filed | Chunk]) -> Iterator[Chunk]:
    """Yield the chunks, leaving out those that are damaged or have just been evicted."""
    for each in filed:
        try:
            yield each if isinstance(each, Chunk) else each.read()
        except (Refusal, OSError) as error:
            log.warning("%d samples cannot be read: %s", each.head.count, error)


def append(path: Path, size: int, content: bytes) -> None:
    """Write the content after the file's first `size` bytes, in place of what a failed write has left, and sync it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.truncate(size)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


HEAD = Format("archive", b"MSAR", decoders={1: lambda body: from_msgpack(body, Head)}, largest=1 << 24)
