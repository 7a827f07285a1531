"""The compiled loop that sums the readings of each stay."""

import numpy as np

from modeswarm_edge.kernels.blocks import address_of, array_at
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.kernels.marks import compiled


def weighted_sums(values: np.ndarray, rows: np.ndarray, seconds: np.ndarray, stays: np.ndarray) -> np.ndarray:
    """Return for each stay the sums of its readings and of their squares, weighted by time.

    Each piece of a stay has its row of `values`, its seconds, and the number of its stay, which never falls.
    """
    count, width = len(rows), values.shape[1]
    sums = np.zeros((2, stays[-1] + 1, width))
    sum_pieces.run(
        count,
        width,
        sums.shape[1],
        address_of(values, np.float64, values.shape),
        address_of(rows, np.int64, (count,)),
        address_of(seconds, np.float64, (count,)),
        address_of(stays, np.int64, (count,)),
        address_of(sums, np.float64, sums.shape, is_written=True),
    )
    return sums


@compiled
def add_pieces(values: np.ndarray, rows: np.ndarray, seconds: np.ndarray, stays: np.ndarray, sums: np.ndarray) -> int:
    for piece in range(len(rows)):
        row, stay, weight = rows[piece], stays[piece], seconds[piece]
        for channel in range(len(values[row])):
            weighted = values[row, channel] * weight
            sums[0, stay, channel] += weighted
            sums[1, stay, channel] += weighted * values[row, channel]
    return len(rows)


@Kernel
def sum_pieces(
    count: int, width: int, stay_count: int, values_at: int, rows_at: int, seconds_at: int, stays_at: int, sums_at: int
) -> int:
    return add_pieces(
        array_at(values_at, (count, width), np.float64),
        array_at(rows_at, (count,), np.int64),
        array_at(seconds_at, (count,), np.float64),
        array_at(stays_at, (count,), np.int64),
        array_at(sums_at, (2, stay_count, width), np.float64),
    )
