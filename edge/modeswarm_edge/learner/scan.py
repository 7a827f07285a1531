"""Measures the distances from one point to every particle, sixteen particles at a time."""

from typing import Any

import numpy as np

from modeswarm_edge.kernels.lanes import bits, higher, lower, lowest, places, sum_of, where, wide, wide_lanes
from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.state import State

_MOST = np.int32(np.iinfo(np.int32).max)


@compiled
def _four_of_probe(s: State, c: int) -> tuple:
    return s.probe[c], s.probe[c + 1], s.probe[c + 2], s.probe[c + 3]


@compiled
def _four_channels(s: State, c: int, p: Any, x: tuple) -> Any:
    d0, d1 = s.position[c, p] - x[0], s.position[c + 1, p] - x[1]
    d2, d3 = s.position[c + 2, p] - x[2], s.position[c + 3, p] - x[3]
    return (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)


@compiled
def scan(s: State) -> None:
    """Fill `distance` with the squared distances from `probe`. The first pass takes eight channels, the others four."""
    first = 8 if len(s.probe) > 4 else 4
    x, y = _four_of_probe(s, 0), _four_of_probe(s, first - 4)
    for p in wide_lanes(s.swarm.extent):
        total = _four_channels(s, 0, p, x)
        s.distance[p] = total + _four_channels(s, 4, p, y) if first == 8 else total
    for c in range(first, len(s.probe), 4):
        x = _four_of_probe(s, c)
        for p in wide_lanes(s.swarm.extent):
            s.distance[p] += _four_channels(s, c, p, x)


@compiled
def _first_of_lowest(ranks: Any, slots: Any) -> int:
    return lowest(where(ranks == lowest(ranks), slots, _MOST))


@compiled
def least(values: np.ndarray, extent: int) -> int:
    """Return the first slot that has the least value."""
    best, slots = wide(_MOST), wide(np.int32(0))
    for p in wide_lanes(extent):
        rank = bits(values[p])
        best, slots = lower(best, rank), where(rank < best, places(p), slots)
    return np.int64(_first_of_lowest(best, slots))  # type: ignore[return-value]


@compiled
def two_nearest(s: State) -> tuple[int, int, int]:
    """Return the nearest particle, the next (lines 5 and 6), and how many are near enough to share the food (Eq. 1).

    Each lane keeps its own nearest particle, and the distance of its next.
    """
    scan(s)
    near = s.swarm.spread_factor * s.swarm.spread_factor
    best = second = wide(_MOST)
    slots = sharers = wide(np.int32(0))
    for p in wide_lanes(s.swarm.extent):
        rank = bits(s.distance[p])
        sharers = where(s.distance[p] < near, sharers + 1, sharers)
        slots = where(rank < best, places(p), slots)
        best, second = lower(best, rank), lower(second, higher(best, rank))
    p0 = _first_of_lowest(best, slots)
    p1 = _first_of_lowest(where(slots == p0, second, best), where(slots == p0, -1, slots))
    if p1 < 0:  # the next lies in the winner's lane too
        nearest, s.distance[p0] = s.distance[p0], np.inf
        p1 = least(s.distance, s.swarm.extent)
        s.distance[p0] = nearest
    return np.int64(p0), np.int64(p1), sum_of(sharers)  # type: ignore[return-value]


@compiled
def squared_distance(s: State, p: int, q: int) -> float:
    total = np.float32(0)
    for c in range(len(s.sample)):
        gap = s.position[c, p] - s.position[c, q]
        total += gap * gap
    return total  # type: ignore[return-value]
