"""Distances from one point to every particle, written so that LLVM vectorises them over the particles."""

import numpy as np

from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.state import State

_MOST = np.int32(np.iinfo(np.int32).max)


@compiled
def _four_channels(s: State, c: int, p: int, x0: float, x1: float, x2: float, x3: float) -> float:
    d0, d1 = s.position[c, p] - x0, s.position[c + 1, p] - x1
    d2, d3 = s.position[c + 2, p] - x2, s.position[c + 3, p] - x3
    return (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)


@compiled
def scan(s: State) -> None:
    """Fill `distance` with squared distances from `probe`, four channels a pass."""
    distance, probe = s.distance, s.probe
    extent = np.uint64(s.swarm.extent)
    x0, x1, x2, x3 = probe[0], probe[1], probe[2], probe[3]
    for p in range(extent):
        distance[p] = _four_channels(s, 0, p, x0, x1, x2, x3)
    for quad in range(1, len(probe) // 4):
        c = 4 * quad
        x0, x1, x2, x3 = probe[c], probe[c + 1], probe[c + 2], probe[c + 3]
        for p in range(extent):
            distance[p] += _four_channels(s, c, p, x0, x1, x2, x3)


@compiled
def _rank(value: float) -> np.int32:
    """Floats that are not negative order as their bits do, and only a minimum of integers is vectorised."""
    return np.float32(value).view(np.int32)


@compiled
def least(values: np.ndarray, extent: int) -> int:
    """The first of the least. Two passes in 32 bits are quicker than one that carries the index along."""
    lowest = first = _MOST
    for p in range(np.uint64(extent)):
        lowest = min(lowest, _rank(values[p]))
    for p in range(np.uint64(extent)):
        is_higher = min(np.int32(_rank(values[p]) - lowest), np.int32(1))  # LLVM would not vectorise an `if`
        first = min(first, np.int32(np.int32(is_higher << 30) + np.int32(p)))
    return np.int64(first)  # type: ignore[return-value]


@compiled
def two_nearest(s: State) -> tuple[int, int]:
    """Lines 5 and 6."""
    scan(s)
    p0 = least(s.distance, s.swarm.extent)
    nearest, s.distance[p0] = s.distance[p0], np.inf
    p1 = least(s.distance, s.swarm.extent)
    s.distance[p0] = nearest
    return p0, p1


@compiled
def count_within(s: State, reach: float) -> int:
    limit, count = np.float32(reach * reach), np.int32(0)
    for p in range(np.uint64(s.swarm.extent)):
        count = np.int32(count + np.int32(s.distance[p] < limit))
    return count  # type: ignore[return-value]


@compiled
def squared_distance(s: State, p: int, q: int) -> float:
    total = np.float32(0)
    for c in range(len(s.channels)):
        gap = s.position[c, p] - s.position[c, q]
        total += gap * gap
    return total  # type: ignore[return-value]
