"""Merges the candidates' cells, two at a time, into one tree."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.valley import Cluster, separation

_NEIGHBOURS = 4


@dataclass(frozen=True)
class Tree:
    cell: np.ndarray  # of each point
    levels: np.ndarray  # (cells, cells): row t names each cell's cluster after t merges
    heights: np.ndarray  # the separation at which each merge happens, 0 for a clear one; never falling


class _Forest:
    def __init__(self, pooled: PooledPrototypes, cell: np.ndarray, parameters: Parameters) -> None:
        self._parameters = parameters
        self._pooled = pooled
        self._leaves = [Cluster(pooled, np.flatnonzero(cell == c)) for c in range(cell.max() + 1)]
        self._centres = np.array([leaf.mean for leaf in self._leaves])
        self._weights = np.array([leaf.weight for leaf in self._leaves])
        self._apart = cdist(self._centres, self._centres)
        self._parts: dict[frozenset[int], Cluster] = {frozenset([c]): leaf for c, leaf in enumerate(self._leaves)}
        count = len(self._leaves)
        self.cells = {c: [c] for c in range(count)}
        self._halves: dict[int, list[list[int]]] = {}
        self._gaps = np.full((2 * count, 2 * count), np.inf)  # between the clusters' nearest cells
        self._gaps[:count, :count] = self._apart + np.diag(np.full(count, np.inf))

    def cluster(self, cells: list[int]) -> Cluster:
        key = frozenset(cells)
        if key not in self._parts:
            self._parts[key] = Cluster(self._pooled, np.concatenate([self._leaves[c].members for c in sorted(key)]))
        return self._parts[key]

    def neighbours(self, node: int) -> list[int]:
        return np.argsort(self._gaps[node], kind="stable")[: min(_NEIGHBOURS, len(self.cells) - 1)].tolist()

    def distance(self, a: int, b: int) -> float:
        return float(((self.cluster(self.cells[a]).mean - self.cluster(self.cells[b]).mean) ** 2).sum())

    def separation(self, a: int, b: int) -> float:
        """A lump taken in across a valley spoils the line, but cannot fill a valley that both parts had."""
        whole = self._separation(self.cells[a], self.cells[b])
        if a not in self._halves and b not in self._halves:
            return whole
        ours, theirs = (self._halves.get(node, [self.cells[node]]) for node in (a, b))
        return max(whole, min(self._separation(x, y) for x in ours for y in theirs))

    def _separation(self, ours: list[int], theirs: list[int]) -> float:
        p, q = divmod(int(self._apart[np.ix_(ours, theirs)].argmin()), len(theirs))
        reach = ((self._centres - (self._centres[ours[p]] + self._centres[theirs[q]]) / 2) ** 2).sum(axis=1)
        lighter = min(self.cluster(ours).weight, self.cluster(theirs).weight)

        def facing(cells: list[int], share: float) -> Cluster:
            ranked = sorted(cells, key=reach.__getitem__)
            return self.cluster(ranked[: np.searchsorted(np.cumsum(self._weights[ranked]), share * lighter) + 1])

        whole, nearby = (
            (facing(ours, share), facing(theirs, share)) for share in (self._parameters.whole, self._parameters.nearby)
        )
        return separation(self._pooled, whole, nearby, self._parameters)

    def merge(self, a: int, b: int, new: int, across_valley: bool) -> None:
        if across_valley and self._parameters.inherit:
            self._halves[new] = [self.cells[a], self.cells[b]]
        self.cells[new] = self.cells.pop(a) + self.cells.pop(b)
        self._gaps[new] = self._gaps[:, new] = np.minimum(self._gaps[a], self._gaps[b])
        self._gaps[[a, b]] = self._gaps[:, [a, b]] = self._gaps[new, new] = np.inf


def grow(pooled: PooledPrototypes, candidates: np.ndarray, parameters: Parameters) -> Tree:
    cell = np.unique(cdist(pooled.points, candidates, "sqeuclidean").argmin(axis=1), return_inverse=True)[1]
    forest, count = _Forest(pooled, cell, parameters), cell.max() + 1
    levels, heights = [np.arange(count)], [0.0]
    queue: list[tuple[float, float, int, int]] = []  # separation (0 until measured), distance, the pair
    offered: set[tuple[int, int]] = set()

    def offer(node: int) -> None:
        for other in forest.neighbours(node):
            if (pair := (min(node, other), max(node, other))) not in offered:
                offered.add(pair)
                heapq.heappush(queue, (0.0, forest.distance(*pair), *pair))

    stale = True
    while len(forest.cells) > 1:
        if stale and (not queue or queue[0][0]):  # before crossing a valley, look at every cluster's new neighbours
            for node in forest.cells:
                offer(node)
            stale = False
        height, distance, a, b = heapq.heappop(queue)
        if a not in forest.cells or b not in forest.cells:
            continue
        if not height and (height := forest.separation(a, b)) > parameters.clear:
            heapq.heappush(queue, (height, distance, a, b))
            continue
        new = count + len(levels) - 1
        forest.merge(a, b, new, height > parameters.clear)
        levels.append(np.where(np.isin(levels[-1], (a, b)), new, levels[-1]))
        heights.append(max(height * (height > parameters.clear), heights[-1]))
        offer(new)
        stale = True
    return Tree(cell, np.array(levels), np.array(heights[1:]))
