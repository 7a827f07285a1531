"""Cuts weighted points into cells, and sums a cell up."""

import heapq

import numpy as np


def moments(
    cell: np.ndarray, points: np.ndarray, variances: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, variance and weight of the samples in each cell."""
    totals = np.bincount(cell, weights)
    shares = (weights / totals[cell])[:, None]
    means = sums(cell, shares * points)
    return means, sums(cell, shares * (variances + (points - means[cell]) ** 2)), totals


def sums(cell: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the sum of the rows in each cell."""
    width = rows.shape[1]
    return np.bincount((cell[:, None] * width + np.arange(width)).ravel(), rows.ravel()).reshape(-1, width)


def bisect(points: np.ndarray, most: int) -> np.ndarray:
    """Cut the widest cell across its longest reach until there are `most`. Weights play no part, to keep rare modes."""
    cell = np.zeros(len(points), int)
    heap: list[tuple[float, int, np.ndarray, np.ndarray]] = []

    def plan(label: int, members: np.ndarray) -> None:
        cell[members] = label
        offsets = points[members]
        offsets -= offsets.mean(axis=0)
        squares = np.einsum("pc,pc->p", offsets, offsets)
        axis = offsets.T @ (offsets @ offsets[squares.argmax()])
        side = offsets @ axis > 0
        if 0 < side.sum() < len(side):
            heapq.heappush(heap, (-squares.sum(), label, members[~side], members[side]))

    plan(0, np.arange(len(points)))
    for new in range(1, most):
        if not heap:
            break
        _, label, stay, leave = heapq.heappop(heap)
        plan(label, stay)
        plan(new, leave)
    return cell
