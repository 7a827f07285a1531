"""Measures the distances between points. SciPy can do the same, but is slow to load."""

import numpy as np

from modeswarm_edge.kernels.blocks import address_of, array_at, padded_array_at, round_up
from modeswarm_edge.kernels.lanes import WIDE_LANES, wide, wide_lanes
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.kernels.marks import compiled

_MOST_AT_ONCE = 1 << 20  # distances, where only the least of each point is wanted


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the squared distance from each of the points to each of the others."""
    count, width, padded = len(points), others.shape[1], round_up(len(others), WIDE_LANES)
    points, columns, squares = np.ascontiguousarray(points, float), np.zeros((width, padded)), np.empty((count, padded))
    columns[:, : len(others)] = others.T
    measure_pairs.run(
        count,
        width,
        padded,
        address_of(points, np.float64, (count, width)),
        address_of(columns, np.float64, (width, padded)),
        address_of(squares, np.float64, (count, padded), is_written=True),
    )
    return squares[:, : len(others)]


def distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sqrt(squared_distances(points, others))


def nearest_of(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return for each of the points the place of the nearest of the others."""
    parts = np.array_split(points, 1 + len(points) * len(others) // _MOST_AT_ONCE)
    return np.concatenate([squared_distances(part, others).argmin(axis=1) for part in parts])


@compiled
def fill_squares(points: np.ndarray, columns: np.ndarray, squares: np.ndarray) -> int:
    for row in range(len(points)):
        for some in wide_lanes(len(squares[row])):
            total = wide(0.0)
            for channel in range(len(columns)):
                gap = columns[channel, some] - points[row, channel]
                total += gap * gap
            squares[row, some] = total
    return len(points)


@Kernel
def measure_pairs(count: int, width: int, padded: int, points_at: int, columns_at: int, squares_at: int) -> int:
    return fill_squares(
        array_at(points_at, (count, width), np.float64),
        padded_array_at(columns_at, (width, padded), np.float64),
        padded_array_at(squares_at, (count, padded), np.float64),
    )
