"""The local-density fitness, and the candidate centres that LIPS finds on it."""

import numpy as np
from scipy.spatial.distance import cdist

from modeswarm_host.counting.lips import lips
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes


def find_candidates(pooled: PooledPrototypes, parameters: Parameters, rng: np.random.Generator) -> np.ndarray:
    """Too many peaks, on purpose: the kernel is narrow, and the valleys between the peaks decide later."""
    points = pooled.points
    chosen = _spread_out(points, np.sqrt(pooled.weights), parameters, rng)
    seeds = points[chosen]
    near = cdist(seeds, points)
    k = min(parameters.neighbour, len(points) - 1)
    # A very steady mode may be a single prototype, whose neighbours are other modes.
    own = np.where(pooled.weights >= parameters.heavy, parameters.radii * np.sqrt(pooled.variances.sum(axis=1)), np.inf)
    scale = np.minimum(np.partition(near, k, axis=1)[:, k], own[chosen]) + 1e-6
    width = parameters.width * scale[near.argmin(axis=0)]
    height = pooled.weights / width ** min(points.shape[1], 2)  # a higher power would let the tightest clump rule

    def fitness(at: np.ndarray) -> np.ndarray:
        exponent = cdist(at, points, "sqeuclidean") * (-0.5 / width**2)
        return np.exp(np.maximum(exponent, -50, out=exponent), out=exponent) @ height

    peaks, density = lips(
        fitness, seeds, (points.min(axis=0), points.max(axis=0)), parameters.steps, rng, parameters.reach * scale
    )
    distinct = cdist(peaks, peaks) > parameters.same * np.minimum.outer(scale, scale)
    kept: list[int] = []
    for peak in np.argsort(-density, kind="stable"):
        if distinct[peak, kept].all():
            kept.append(peak)
    return peaks[kept]


def _spread_out(points: np.ndarray, weights: np.ndarray, parameters: Parameters, rng: np.random.Generator) -> list[int]:
    """Weighted k-means++ seeding, which ends early when every point is taken."""
    chosen: list[int] = []
    nearest, odds = np.full(len(points), np.inf), weights
    while len(chosen) < parameters.particles and odds.sum() > 0:
        chosen.append(int(np.searchsorted(np.cumsum(odds), rng.random() * odds.sum()).clip(max=len(points) - 1)))
        nearest = np.minimum(nearest, cdist(points[chosen[-1:]], points, "sqeuclidean")[0])
        odds = weights * nearest
    return chosen
