"""Pools the devices' prototypes into one weighted cloud on a common scale."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from modeswarm_edge.protocol.summary import Summary

_JITTERS = 4.0  # make a channel's unit
_SHARPEST = 20.0  # but the unit is at least this fraction of its median deviation
_DITHER = 0.6  # steps; two levels blurred this much have no valley between them
_ROUNDING = 2e-4  # of an offset from the median; a snapshot resolves nothing finer
_LOUDEST = 4.0  # times the median device's weight
_GLITCHY, _CODED = 0.015, 0.1  # shares of a device that may be stray readings, or one repeated wrong value
_LEAPING = 0.04  # leaps a sample; a stream that leaps more often gets about quicker than its jitter says
_MOST_POINTS = 2000


@dataclass(frozen=True)
class Cloud:
    """Positions, variances, jitters and spreads are in each channel's `unit`, from `origin`."""

    points: np.ndarray
    variances: np.ndarray
    weights: np.ndarray
    leaps: np.ndarray  # weight that arrived by a leap
    held: sparse.csr_array  # (points, devices): the share of each device's samples
    jitters: np.ndarray  # infinite where samples count as independent
    spreads: np.ndarray
    origin: np.ndarray
    unit: np.ndarray
    source: np.ndarray  # for each pooled prototype its point, or -1 if it only holds stray readings


def pool(summaries: Sequence[Summary]) -> Cloud:
    totals = np.array([s.weights.sum() for s in summaries])
    device = np.repeat(np.arange(len(summaries)), [len(s.weights) for s in summaries])
    kept = ~np.concatenate([_strays(s) for s in summaries])
    means, spreads, weights, leaps = (np.concatenate([s[field] for s in summaries])[kept] for field in range(4))
    device = device[kept]
    shares = weights / totals[device]
    weights = shares * np.minimum(totals, _LOUDEST * np.quantile(totals, 0.5, method="lower"))[device]

    # Medians set the scale, so that one device gone wild cannot.
    jitters, steps = _typical([s.jitters for s in summaries]), _typical([s.steps for s in summaries])
    grain = np.median([s.weights @ s.spreads for s in summaries] / totals[:, None], axis=0)
    origin = np.median(means, axis=0)
    offsets, variances = means - origin, spreads**2 + (_DITHER * steps) ** 2
    deviation, mass = np.median(np.abs(offsets), axis=0), weights / weights.sum()
    spread = np.sqrt(mass @ (offsets - mass @ offsets) ** 2 + mass @ variances)
    live = spread > 1e-13 * np.abs(origin) + 1e-30
    jitters = np.where(jitters > 0, jitters, np.inf)
    # A smooth drift has a tiny jitter, and would drown the other channels; its prototypes are wider.
    unit = np.clip(_JITTERS * np.maximum(jitters, grain), deviation / _SHARPEST, spread)
    unit = np.where(live, np.maximum(unit, 2 * steps), 1.0)
    jitters = jitters * (1 + (mass @ leaps / _LEAPING) ** 2)

    variances += _ROUNDING**2 * (offsets**2 + deviation**2)
    points, variances = offsets * (live / unit), variances * (live / unit**2)
    if len(points) > _MOST_POINTS:
        cell = bisect(points, _MOST_POINTS)
    else:  # sorted, so that the order of devices and channels does not reach the swarm
        cell = np.argsort(np.argsort((points**2).sum(axis=1), kind="stable"))
    source = np.full(len(kept), -1)
    source[kept] = cell
    return Cloud(
        *moments(cell, points, variances, weights),
        np.bincount(cell, weights * leaps),
        sparse.csr_array((shares, (cell, device)), shape=(cell.max() + 1, len(summaries))),
        jitters / unit,
        spread / unit * live,
        origin,
        unit,
        source,
    )


def _strays(summary: Summary) -> np.ndarray:
    """Prototypes that the stream leaps to and leaves at once, in a stream that otherwise stays where it is."""
    fleeting = summary.leaps > 0.5
    share = summary.leaps @ summary.weights / summary.weights.sum()
    if share <= _GLITCHY:
        return fleeting
    frozen = ((summary.spreads == 0) & (summary.jitters > 0)).any(axis=1) & (summary.weights >= 2)
    return fleeting & frozen & (share <= _CODED)


def _typical(rows: list[np.ndarray]) -> np.ndarray:
    """The median over the devices that have a figure."""
    return np.ma.median(np.ma.masked_equal(rows, 0), axis=0).filled(0)


def moments(
    cell: np.ndarray, points: np.ndarray, variances: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean, variance and weight of the samples in each cell."""
    totals = np.bincount(cell, weights)
    average = sparse.csr_array((weights / totals[cell], (cell, np.arange(len(cell)))))
    means = average @ points
    return means, average @ (variances + (points - means[cell]) ** 2), totals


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
