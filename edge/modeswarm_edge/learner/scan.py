"""Distances from one point to every particle, written so that LLVM vectorises them over the particles."""

import numpy as np

from modeswarm_edge.learner.compiling import compiled
from modeswarm_edge.learner.state import State

_INDEX = 0xFFFFFFFF
_LAST = np.iinfo(np.int64).max


@compiled
def scan(s: State) -> None:
    """Fill `distance` with squared distances from `probe`, four channels a pass."""
    distance, position, probe = s.distance, s.position, s.probe
    extent = np.uint64(s.swarm.extent)
    for p in range(extent):
        distance[p] = 0
    for quad in range(len(probe) // 4):
        c = 4 * quad
        x0, x1, x2, x3 = probe[c], probe[c + 1], probe[c + 2], probe[c + 3]
        row0, row1, row2, row3 = position[c], position[c + 1], position[c + 2], position[c + 3]
        for p in range(extent):
            d0, d1, d2, d3 = row0[p] - x0, row1[p] - x1, row2[p] - x2, row3[p] - x3
            distance[p] += (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)


@compiled
def _key(value: float, p: int) -> int:
    """Floats that are not negative order as their bits do, so one integer minimum finds value and index."""
    return (np.int64(np.float32(value).view(np.uint32)) << 32) | np.int64(p)  # type: ignore[return-value]


@compiled
def least(values: np.ndarray, extent: int) -> int:
    best = _LAST
    for p in range(np.uint64(extent)):
        best = min(best, _key(values[p], p))
    return best & _INDEX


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
