"""Raw readings, which a gateway sends when the host asks for a stretch and its owner allows that."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, pack_channels, require

_HEADER = "<IHI?"


class Readings(NamedTuple):
    channels: Sequence[Channel]
    times: np.ndarray
    values: np.ndarray
    is_thinned: bool = False  # then each two rows have the lowest and the highest readings of a while
    number: int = 0

    @staticmethod
    def joined(parts: Sequence["Readings"]) -> "Readings":
        """Put parts that have the same channels into the order of time."""
        times, values = np.concatenate([part.times for part in parts]), np.concatenate([part.values for part in parts])
        order = np.argsort(times, kind="stable")
        is_thinned = any(part.is_thinned and len(part.times) for part in parts)
        return Readings(parts[0].channels, times[order], values[order], is_thinned)

    def between(self, start: float, end: float) -> "Readings":
        inside = (self.times >= start) & (self.times <= end)
        return self._replace(times=self.times[inside], values=self.values[inside])

    def thinned(self, seconds: float) -> "Readings":
        """Return two rows for each so many seconds. Each channel keeps its extremes, in the order of its trend."""
        firsts = np.flatnonzero(np.diff(self.times // max(seconds, 1e-9), prepend=-np.inf))
        if 2 * len(firsts) >= len(self.times):
            return self
        lasts = np.r_[firsts[1:], len(self.times)] - 1
        lows, highs = np.fmin.reduceat(self.values, firsts), np.fmax.reduceat(self.values, firsts)
        falls = self.values[firsts] > self.values[lasts]
        values = np.stack([np.where(falls, highs, lows), np.where(falls, lows, highs)], axis=1)
        times = np.c_[self.times[firsts], self.times[lasts]].ravel()
        return self._replace(times=times, values=values.reshape(len(times), -1), is_thinned=True)

    def at_most(self, rows: int) -> "Readings":
        return self if len(self.times) <= rows else self.thinned(2 * np.ptp(self.times) / max(1, rows - 4) or 1)


def encode_readings(readings: Readings) -> bytes:
    head = struct.pack(_HEADER, readings.number, len(readings.channels), len(readings.times), readings.is_thinned)
    arrays = readings.times.astype("<f8"), readings.values.clip(-1e35, 1e35).astype("<f4")
    return READINGS.seal(b"".join([head, pack_channels(readings.channels), *(each.tobytes() for each in arrays)]))


def _decode_version_1(body: bytes) -> Readings:
    fields = FieldReader(body)
    number, width, count, is_thinned = fields.numbers(_HEADER)
    channels, times = fields.channels(width), fields.reals("<f8", count, lowest=-1e11)
    with np.errstate(invalid="ignore"):  # some bit patterns are NaNs that signal
        values = fields.array("<f4", count, width).astype(float)
    require(not (np.abs(values) > 1e36).any(), "a number is out of range")  # NaN stands where a channel was missing
    fields.finish()
    return Readings(channels, times, values, is_thinned, number)


READINGS = Format("list of readings", b"MSRD", decoders={1: _decode_version_1}, largest=1 << 24)
decode_readings = READINGS.decode
