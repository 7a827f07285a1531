"""A kernel's state is named arrays in one block of memory, so that a call passes one address.

A block starts with int64 words: a few sizes, and then the offset of each array. A kernel has one function, `unpack`,
that lists its arrays. Python runs it to lay a block out and to look into it, and the kernel has it compiled.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

SIZES = 8  # words before the offsets
_HEADER_WORDS = 48
_CACHE_LINE = 64  # bytes; the block and each array start on one


class _Plan:
    """Stands in for a block, to learn what it must hold."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.offsets = [8 * _HEADER_WORDS]


def size(block: Any, index: int) -> int:
    return block.sizes[index] if isinstance(block, _Plan) else int(block[index])


def view(block: Any, index: int, shape: tuple[int, ...], kind: Any) -> Any:
    """Array `index` of the block. In a kernel, the block is its address."""
    if not isinstance(block, _Plan):
        return np.ndarray(shape, kind, block, int(block[SIZES + index]))
    assert index == len(block.offsets) - 1
    block.offsets.append(block.offsets[-1] + round_up(np.dtype(kind).itemsize * math.prod(shape), _CACHE_LINE))
    return None


def record(block: Any, index: int, kind: np.dtype) -> Any:
    """A kernel gets the record itself. Python gets an array of one, whose fields can be written in place."""
    return view(block, index, (1,), kind)


def array_at(address: int, shape: tuple[int, ...], kind: Any) -> np.ndarray:
    """An array whose address `address_of` gave."""
    raise NotImplementedError("only a kernel can call this")


def allocate(unpack: Callable[[Any], T], sizes: Sequence[int]) -> tuple[np.ndarray, T]:
    """A block of zeros, and Python's view of the arrays in it."""
    unpack(plan := _Plan(sizes))
    raw = np.zeros(plan.offsets[-1] + _CACHE_LINE, np.uint8)
    block = raw[-raw.ctypes.data % _CACHE_LINE :][: plan.offsets[-1]].view(np.int64)
    block[: len(sizes)] = sizes
    block[:_HEADER_WORDS][SIZES : SIZES + len(plan.offsets)] = plan.offsets
    return block, unpack(block)


def address_of(array: np.ndarray, kind: Any, shape: tuple[int, ...], is_written: bool = False) -> int:
    """A kernel checks nothing, so every array is checked here before its address is passed."""
    flags = array.flags
    is_laid_out = flags.c_contiguous and flags.aligned and (flags.writeable or not is_written)
    if array.dtype != kind or array.shape != shape or not is_laid_out:
        raise ValueError(f"a kernel needs a plain array of {shape} {np.dtype(kind)}, not {array.shape} {array.dtype}")
    return array.ctypes.data


def round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple
