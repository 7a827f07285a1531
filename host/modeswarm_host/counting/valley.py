"""Is there a valley between two clusters? Judged on the line that best parts them, so it works in any dimension.

A separation of 1 is where a valley begins to count. docs/counting.md gives the reason for each rule.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeswarm_host.counting.cloud import Cloud

_SHALLOW, _EMPTY = 0.5, 3.5  # depths: the least that counts, and one that counts however few the visits
_PLACES = 2.0
_BANDWIDTH = 0.35  # of a cluster's spread along the line, unless Silverman's rule asks for more
_SMALL_SAMPLE = 0.4
_DRIFT, _SLOW = 0.2, 30.0  # a channel blurs by this share of its spread where its variance is so many jitters²
_WANDER = 1.2  # but at most by so many of the clusters' own spreads, or a far mode would blur the near ones
_STEP_PER_JITTER = 1.88  # root mean square over geometric mean, for Gaussian noise
_LONG, _FLAT, _NEARBY_EMPTY, _VETO = 16.0, 1.2, 3.0, 1.15
_AROUND, _BETWEEN = np.linspace(-1.5, 2.5, 9), np.linspace(0, 1, 17)


class Cluster:
    def __init__(self, cloud: Cloud, members: np.ndarray) -> None:
        self.members = members
        self.weights, self.variances = cloud.weights[members], cloud.variances[members]
        self.weight = float(self.weights.sum())
        shares = self.weights / self.weight
        self.mean = shares @ cloud.points[members]
        self.offsets = cloud.points[members] - self.mean
        self.covariance = (self.offsets.T * shares) @ self.offsets + np.diag(shares @ self.variances)

    @cached_property
    def axes(self) -> np.ndarray:
        """Variances along the principal axes, the largest first."""
        return np.linalg.eigvalsh(self.covariance)[::-1]

    def is_band(self, piece: "Cluster") -> bool:
        """Far longer than it is thick. A bend fattens the whole, so the thickness is that of a piece."""
        return len(self.axes) > 1 and self.axes[0] > _LONG * piece.axes[1]


class Valley(NamedTuple):
    depth: float  # log of the lower peak over the floor
    visits: float  # independent samples on the thinner side

    def proven(self, share: float) -> float:
        """Deep enough to matter, and deeper than counting noise would make it.

        Noise has more places to make a small lump than a large one, so a small share must show more sigmas.
        """
        sigmas = np.sqrt(self.visits) * (1 - np.exp(-self.depth / 2))
        return min(self.depth / _SHALLOW, sigmas / np.sqrt(2 * np.log(_PLACES / share)))


def measure(cloud: Cloud, a: Cluster, b: Cluster) -> Valley:
    gap, pooled, width = b.mean - a.mean, a.covariance + b.covariance, len(a.mean)
    support = min(a.weight + b.weight, 4 * (len(a.members) + len(b.members)))
    inverse = np.linalg.inv(pooled + np.eye(width) * (pooled.trace() * (0.02 / width + 1 / support) + 1e-9))
    length = gap @ inverse @ gap
    if length < 1e-12:
        return Valley(0.0, 0.0)
    line = inverse @ gap / length  # Fisher's, scaled to put a at 0 and b at 1
    squared = line**2

    spreads = np.sqrt(np.maximum([line @ side.covariance @ line for side in (a, b)], 0))
    spreads = np.maximum(spreads, 0.1 * spreads.max() + 1e-9)
    within = pooled.diagonal() / 2
    drift = _DRIFT**2 * (cloud.spreads**2 * within / (within + _SLOW * cloud.jitters**2)) @ squared
    drift = min(drift, (_WANDER * spreads.max()) ** 2)
    grid = np.sort(np.concatenate([_AROUND * spreads[0], _BETWEEN, 1 - _AROUND * spreads[1]]))
    density = np.full(len(grid), 1e-300)
    for side, at, spread in ((a, 0, spreads[0]), (b, 1, spreads[1])):
        # Each point drew the line towards itself; leave its own pull out, or few points in many channels always part.
        pull = ((side.offsets @ inverse) * side.offsets).sum(axis=1) * np.minimum(side.weights, 1)
        places = at + side.offsets @ line + (1 - 2 * at) * pull / (max(side.weight - 1, 1) * length)
        variances = side.variances @ squared + (max(_BANDWIDTH, 0.9 * side.weight**-0.2) * spread) ** 2 + drift
        exponents = np.maximum((grid[:, None] - places) ** 2 * (-0.5 / variances), -60)
        density += np.exp(exponents) @ (side.weights / np.sqrt(variances))
    rim = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depth = np.log(rim / density)[(grid > 0) & (grid < 1)].max()

    # A stream that crosses a cluster in small steps gives few independent looks at it.
    stride = _STEP_PER_JITTER**2 * np.minimum(cloud.jitters, 1e9) ** 2 @ squared
    visits = (np.array([a.weight, b.weight]) * np.minimum(1, stride / (4 * spreads**2))).min()
    return Valley(depth / (1 + _SMALL_SAMPLE * (width + 8) / min(a.weight, b.weight)), visits)


def separation(cloud: Cloud, whole: tuple[Cluster, Cluster], nearby: tuple[Cluster, Cluster]) -> float:
    """`nearby` are the parts that face each other: they join an arc's two halves, and part two linked rings."""
    valley, share = measure(cloud, *whole), min(side.weight for side in whole) / cloud.weights.sum()
    overall = max(valley.proven(share), valley.depth / _EMPTY)
    if nearby == whole:
        return overall
    close = measure(cloud, *nearby)
    locally = max(close.proven(share), close.depth / (_EMPTY * _NEARBY_EMPTY))
    if close.depth < _FLAT and any(side.is_band(piece) for side, piece in zip(whole, nearby, strict=True)):
        return min(overall, locally)
    return max(overall, locally / _VETO)
