"""The fields that message bodies are made of: numbers, texts, channels and tables of Gaussians."""

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import Corrupt

_LARGEST_NUMBER = 1e36
_LEVELS_AN_OCTAVE = 8  # a spread is stored as one byte on a logarithmic scale
_TOP_LEVEL = 255
_SHARE_OF_LEVEL = np.r_[0, 2.0 ** (np.arange(1 - _TOP_LEVEL, 1) / _LEVELS_AN_OCTAVE)]  # of the widest spread


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise Corrupt(fault)


def _within_range(values: np.ndarray, lowest: float) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # some bit patterns are NaNs that signal
        values = values.astype(float)
    require(((values >= lowest) & (values <= _LARGEST_NUMBER)).all(), "a number is out of range")
    return values


class FieldReader:
    """Reads a body from its start to its end."""

    def __init__(self, body: bytes) -> None:
        self._unread = memoryview(body)

    def _take(self, size: int) -> memoryview:
        require(size <= len(self._unread), "it is shorter than its header says")
        taken = self._unread[:size]
        self._unread = self._unread[size:]
        return taken

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def array(self, dtype: str, *shape: int) -> np.ndarray:
        return np.frombuffer(self._take(np.dtype(dtype).itemsize * math.prod(shape)), dtype).reshape(shape)

    def reals(self, dtype: str, count: int, lowest: float = 0.0) -> np.ndarray:
        return _within_range(self.array(dtype, count), lowest)

    def text(self) -> str:
        [length] = self.numbers("B")
        return str(self._take(length), "utf-8", "replace")

    def channels(self, count: int) -> tuple[Channel, ...]:
        size = 0
        for _ in range(2 * count):
            require(size < len(self._unread), "it is shorter than its header says")
            size += 1 + self._unread[size]
        return _unpack_channels(bytes(self._take(size)), count)

    def table(self, rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres and the spreads."""
        origin = self.reals("<f8", width, lowest=-_LARGEST_NUMBER)
        widest = self.reals("<f4", width)
        float_bytes = np.zeros((rows, width, 4), "u1")
        float_bytes[..., 1:] = self.array("u1", rows, width, 3)  # the lowest byte was not sent
        offsets = _within_range(float_bytes.view("<f4")[..., 0], lowest=-_LARGEST_NUMBER)
        return origin + offsets, widest * _SHARE_OF_LEVEL.take(self.array("u1", rows, width))

    def correlation(self, width: int, dtype: str) -> np.ndarray | None:
        [is_given] = self.numbers("?")
        if not is_given:
            return None
        values = self.array(dtype, width * (width - 1) // 2) / np.iinfo(dtype).max
        lower = np.zeros((width, width))
        lower[np.tri(width, k=-1, dtype=bool)] = values
        return lower + lower.T + np.eye(width)

    @property
    def is_at_end(self) -> bool:
        return not self._unread

    def finish(self) -> None:
        require(not self._unread, "it is longer than its header says")


@functools.lru_cache(maxsize=256)  # a fleet's devices all send the same, and then share one tuple
def _unpack_channels(packed: bytes, count: int) -> tuple[Channel, ...]:
    fields = FieldReader(packed)
    channels = tuple(Channel(name=fields.text(), unit=fields.text()) for _ in range(count))
    require(count and len({channel.key for channel in channels}) == count, "its channels are missing or repeated")
    return channels


def pack_text(text: str) -> bytes:
    encoded = text.encode()[:255]
    return bytes([len(encoded)]) + encoded


def pack_channels(channels: Sequence[Channel]) -> bytes:
    return b"".join(pack_text(channel.name) + pack_text(channel.unit) for channel in channels)


def pack_table(centres: np.ndarray, spreads: np.ndarray) -> bytes:
    """Pack the centres as 24-bit offsets from their median, so that a spike costs the other rows no resolution."""
    origin = np.median(centres, axis=0) if len(centres) else np.zeros(centres.shape[1])
    rounded = np.ascontiguousarray(centres - origin, "<f4").view("<u4") + 0x80
    top_bytes = rounded.view("u1").reshape(-1, 4)[:, 1:]
    widest = spreads.max(axis=0, initial=1e-30)
    levels = _TOP_LEVEL + _LEVELS_AN_OCTAVE * np.log2(np.maximum(spreads / widest, 1e-30))
    parts = origin.astype("<f8"), widest.astype("<f4"), top_bytes, levels.round().clip(0).astype("u1")
    return b"".join(part.tobytes() for part in parts)


def pack_correlation(matrix: np.ndarray | None, dtype: str) -> bytes:
    """Whether there is one, and then what lies below its diagonal, as whole numbers of this type."""
    if matrix is None:
        return b"\0"
    values = matrix[np.tril_indices(len(matrix), -1)] * np.iinfo(dtype).max
    return b"\1" + values.round().astype(dtype).tobytes()
