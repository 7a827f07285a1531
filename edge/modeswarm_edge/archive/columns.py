"""Packs columns of numbers into few bytes, with no loss.

Most readings have a few decimals and change little from row to row. Such a column is stored as the steps between whole
numbers, with the lowest bytes of all its steps together, then the next bytes, and so on. zlib does the rest.
"""

import zlib

import numpy as np

from modeswarm_edge.archive.kernel import add_up_steps
from modeswarm_edge.kernels.blocks import address_of
from modeswarm_edge.protocol.envelope import Corrupt
from modeswarm_edge.protocol.fields import FieldReader

_MOST_DECIMALS = 6
_AS_FLOATS = 255  # stands in place of the decimals of a column that has more
_TRIED_ROWS = 32


def pack_columns(columns: np.ndarray, compresses: bool = True) -> bytes:
    """Return the bytes of an array that has one row for each column. A short-lived file is not worth compressing."""
    decimals = _decimals_of(columns) if compresses else np.full(len(columns), _AS_FLOATS, "u1")
    is_whole = decimals != _AS_FLOATS
    numbers = np.rint(columns[is_whole] * 10.0 ** decimals[is_whole, None]).astype("<i8")
    steps = np.diff(numbers, prepend=numbers[:, :1])
    folded = np.ascontiguousarray((steps << 1) ^ (steps >> 63), "<i8")  # small steps of either sign have few bytes
    planes = folded.view("u1").reshape(*folded.shape, 8).transpose(0, 2, 1)
    is_used = planes.any(axis=2)
    floats = columns[~is_whole] if is_whole.any() else columns
    parts = decimals, numbers[:, 0], np.packbits(is_used), planes[is_used], floats.astype("<f8", copy=False)
    return zlib.compress(b"".join(part.tobytes() for part in parts), level=6 if compresses else 0)


def unpack_columns(packed: bytes, width: int, count: int) -> np.ndarray:
    """Return `width` columns of `count` numbers. Raises Corrupt if the bytes are damaged."""
    try:
        fields = FieldReader(zlib.decompressobj().decompress(packed, 10 * width * (count + 1) + 1))
    except zlib.error as error:
        raise Corrupt(error) from error
    decimals = fields.array("u1", width)
    is_whole = decimals != _AS_FLOATS
    whole = int(is_whole.sum())
    firsts, is_used = fields.array("<i8", whole).astype(np.int64), fields.array("u1", whole)
    planes = fields.array("u1", int(np.unpackbits(is_used).sum()), count)
    floats = fields.array("<f8", width - whole, count)
    fields.finish()
    if not whole:
        return floats
    rows, scales = np.empty((count, width)), np.where(is_whole, 10.0**decimals, 0)
    rows[:, ~is_whole] = floats.T
    given = (address_of(each, each.dtype, each.shape) for each in (is_used, planes, firsts, scales))
    add_up_steps.run(width, count, *given, address_of(rows, np.float64, (count, width), is_written=True))
    return rows.T


def _decimals_of(columns: np.ndarray) -> np.ndarray:
    """Return the fewest decimals that hold each column exactly."""
    decimals = np.full(len(columns), _AS_FLOATS, "u1")
    tried = columns[:, :: 1 + columns.shape[1] // _TRIED_ROWS]
    for digits in range(_MOST_DECIMALS + 1):
        likely = np.flatnonzero((decimals == _AS_FLOATS) & _fit(tried, digits))
        decimals[likely[_fit(columns[likely], digits)]] = digits
    return decimals


def _fit(columns: np.ndarray, digits: int) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = np.rint(columns * 10.0**digits)
        return ((numbers / 10.0**digits == columns) & (np.abs(numbers) < 2.0**60)).all(axis=1)
