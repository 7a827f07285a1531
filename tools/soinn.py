"""A baseline for tools/paper.py: the single-layer self-organising incremental neural network of Shen and Hasegawa."""

import numpy as np
from numba import njit

ROOM, OLDEST, LIFETIME = 4096, 50, 1000


@njit(fastmath=True)
def _distances(nodes: np.ndarray, x: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(nodes), np.float32)
    for n in range(len(nodes)):
        for c in range(len(x)):
            squares[n] += (nodes[n, c] - x[c]) ** 2
    return squares


@njit
def _threshold(nodes: np.ndarray, ages: np.ndarray, n: int) -> float:
    """The squared distance to the farthest neighbour or, with none, to the nearest node."""
    neighbours = np.flatnonzero(ages[n, : len(nodes)])
    if len(neighbours):
        return _distances(nodes[neighbours], nodes[n]).max()
    return np.partition(_distances(nodes, nodes[n]), 1)[1]


@njit
def soinn(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and the edges."""
    nodes, wins, size = np.zeros((ROOM, rows.shape[1]), np.float32), np.ones(ROOM), 0
    ages = np.zeros((ROOM, ROOM), np.int8)  # 0 is no edge
    for i, x in enumerate(rows):
        novel, first, second = size < 2, 0, 0
        if not novel:
            squares = _distances(nodes[:size], x)
            first, second = np.argpartition(squares, 1)[:2]
            novel = squares[first] > _threshold(nodes[:size], ages, first)
            novel = novel or squares[second] > _threshold(nodes[:size], ages, second)
        if novel and size < ROOM:
            nodes[size], wins[size], ages[size, : size + 1], ages[:size, size] = x, 1, 0, 0
            size += 1
        else:
            ages[first, second] = 1
            wins[first] += 1
            nodes[first] += (x - nodes[first]) / wins[first]
            for n in np.flatnonzero(ages[first, :size]):
                ages[first, n] = ages[n, first] = (ages[first, n] + 1) * (ages[first, n] <= OLDEST)
                nodes[n] += (x - nodes[n]) / (100 * wins[first])
        if (i + 1) % LIFETIME == 0:
            kept = np.flatnonzero((ages[:size, :size] > 0).sum(axis=1) > 1)
            size = len(kept)
            nodes[:size], wins[:size], ages[:size, :size] = nodes[kept], wins[kept], ages[kept][:, kept]
    return nodes[:size].copy(), np.argwhere(np.triu(ages[:size, :size]))
