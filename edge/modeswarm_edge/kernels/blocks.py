"""Lays a kernel's state out as named arrays in one block of memory, so that a call passes one address.

A layout is a NamedTuple whose defaults describe its arrays, and it may hold further layouts. Python gets NumPy's views
of the arrays. A kernel gets the block's address, and finds each array through the block's header of int64 words.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from modeswarm_edge.kernels.lanes import LANES

T = TypeVar("T")

_CACHE_LINE = 64  # bytes; the block and each array start on one


class Field(NamedTuple):
    kind: np.dtype
    axes: tuple[str, ...]  # the names of its sizes
    lane_axis: int | None  # which is padded to whole lanes
    spare: float  # fills the padding


def array(kind: Any, *axes: str, lane_axis: int = -1, spare: float = 0) -> Any:
    """Describe an array of a layout. Give a divisor a `spare` of 1, so that its spare lanes stay finite."""
    kind = np.dtype(kind)
    return Field(kind, axes, None if kind.names else lane_axis % len(axes), spare)


def record(kind: np.dtype) -> Any:
    """Describe one record. A kernel gets the record itself, and Python gets an array of one."""
    return Field(kind, (), None, 0)


def state_at(block: int, layout: type[T]) -> T:
    """Return the state in the block that has this address."""
    raise NotImplementedError("only a kernel can call this")


def array_at(address: int, shape: tuple[int, ...], kind: Any) -> np.ndarray:
    """Return the array whose address `address_of` gave. It has no padding, so its spare lanes read as 0."""
    raise NotImplementedError("only a kernel can call this")


def padded_array_at(address: int, shape: tuple[int, ...], kind: Any) -> np.ndarray:
    """Return such an array whose rows are whole lanes long. Only this kind can be written a slice at a time."""
    raise NotImplementedError("only a kernel can call this")


def _fields(layout: Any, path: str = "") -> Iterator[tuple[str, Field]]:
    for name, part in layout._asdict().items():
        yield from [(path + name, part)] if isinstance(part, Field) else _fields(part, f"{path}{name}.")


@functools.cache
def header(layout: Callable[[], Any]) -> list[tuple[str, str]]:
    """List what each word of a block's header holds: each size, plain and padded, and then each array's offset."""
    fields = dict(_fields(layout()))
    sizes = dict.fromkeys(axis for field in fields.values() for axis in field.axes)
    return [(what, name) for what, names in (("size", sizes), ("padded", sizes), ("offset", fields)) for name in names]


@functools.lru_cache(maxsize=32)  # a fleet's devices all have the same sizes
def _arrange(layout: Callable[[], Any], **sizes: int) -> tuple[list[int], dict[str, tuple[list[int], int]], int]:
    """Return a block's header, the padded shape and the offset of each array, and the block's length in bytes."""
    padded = {name: round_up(size, LANES) for name, size in sizes.items()}
    places, end = {}, 8 * len(header(layout))
    for path, field in _fields(layout()):
        shape = [(padded if k == field.lane_axis else sizes)[axis] for k, axis in enumerate(field.axes)] or [1]
        places[path] = shape, (offset := round_up(end, _CACHE_LINE))
        end = offset + field.kind.itemsize * math.prod(shape)
    words = {"size": sizes, "padded": padded, "offset": {path: offset for path, (_, offset) in places.items()}}
    return [words[what][name] for what, name in header(layout)], places, round_up(end, _CACHE_LINE)


def allocate(layout: Callable[[], T], **sizes: int) -> tuple[np.ndarray, T]:
    """Return a new block of zeros, and Python's view of the arrays in it."""
    words, places, length = _arrange(layout, **sizes)
    raw = np.zeros(length + _CACHE_LINE, np.uint8)
    block = raw[-raw.ctypes.data % _CACHE_LINE :][:length].view(np.int64)
    block[: len(words)] = words
    return block, _view(block, layout(), "", places, sizes)


def _view(block: np.ndarray, part: Any, path: str, places: dict[str, Any], sizes: dict[str, int]) -> Any:
    """Return the arrays of one part of a layout. As a closure, it would keep the block until a garbage collection."""
    if not isinstance(part, Field):
        parts = part._asdict().items()
        return part._make(_view(block, each, f"{path}.{name}".lstrip("."), places, sizes) for name, each in parts)
    shape, offset = places[path]
    whole = np.ndarray(shape, part.kind, block, offset)
    if part.spare:
        whole[:] = part.spare
    return whole[tuple(slice(sizes[axis]) for axis in part.axes)]


def address_of(array: np.ndarray, kind: Any, shape: tuple[int, ...], is_written: bool = False) -> int:
    """Check an array and return its address. A kernel checks nothing itself."""
    flags = array.flags
    is_laid_out = flags.c_contiguous and flags.aligned and (flags.writeable or not is_written)
    if array.dtype != kind or array.shape != shape or not is_laid_out:
        raise ValueError(f"a kernel needs a plain array of {shape} {np.dtype(kind)}, not {array.shape} {array.dtype}")
    return array.ctypes.data


def round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple
