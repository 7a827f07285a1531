"""Measures the valley between two clusters on the line that best parts them, which works in any dimension.

A separation of 1 is where a valley begins to count. docs/counting.md gives the reason for each rule.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.summary import STEP_PER_JITTER
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes

_AROUND = np.linspace(-1.5, 2.5, 9)  # spreads from each cluster, at which the density is taken
_BETWEEN = np.linspace(0, 1, 17)  # and places from one to the other


class Cluster:
    def __init__(self, pooled: PooledPrototypes, members: np.ndarray) -> None:
        self.members = members
        self.weights = pooled.weights[members]
        self.variances = pooled.variances[members]
        self.weight = float(self.weights.sum())
        shares = self.weights / self.weight
        self.mean = shares @ pooled.points[members]
        self.offsets = pooled.points[members] - self.mean
        self.covariance = (self.offsets.T * shares) @ self.offsets + np.diag(shares @ self.variances)

    @cached_property
    def axes(self) -> np.ndarray:
        """Return the variances along the principal axes, the largest first."""
        return np.linalg.eigvalsh(self.covariance)[::-1]

    def is_band(self, piece: "Cluster", parameters: Parameters) -> bool:
        """Tell whether it is far longer than it is thick.

        A bend fattens the whole, so the thickness is that of a piece.
        """
        return len(self.axes) > 1 and self.axes[0] > parameters.band_ratio * piece.axes[1]


class Valley(NamedTuple):
    depth: float  # log of the lower peak over the floor
    visits: float  # independent samples on the thinner side

    def proven(self, share: float, parameters: Parameters) -> float:
        """Return a figure over 1 if the valley is deep enough to matter, and deeper than counting noise would make it.

        Noise has more places to make a small lump than a large one, so a small share must show more sigmas.
        """
        sigmas = np.sqrt(self.visits) * (1 - np.exp(-self.depth / 2))
        return min(self.depth / parameters.min_depth, sigmas / np.sqrt(2 * np.log(2 / share)))


def measure(pooled: PooledPrototypes, a: Cluster, b: Cluster, parameters: Parameters) -> Valley:
    channels = len(a.mean)
    gap = b.mean - a.mean
    joint = a.covariance + b.covariance
    support = min(a.weight + b.weight, 4 * (len(a.members) + len(b.members)))
    ridge = joint.trace() * (0.02 / channels + 1 / support) + 1e-9  # few points cannot fix a covariance
    inverse = np.linalg.inv(joint + ridge * np.eye(channels))
    length = gap @ inverse @ gap
    if length < 1e-12:
        return Valley(depth=0.0, visits=0.0)
    line = inverse @ gap / length  # Fisher's, scaled to put a at 0 and b at 1
    squared = line**2
    spreads = np.sqrt(np.maximum([line @ side.covariance @ line for side in (a, b)], 0))
    spreads = np.maximum(spreads, 0.1 * spreads.max() + 1e-9)

    # A slow channel leaves lumps wherever it lingered, so it is blurred.
    within = joint.diagonal() / 2
    slowness = within / (within + parameters.slow_ratio * pooled.jitters**2)
    drift = parameters.drift**2 * (pooled.spreads**2 * slowness) @ squared
    drift = min(drift, (parameters.max_drift * spreads.max()) ** 2)

    grid = np.sort(np.concatenate([_AROUND * spreads[0], _BETWEEN, 1 - _AROUND * spreads[1]]))
    density = np.full(len(grid), 1e-300)
    for side, at, spread in ((a, 0, spreads[0]), (b, 1, spreads[1])):
        # Each point drew the line towards itself; leave its own pull out, or few points in many channels always part.
        pull = ((side.offsets @ inverse) * side.offsets).sum(axis=1) * np.minimum(side.weights, 1)
        places = at + side.offsets @ line + (1 - 2 * at) * pull / (max(side.weight - 1, 1) * length)
        bandwidth = max(parameters.bandwidth, 0.9 * side.weight**-0.2) * spread  # Silverman's rule, for few samples
        variances = side.variances @ squared + bandwidth**2 + drift
        exponents = np.maximum((grid[:, None] - places) ** 2 * (-0.5 / variances), -60)
        density += np.exp(exponents) @ (side.weights / np.sqrt(variances))
    depth = _depths(density)[(grid > 0) & (grid < 1)].max()
    depth /= 1 + parameters.small_sample * (channels + 8) / min(a.weight, b.weight)

    # A stream that crosses a cluster in small steps gives few independent looks at it.
    stride = STEP_PER_JITTER**2 * np.minimum(pooled.jitters, 1e9) ** 2 @ squared
    visits = np.array([a.weight, b.weight]) * np.minimum(1, stride / (4 * spreads**2))
    # Prototypes tile even a flat patch with ripples, however many samples each of them holds.
    return Valley(depth, min(visits.min(), parameters.looks * min(len(a.members), len(b.members))))


def separation(
    pooled: PooledPrototypes,
    whole: tuple[Cluster, Cluster],
    nearby: tuple[Cluster, Cluster],
    valley_between: Callable[[Cluster, Cluster], Valley],
    parameters: Parameters,
) -> float:
    """Measure how clearly a valley parts two clusters.

    `nearby` are the parts that face each other: they join an arc's two halves, and part two linked rings.
    """
    share = min(side.weight for side in whole) / pooled.weights.sum()
    valley = valley_between(*whole)
    overall = max(valley.proven(share, parameters), valley.depth / parameters.empty_depth)
    if nearby == whole or len(pooled.spreads) == 1:  # arcs and rings need two channels
        return overall
    close = valley_between(*nearby)
    locally = close.proven(share, parameters)
    is_band = (side.is_band(piece, parameters) for side, piece in zip(whole, nearby, strict=True))
    if close.depth < parameters.flat_depth and any(is_band):
        return min(overall, locally)
    return max(overall, locally / parameters.second_look)


def valleys_along(
    values: np.ndarray, variances: np.ndarray, weights: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the place and the depth of each valley in the density of one channel."""
    grid = np.linspace(low, high, 100)
    exponents = np.maximum(-0.5 * (grid[:, None] - values) ** 2 / variances, -600)
    density = np.exp(exponents) @ (weights / np.sqrt(variances))
    is_lowest = np.r_[False, (density[1:-1] < density[:-2]) & (density[1:-1] <= density[2:]), False]
    return grid[is_lowest], _depths(density)[is_lowest]


def _depths(density: np.ndarray) -> np.ndarray:
    """Return, at each place, the log of the lower of the peaks on its two sides over the density there."""
    return np.log(np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]) / density)
