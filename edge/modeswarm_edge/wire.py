"""The binary formats: snapshots, fleet models, serial frames, and the envelope around them. See docs/wire.md."""

import base64
import binascii
import struct
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge import topics
from modeswarm_edge.errors import Refusal
from modeswarm_edge.values import Channel, FleetModel, Pieces, Summary

VERSION = 1
LARGEST = 64_000
FRAME = "MSF1"
_SNAPSHOT, _MODEL = b"MSSN", b"MSFM"
_LEVELS_AN_OCTAVE = 8
_LARGEST_VALUE = 1e36


class NewerVersion(Refusal):
    """Whole, but written by a later release."""


class Stamp(NamedTuple):
    """Orders one device's snapshots without a clock."""

    state: int  # random, for the life of what was learned
    boot: int
    sequence: int


@dataclass(frozen=True)
class Snapshot:
    stamp: Stamp
    samples: int
    channels: tuple[Channel, ...]
    summary: Summary


def seal(magic: bytes, body: bytes) -> bytes:
    message = magic + bytes([VERSION]) + body
    return message + struct.pack("<I", zlib.crc32(message))


def unseal(magic: bytes, what: str, message: bytes, largest: int = LARGEST) -> bytes:
    if len(message) > largest:
        raise Refusal(f"the {what} is too large: the limit is {largest} bytes")
    if len(message) < 9:
        raise Refusal(f"the {what} is truncated: {len(message)} bytes")
    if message[:4] != magic:
        raise Refusal(f"this is not a {what}: it does not start with {magic.decode()}")
    if struct.unpack("<I", message[-4:])[0] != zlib.crc32(message[:-4]):
        raise Refusal(f"the {what} is truncated or corrupt: its checksum is wrong")
    if message[4] != VERSION:
        raise NewerVersion(f"the {what} has version {message[4]}, and this release reads {VERSION}; upgrade modeswarm")
    return message[5:-4]


