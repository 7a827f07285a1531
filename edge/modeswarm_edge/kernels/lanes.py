"""Lets a kernel work on several channels, or several particles, in one instruction.

`for c in lanes(width)` gives slices of eight, and the loop's body reads like NumPy: `mean[p, c] += rate * gap`.
The functions here say in NumPy what they do in a kernel. Only one thing differs there: the last slice
is whole too, and its spare lanes lie in the padding of the arrays. They must never reach a result.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

LANES = 8
WIDE_LANES = 16  # for values of 32 bits


def lanes(count: int) -> Iterator[Any]:
    return (slice(start, min(start + LANES, count)) for start in range(0, count, LANES))


def wide_lanes(count: int) -> Iterator[Any]:
    """Cut a count that is a multiple of 16 into slices of 16."""
    return (slice(start, start + WIDE_LANES) for start in range(0, count, WIDE_LANES))


def wide(value: Any) -> Any:
    """Repeat a value in 16 lanes."""
    return np.full(WIDE_LANES, value)


def places(span: Any) -> Any:
    """Return the index of each lane."""
    return np.arange(span.start, span.stop, dtype=np.int32)


def shifted(span: Any, by: int) -> Any:
    return slice(span.start + by, span.stop + by)


def where(is_chosen: Any, chosen: Any, other: Any) -> Any:
    return np.where(is_chosen, chosen, other)


def lower(a: Any, b: Any) -> Any:
    """Return the lower of two values in each lane."""
    return np.where(b < a, b, a)


def higher(a: Any, b: Any) -> Any:
    """Return the higher of two values in each lane."""
    return np.where(b > a, b, a)


def bits(values: Any) -> Any:
    """Read each float's bits as an integer. Floats that are not negative keep their order."""
    return values.view(f"i{values.itemsize}")


def doubles(values: Any) -> Any:
    return values.astype(np.float64)


def is_any(flags: Any) -> Any:
    return flags.any()


def lowest(values: Any) -> Any:
    """Return the lowest lane. Floats must not be negative."""
    return values.min()


def highest(values: Any) -> Any:
    """Return the highest lane. Floats must not be negative."""
    return values.max()


def sum_of(values: Any) -> Any:
    """Add the upper half of the lanes to the lower until one is left, so that every processor rounds alike."""
    values = np.pad(values, (0, -len(values) % LANES))
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values[0]
