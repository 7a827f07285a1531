"""Is there a valley between two clusters? Judged on the line that best parts them, so it works in any dimension.

A separation of 1 is where a valley begins to count. docs/counting.md gives the reason for each rule.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes

_STEP_PER_JITTER = 1.88  # root mean square over geometric mean, for Gaussian noise
_AROUND, _BETWEEN = np.linspace(-1.5, 2.5, 9), np.linspace(0, 1, 17)


class Cluster:
    def __init__(self, pooled: PooledPrototypes, members: np.ndarray) -> None:
        self.members = members
        self.weights, self.variances = pooled.weights[members], pooled.variances[members]
        self.weight = float(self.weights.sum())
        shares = self.weights / self.weight
        self.mean = shares @ pooled.points[members]
        self.offsets = pooled.points[members] - self.mean
        self.covariance = (self.offsets.T * shares) @ self.offsets + np.diag(shares @ self.variances)

    @cached_property
    def axes(self) -> np.ndarray:
        """Variances along the principal axes, the largest first."""
        return np.linalg.eigvalsh(self.covariance)[::-1]

    def is_band(self, piece: "Cluster", parameters: Parameters) -> bool:
        """Far longer than it is thick. A bend fattens the whole, so the thickness is that of a piece."""
        return len(self.axes) > 1 and self.axes[0] > parameters.long * piece.axes[1]


class Valley(NamedTuple):
    depth: float  # log of the lower peak over the floor
    visits: float  # independent samples on the thinner side

    def proven(self, share: float, parameters: Parameters) -> float:
        """Deep enough to matter, and deeper than counting noise would make it.

        Noise has more places to make a small lump than a large one, so a small share must show more sigmas.
        """
        sigmas = np.sqrt(self.visits) * (1 - np.exp(-self.depth / 2))
        return min(self.depth / parameters.shallow, sigmas / np.sqrt(2 * np.log(parameters.places / share)))


def measure(pooled: PooledPrototypes, a: Cluster, b: Cluster, parameters: Parameters) -> Valley:
    gap, joint, width = b.mean - a.mean, a.covariance + b.covariance, len(a.mean)
    support = min(a.weight + b.weight, 4 * (len(a.members) + len(b.members)))
    inverse = np.linalg.inv(joint + np.eye(width) * (joint.trace() * (0.02 / width + 1 / support) + 1e-9))
    length = gap @ inverse @ gap
    if length < 1e-12:
        return Valley(0.0, 0.0)
    line = inverse @ gap / length  # Fisher's, scaled to put a at 0 and b at 1
    squared = line**2

    spreads = np.sqrt(np.maximum([line @ side.covariance @ line for side in (a, b)], 0))
    spreads = np.maximum(spreads, 0.1 * spreads.max() + 1e-9)
    within = joint.diagonal() / 2
    drift = (
        parameters.drift**2 * (pooled.spreads**2 * within / (within + parameters.slow * pooled.jitters**2)) @ squared
    )
    drift = min(drift, (parameters.wander * spreads.max()) ** 2)
    grid = np.sort(np.concatenate([_AROUND * spreads[0], _BETWEEN, 1 - _AROUND * spreads[1]]))
    density = np.full(len(grid), 1e-300)
    for side, at, spread in ((a, 0, spreads[0]), (b, 1, spreads[1])):
        # Each point drew the line towards itself; leave its own pull out, or few points in many channels always part.
        pull = ((side.offsets @ inverse) * side.offsets).sum(axis=1) * np.minimum(side.weights, 1)
        places = at + side.offsets @ line + (1 - 2 * at) * pull / (max(side.weight - 1, 1) * length)
        if parameters.own_blur:
            within = side.covariance.diagonal()
            drift = (
                parameters.drift**2
                * (pooled.spreads**2 * within / (within + parameters.slow * pooled.jitters**2))
                @ squared
            )
            drift = min(drift, (parameters.wander * spread) ** 2)
        variances = (
            side.variances @ squared + (max(parameters.bandwidth, 0.9 * side.weight**-0.2) * spread) ** 2 + drift
        )
        exponents = np.maximum((grid[:, None] - places) ** 2 * (-0.5 / variances), -60)
        density += np.exp(exponents) @ (side.weights / np.sqrt(variances))
    rim = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depth = np.log(rim / density)[(grid > 0) & (grid < 1)].max()

    # A stream that crosses a cluster in small steps gives few independent looks at it.
    stride = _STEP_PER_JITTER**2 * np.minimum(pooled.jitters, 1e9) ** 2 @ squared
    visits = (np.array([a.weight, b.weight]) * np.minimum(1, stride / (4 * spreads**2))).min()
    return Valley(depth / (1 + parameters.small_sample * (width + 8) / min(a.weight, b.weight)), visits)


def separation(
    pooled: PooledPrototypes, whole: tuple[Cluster, Cluster], nearby: tuple[Cluster, Cluster], parameters: Parameters
) -> float:
    """`nearby` are the parts that face each other: they join an arc's two halves, and part two linked rings."""
    valley, share = measure(pooled, *whole, parameters), min(side.weight for side in whole) / pooled.weights.sum()
    overall = max(valley.proven(share, parameters), valley.depth / parameters.empty)
    if nearby == whole:
        return overall
    close = measure(pooled, *nearby, parameters)
    locally = max(close.proven(share, parameters), close.depth / (parameters.empty * parameters.nearby_empty))
    if close.depth < parameters.flat and any(
        side.is_band(piece, parameters) for side, piece in zip(whole, nearby, strict=True)
    ):
        return min(overall, locally)
    return max(overall, locally / parameters.veto)