class _Cursor:
    def __init__(self, magic: bytes, what: str, message: bytes) -> None:
        self._rest, self._what = memoryview(unseal(magic, what, message)), what

    def require(self, condition: Any, fault: str) -> None:
        if not condition:
            raise Refusal(f"the {self._what} is corrupt: {fault}")

    def take(self, size: int) -> memoryview:
        self.require(size <= len(self._rest), "it is shorter than its header says")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def array(self, kind: str, *shape: int) -> np.ndarray:
        return np.frombuffer(self.take(np.dtype(kind).itemsize * int(np.prod(shape))), kind).reshape(shape)

    def reals(self, kind: str, count: int, lowest: float = 0.0) -> np.ndarray:
        return self.checked(self.array(kind, count), lowest)

    def checked(self, values: np.ndarray, lowest: float) -> np.ndarray:
        self.require(((values >= lowest) & (values <= _LARGEST_VALUE)).all(), "a number is out of range")
        return values.astype(float)

    def text(self) -> str:
        return str(self.take(self.take(1)[0]), "utf-8", "replace")

    def channels(self, count: int) -> tuple[Channel, ...]:
        channels = tuple(Channel(self.text(), self.text()) for _ in range(count))
        self.require(count and len({c.key for c in channels}) == count, "its channels are missing or repeated")
        return channels

    def table(self, rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        origin, widest = self.reals("<f8", width, -_LARGEST_VALUE), self.reals("<f4", width)
        top_bytes = self.array("u1", rows, width, 3)
        offsets = self.checked(np.pad(top_bytes, ((0, 0), (0, 0), (1, 0))).view("<f4")[..., 0], -_LARGEST_VALUE)
        levels = self.array("u1", rows, width)
        return origin + offsets, widest * 2.0 ** ((levels - 255.0) / _LEVELS_AN_OCTAVE) * (levels > 0)

    def finish(self) -> None:
        self.require(not self._rest, "it is longer than its header says")


def _text(text: str) -> bytes:
    raw = text.encode()[:255]
    return bytes([len(raw)]) + raw


def _channels(channels: tuple[Channel, ...]) -> bytes:
    return b"".join(_text(c.name) + _text(c.unit) for c in channels)


def _table(centres: np.ndarray, spreads: np.ndarray) -> bytes:
    """Offsets from the median as 24-bit floats, so that a spike costs the other rows no resolution."""
    origin = np.median(centres, axis=0) if len(centres) else np.zeros(centres.shape[1])
    rounded = np.ascontiguousarray(centres - origin, "<f4").view("<u4") + 0x80
    widest = spreads.max(axis=0, initial=1e-30)
    levels = 255 + _LEVELS_AN_OCTAVE * np.log2(np.maximum(spreads / widest, 1e-30))
    top_bytes = rounded.view("u1").reshape(-1, 4)[:, 1:]
    parts = origin.astype("<f8"), widest.astype("<f4"), top_bytes, levels.round().clip(0).astype("u1")
    return b"".join(part.tobytes() for part in parts)


def most_rows(channels: tuple[Channel, ...]) -> int:
    """How many prototypes of these channels fit in one message."""
    return (LARGEST - 64 - len(_channels(channels)) - 20 * len(channels)) // (4 * len(channels) + 5)


def encode_snapshot(snapshot: Snapshot) -> bytes:
    s = snapshot.summary
    parts = [
        struct.pack("<QIIQHHH", *snapshot.stamp, snapshot.samples, len(snapshot.channels), len(s.weights), s.current),
        _channels(snapshot.channels),
        np.r_[s.jitters, s.steps].astype("<f4").tobytes(),
        _table(s.prototypes, s.spreads),
        s.weights.astype("<f4").tobytes(),
        (s.leaps * 255).round().astype("u1").tobytes(),
    ]
    return seal(_SNAPSHOT, b"".join(parts))


def decode_snapshot(message: bytes) -> Snapshot:
    cursor = _Cursor(_SNAPSHOT, "snapshot", message)
    state, boot, sequence, samples, width, rows, current = cursor.numbers("<QIIQHHH")
    channels = cursor.channels(width)
    jitters, steps = cursor.reals("<f4", width), cursor.reals("<f4", width)
    prototypes, spreads = cursor.table(rows, width)
    weights, leaps = cursor.reals("<f4", rows, 1e-30), cursor.array("u1", rows) / 255
    cursor.require(current < rows and samples < 2**63, "a count is out of range")
    cursor.finish()
    summary = Summary(prototypes, spreads, weights, leaps, jitters, steps, current)
    return Snapshot(Stamp(state, boot, sequence), samples, channels, summary)


def encode_model(model: FleetModel) -> bytes:
    tables = model.modes, model.baseline
    parts = [
        struct.pack("<HHHH", len(model.channels), len(model.names), *(len(t.mode) for t in tables)),
        _channels(model.channels),
        model.gains.astype("<f4").tobytes(),
        *(struct.pack("<I", mode) + _text(name) for mode, name in model.names.items()),
        *(_table(t.centres, t.spreads) + t.mode.astype("<u4").tobytes() for t in tables),
    ]
    return seal(_MODEL, b"".join(parts))


def decode_model(message: bytes) -> FleetModel:
    cursor = _Cursor(_MODEL, "fleet model", message)
    width, count, *sizes = cursor.numbers("<HHHH")
    channels, gains = cursor.channels(width), cursor.reals("<f4", width)
    names = {cursor.numbers("<I")[0]: cursor.text() for _ in range(count)}
    modes, baseline = (Pieces(*cursor.table(rows, width), cursor.array("<u4", rows).astype(int)) for rows in sizes)
    cursor.require(sizes[0] and set(modes.mode.tolist()) <= set(names), "it has no modes, or one without a name")
    cursor.finish()
    return FleetModel(channels, gains, names, modes, baseline)


def decode_frame(line: str) -> tuple[topics.Address, bytes]:
    """A board's `MSF1 <group>/<device> <base64 of a snapshot>`, checked."""
    try:
        where, encoded = line[line.index(FRAME) :].split()[1:]
        message = base64.b64decode(encoded.encode(), validate=True)
    except (ValueError, binascii.Error) as error:
        raise Refusal("the frame is truncated or corrupt") from error
    decode_snapshot(message)
    return topics.parse(f"{topics.ROOT}/{where}/{topics.SNAPSHOT}"), message
