"""A gateway's checkpoint, and its format: a NumPy archive of JSON notes, the learner's arrays and the waiting rows.

The stored notes are declared here, apart from the classes that the agent runs on. To change them, add a version,
and a migration from the one before.
"""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
from msgspec import Struct

from modeswarm_edge import config
from modeswarm_edge.learner.dsos import DSOS
from modeswarm_edge.parsing.table import Fingerprint
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Corrupt, Format
from modeswarm_edge.protocol.snapshot import Stamp
from modeswarm_edge.sources.bookmarks import Bookmark
from modeswarm_edge.sources.source import SourceMemory


@dataclass(frozen=True)
class LearnerShape:
    """The settings that cannot change while learning goes on. The half-life can."""

    capacity: int
    window: int
    features: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]

    @staticmethod
    def of(settings: config.Config) -> "LearnerShape":
        learner = settings.learner
        features = learner.features if learner.window > 1 else ()
        return LearnerShape(learner.capacity, learner.window, features, settings.source.ranges)


@dataclass(frozen=True)
class Checkpoint:
    stamp: Stamp
    samples: int
    shape: LearnerShape
    source: SourceMemory
    swarm: DSOS
    waiting: np.ndarray  # rows of an unfinished window


class _LearnerV1(Struct):
    capacity: int
    window: int
    features: tuple[str, ...]


class _NotesV1(Struct):
    stamp: tuple[int, int, int]
    samples: int
    channels: list[tuple[str, str]]
    learner: _LearnerV1
    ranges: dict[str, tuple[float, float]]
    held: list[float]
    bookmarks: dict[str, tuple[int, int, int]]  # lines learned, lines checked, and their checksum


class _BookmarkV2(Struct):
    address: str
    length: int
    checksum: int
    lines: int
    span: tuple[float, float] | None


class _NotesV2(Struct):
    stamp: tuple[int, int, int]
    samples: int
    channels: list[tuple[str, str]]
    capacity: int
    window: int
    features: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]
    last_values: dict[str, float]
    state_codes: dict[str, dict[str, float]]
    bookmarks: list[_BookmarkV2]


def _notes_of_version_1(text: bytes) -> _NotesV2:
    old = msgspec.json.decode(text, type=_NotesV1)
    return _NotesV2(
        stamp=old.stamp,
        samples=old.samples,
        channels=old.channels,
        capacity=old.learner.capacity,
        window=old.learner.window,
        features=old.learner.features if old.learner.window > 1 else (),
        ranges=old.ranges,
        last_values={name.casefold(): value for (name, _), value in zip(old.channels, old.held, strict=False)},
        state_codes={},
        bookmarks=[
            _BookmarkV2(address, length, checksum, lines, span=None)
            for address, (lines, length, checksum) in old.bookmarks.items()
        ],
    )


def _decode(read_notes: Callable[[bytes], _NotesV2], body: bytes) -> Checkpoint:
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            if any(member.compress_type for member in archive.infolist()):
                raise ValueError("it is compressed")
        arrays = dict(np.load(io.BytesIO(body)))
        notes = read_notes(arrays["notes"].tobytes())
        swarm = DSOS.__new__(DSOS)
        swarm.__setstate__(arrays)
        waiting = arrays["waiting"]
    except Exception as error:  # zipfile and numpy raise many kinds
        raise Corrupt(error) from error
    source = SourceMemory(
        channels=tuple(Channel(name, unit) for name, unit in notes.channels),
        last_values=notes.last_values,
        state_codes=notes.state_codes,
        bookmarks=[Bookmark(b.address, Fingerprint(b.length, b.checksum), b.lines, b.span) for b in notes.bookmarks],
    )
    shape = LearnerShape(notes.capacity, notes.window, notes.features, notes.ranges)
    return Checkpoint(Stamp(*notes.stamp), notes.samples, shape, source, swarm, waiting)


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    shape, source = checkpoint.shape, checkpoint.source
    notes = _NotesV2(
        stamp=checkpoint.stamp,
        samples=checkpoint.samples,
        channels=[(channel.name, channel.unit) for channel in source.channels],
        capacity=shape.capacity,
        window=shape.window,
        features=shape.features,
        ranges=shape.ranges,
        last_values=source.last_values,
        state_codes=source.state_codes,
        bookmarks=[_BookmarkV2(b.address, *b.fingerprint, b.lines, b.span) for b in source.bookmarks],
    )
    arrays = {"notes": np.frombuffer(msgspec.json.encode(notes), "u1"), "waiting": checkpoint.waiting}
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays, **checkpoint.swarm.__getstate__())
    return CHECKPOINT.seal(archive.getvalue())


CHECKPOINT = Format(
    "checkpoint",
    b"MSCP",
    decoders={
        1: partial(_decode, _notes_of_version_1),
        2: partial(_decode, partial(msgspec.json.decode, type=_NotesV2)),
    },
    largest=1 << 26,
)
decode_checkpoint = CHECKPOINT.decode
