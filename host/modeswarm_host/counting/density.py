"""Computes the local-density fitness, and the candidate centres that LIPS finds on it."""

import numpy as np

from modeswarm_edge.kernels.distances import distances, squared_distances
from modeswarm_host.counting.lips import lips
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes

_WHOLE_MODE_SHARE = 0.2
_HEAVY_SAMPLES = 8  # from which a prototype's own spread can be trusted


def find_candidates(pooled: PooledPrototypes, parameters: Parameters, rng: np.random.Generator) -> np.ndarray:
    """Find the peaks of the density. They are too many on purpose, as the valleys between them decide later."""
    points = pooled.points
    chosen = _spread_out(points, np.sqrt(pooled.weights), parameters, rng)
    from_chosen = distances(points[chosen], points)
    scales = _local_scales(pooled, chosen, from_chosen, parameters)
    widths = parameters.kernel_width * scales[from_chosen.argmin(axis=0)]
    heights = pooled.weights / widths ** min(points.shape[1], 2)  # a higher power would let the tightest clump rule

    def fitness(at: np.ndarray) -> np.ndarray:
        exponent = squared_distances(at, points) * (-0.5 / widths**2)
        return np.exp(np.maximum(exponent, -50, out=exponent), out=exponent) @ heights

    peaks, densities = lips(
        fitness,
        start=points[chosen],
        bounds=(points.min(axis=0), points.max(axis=0)),
        steps=parameters.swarm_steps,
        rng=rng,
        reach=parameters.particle_reach * scales,
    )
    are_distinct = distances(peaks, peaks) > parameters.same_peak * np.minimum.outer(scales, scales)
    kept: list[int] = []
    for peak in np.argsort(-densities, kind="stable"):
        if are_distinct[peak, kept].all():
            kept.append(peak)
    # With hundreds of channels a whole mode may be one prototype, which the kernel blurs into the next mode.
    is_whole_mode = pooled.weights > max(_WHOLE_MODE_SHARE * pooled.weights.sum(), _HEAVY_SAMPLES)
    return np.vstack([peaks[kept], points[is_whole_mode]])


def _local_scales(
    pooled: PooledPrototypes, chosen: list[int], from_chosen: np.ndarray, parameters: Parameters
) -> np.ndarray:
    """Return how far apart the points lie around each chosen one."""
    rank = min(parameters.neighbour, len(pooled.points) - 1)
    to_neighbour = np.partition(from_chosen, rank, axis=1)[:, rank]
    # A very steady mode may be a single prototype, whose neighbours are other modes.
    radii = np.sqrt(pooled.variances[chosen].sum(axis=1))
    own = np.where(pooled.weights[chosen] >= _HEAVY_SAMPLES, parameters.sharp_radii * radii, np.inf)
    return np.minimum(to_neighbour, own) + 1e-6


def _spread_out(points: np.ndarray, weights: np.ndarray, parameters: Parameters, rng: np.random.Generator) -> list[int]:
    """Choose points that lie far apart, by weighted k-means++ seeding. It ends early when every point is taken."""
    chosen: list[int] = []
    nearest = np.full(len(points), np.inf)
    odds = weights
    while len(chosen) < parameters.particles and odds.sum() > 0:
        chosen.append(min(int(odds.cumsum().searchsorted(rng.random() * odds.sum())), len(points) - 1))
        offsets = points - points[chosen[-1]]
        nearest = np.minimum(nearest, np.einsum("pc,pc->p", offsets, offsets))
        odds = weights * nearest
    return chosen
