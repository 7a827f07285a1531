"""Raw readings: what a gateway keeps in its trace, and sends when the host asks for a stretch."""

import struct
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Format
from modeswarm_edge.protocol.fields import FieldReader, pack_channels
from modeswarm_edge.protocol.journal import Time

_HEADER = "<IHI?"


class Ask(Struct):
    version: Literal[1]
    number: Annotated[int, Meta(ge=0, lt=2**32)]  # which the answer repeats
    start: Time
    end: Time


class Readings(NamedTuple):
    channels: Sequence[Channel]
    times: np.ndarray
    values: np.ndarray
    is_thinned: bool = False  # then each two rows have the lowest and the highest readings of a while
    number: int = 0

    def between(self, start: float, end: float) -> "Readings":
        inside = (self.times >= start) & (self.times <= end)
        return self._replace(times=self.times[inside], values=self.values[inside])

    def thinned(self, seconds: float) -> "Readings":
        """Two rows for each so many seconds. Each channel keeps its extremes, in the order of its trend."""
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
    values = fields.reals("<f4", count * width, lowest=-1e36).reshape(count, width)
    fields.finish()
    return Readings(channels, times, values, is_thinned, number)


READINGS = Format("list of readings", b"MSRD", decoders={1: _decode_version_1}, largest=1 << 24)
decode_readings = READINGS.decode
