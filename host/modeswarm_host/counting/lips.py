"""Finds many optima in one run with LIPS, the locally informed particle swarm of Qu, Suganthan and Das."""

from collections.abc import Callable

import numpy as np

from modeswarm_edge.kernels.distances import squared_distances

_CONSTRICTION = 0.729843788
_ACCELERATION = 4.1


def lips(
    fitness: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    steps: int,
    rng: np.random.Generator,
    reach: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise `fitness` from the rows of `start`; return each particle's best position and its fitness.

    `reach` caps how far each particle may stray from its best, so that none jumps off a lone peak.
    """
    position, velocity = start.copy(), np.zeros_like(start)
    best, best_fitness = start.copy(), fitness(start)
    for step in range(steps):
        size = min(2 + 4 * step // steps, len(start))
        nearest = np.argpartition(squared_distances(best, best), size - 1, axis=1)[:, :size]
        pull = rng.uniform(0, _ACCELERATION / size, (len(start), size, start.shape[1]))
        velocity = _CONSTRICTION * (velocity + (pull * (best[nearest] - position[:, None])).sum(axis=1))
        target = position + velocity
        if reach is not None:
            stray = np.maximum(np.linalg.norm(target - best, axis=1) / reach, 1)
            target = best + (target - best) / stray[:, None]
        target = np.clip(target, *bounds)
        position, velocity = target, target - position
        found = fitness(position)
        better = found > best_fitness
        best[better], best_fitness[better] = position[better], found[better]
    return best, best_fitness
