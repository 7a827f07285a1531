"""Merges the candidates' cells, two at a time, into one tree."""

import heapq
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from modeswarm_edge.kernels.distances import distances, nearest_of
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.valley import Cluster, measure, separation

_NEIGHBOURS = 4


@dataclass(frozen=True)
class Tree:
    cell: np.ndarray  # of each point
    levels: np.ndarray  # (cells, cells): row t names each cell's cluster after t merges
    heights: np.ndarray  # the separation at which each merge happens, 0 for a clear one; never falling


class _Forest:
    """Holds the clusters so far. A node is a cell, or the merge of two nodes."""

    def __init__(self, pooled: PooledPrototypes, cell: np.ndarray, parameters: Parameters) -> None:
        count = cell.max() + 1
        self.cells = {c: [c] for c in range(count)}  # of each node that is not yet merged
        self._parameters = parameters
        self._pooled = pooled
        # As the tree grows, the same two parts often face each other again.
        self._valley_between = cache(lambda a, b: measure(pooled, a, b, parameters))
        self._leaves = [Cluster(pooled, np.flatnonzero(cell == c)) for c in range(count)]
        self._centres = np.array([leaf.mean for leaf in self._leaves])
        self._weights = np.array([leaf.weight for leaf in self._leaves])
        self._cell_distances = distances(self._centres, self._centres)
        self._clusters = {frozenset([c]): leaf for c, leaf in enumerate(self._leaves)}
        self._gaps = np.full((2 * count, 2 * count), np.inf)  # between the nodes' nearest cells
        self._gaps[:count, :count] = self._cell_distances + np.diag(np.full(count, np.inf))

    def neighbours(self, node: int) -> list[int]:
        return np.argsort(self._gaps[node], kind="stable")[: min(_NEIGHBOURS, len(self.cells) - 1)].tolist()

    def distance(self, a: int, b: int) -> float:
        return float(((self._cluster(self.cells[a]).mean - self._cluster(self.cells[b]).mean) ** 2).sum())

    def separation(self, a: int, b: int) -> float:
        """Measure the valley between two clusters.

        A heavy cluster would drown a light one, so only its part that faces the other is tested.
        """
        ours, theirs = self.cells[a], self.cells[b]
        our_edge, their_edge = divmod(int(self._cell_distances[np.ix_(ours, theirs)].argmin()), len(theirs))
        border = (self._centres[ours[our_edge]] + self._centres[theirs[their_edge]]) / 2
        from_border = ((self._centres - border) ** 2).sum(axis=1)
        lighter = min(self._cluster(ours).weight, self._cluster(theirs).weight)

        def facing(cells: list[int], part: float) -> Cluster:
            ranked = sorted(cells, key=from_border.__getitem__)
            enough = np.searchsorted(np.cumsum(self._weights[ranked]), part * lighter) + 1
            return self._cluster(ranked[:enough])

        parameters = self._parameters
        whole = facing(ours, parameters.whole_part), facing(theirs, parameters.whole_part)
        nearby = facing(ours, parameters.nearby_part), facing(theirs, parameters.nearby_part)
        return separation(self._pooled, whole, nearby, self._valley_between, parameters)

    def merge(self, a: int, b: int, new: int) -> None:
        self.cells[new] = self.cells.pop(a) + self.cells.pop(b)
        self._gaps[new] = self._gaps[:, new] = np.minimum(self._gaps[a], self._gaps[b])
        self._gaps[[a, b]] = self._gaps[:, [a, b]] = self._gaps[new, new] = np.inf

    def _cluster(self, cells: list[int]) -> Cluster:
        key = frozenset(cells)
        if key not in self._clusters:
            members = np.concatenate([self._leaves[c].members for c in sorted(key)])
            self._clusters[key] = Cluster(self._pooled, members)
        return self._clusters[key]


class _Pair(NamedTuple):
    """Holds two clusters that may merge.

    Pairs merge in this order: those not yet measured, the nearest first; then the least separated.
    """

    separation: float  # 0 until it is measured
    distance: float
    a: int
    b: int


def grow(pooled: PooledPrototypes, candidates: np.ndarray, parameters: Parameters) -> Tree:
    _, cell = np.unique(nearest_of(pooled.points, candidates), return_inverse=True)
    forest = _Forest(pooled, cell, parameters)
    count = len(forest.cells)
    levels = [np.arange(count)]
    heights = [0.0]
    queue: list[_Pair] = []
    offered: set[tuple[int, int]] = set()

    def offer(node: int) -> None:
        for other in forest.neighbours(node):
            a, b = sorted((node, other))
            if (a, b) not in offered:
                offered.add((a, b))
                heapq.heappush(queue, _Pair(0.0, forest.distance(a, b), a, b))

    has_new_neighbours = True
    while len(forest.cells) > 1:
        if has_new_neighbours and (not queue or queue[0].separation):  # try them before any valley is crossed
            for node in forest.cells:
                offer(node)
            has_new_neighbours = False
        pair = heapq.heappop(queue)
        if pair.a not in forest.cells or pair.b not in forest.cells:
            continue
        if not pair.separation and (measured := forest.separation(pair.a, pair.b)) > parameters.clear_merge:
            heapq.heappush(queue, pair._replace(separation=measured))
            continue
        new = count + len(levels) - 1
        forest.merge(pair.a, pair.b, new)
        levels.append(np.where(np.isin(levels[-1], (pair.a, pair.b)), new, levels[-1]))
        heights.append(max(pair.separation, heights[-1]))
        offer(new)
        has_new_neighbours = True
    return Tree(cell, np.array(levels), np.array(heights[1:]))
