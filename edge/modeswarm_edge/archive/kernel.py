"""The compiled loop that turns the bytes of packed steps back into readings. `columns` describes the layout."""

import numpy as np

from modeswarm_edge.kernels.blocks import array_at
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.kernels.marks import compiled


@compiled
def add_up(is_used: np.ndarray, planes: np.ndarray, firsts: np.ndarray, scales: np.ndarray, rows: np.ndarray) -> int:
    """Fill each column whose scale is not 0. `planes` has the bytes that `is_used` marks, column by column."""
    whole = first_plane = 0
    for column in range(len(scales)):
        if scales[column]:
            number, plane = firsts[whole], first_plane
            for row in range(len(rows)):
                folded, used, plane, shift = np.int64(0), np.int64(is_used[whole]), first_plane, 0
                while used:
                    if used & 0x80:
                        folded |= np.int64(planes[plane, row]) << shift
                        plane += 1
                    used, shift = (used << 1) & 0xFF, shift + 8
                number += ((folded >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(folded & 1)
                rows[row, column] = number / scales[column]
            whole, first_plane = whole + 1, plane
    return whole


@Kernel
def add_up_steps(
    width: int, count: int, is_used_at: int, planes_at: int, firsts_at: int, scales_at: int, rows_at: int
) -> int:
    return add_up(
        array_at(is_used_at, (width,), np.uint8),
        array_at(planes_at, (8 * width, count), np.uint8),
        array_at(firsts_at, (width,), np.int64),
        array_at(scales_at, (width,), np.float64),
        array_at(rows_at, (count, width), np.float64),
    )
