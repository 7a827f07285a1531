"""Creates, feeds, moves and removes single particles."""

from typing import Any

import numpy as np

from modeswarm_edge.kernels.lanes import higher, lanes, lower
from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.state import NOWHERE, SLOTS_AT_ONCE, State
from modeswarm_edge.learner.topology import isolate

FARTHEST = 1e12  # positions are clamped here, well short of NOWHERE
_FULL_MASS = 256.0


@compiled
def energy(s: State, p: int) -> float:
    """Return a particle's energy. It is kept as the time left until it starves, so Eq. 2 costs nothing."""
    return max(0.0, s.particles[p].starves_at - s.swarm.samples) * s.swarm.starving


@compiled
def set_energy(s: State, p: int, value: float) -> None:
    s.particles[p].starves_at = s.swarm.samples + min(value, 1.0) * s.swarm.lifetime


@compiled
def eat(s: State, p: int, portion: float) -> float:
    """Give a particle its portion of the sample, the less the farther it lies (Eq. 1), and return its energy."""
    set_energy(s, p, energy(s, p) + max(0.0, 1 - np.sqrt(s.distance[p])) * portion)
    return energy(s, p)


@compiled
def scaled(s: State, c: Any, values: Any) -> Any:
    """Return the position of some channels' values."""
    return lower(higher((values - s.channels.origin[c]) * s.channels.gain[c], -FARTHEST), FARTHEST)


@compiled
def place(s: State, p: int) -> None:
    """Set a particle's position from its mean."""
    for c in lanes(len(s.sample)):
        s.position[c, p] = scaled(s, c, s.mean[p, c])


@compiled
def set_weight(s: State, p: int, weight: float) -> None:
    """Set a particle's weight and its mass.

    Mass grows as weight does at first and later as its root, so that a new mode can compete with years of old ones.
    """
    s.particles[p].weight = weight
    s.lightness[p] = np.sqrt(np.float32(1 + weight * (1 / _FULL_MASS))) / np.float32(weight)


@compiled
def empty_slot(s: State) -> int:
    p = 0
    while s.particles[p].weight:
        p += 1
    return p


@compiled
def create(s: State, p: int) -> None:
    """Start a particle at the sample, with energy 0.5, no neighbour and an infinite radius (line 9)."""
    for c in lanes(len(s.sample)):
        s.mean[p, c], s.variance[p, c] = s.sample[c], 0
    place(s, p)
    set_weight(s, p, 1.0)
    set_energy(s, p, 0.5)
    s.particles[p].leaps = s.particles[p].seconds = 0
    s.particles[p].radius = np.inf
    s.swarm.size += 1
    s.swarm.extent = max(s.swarm.extent, (p // SLOTS_AT_ONCE + 1) * SLOTS_AT_ONCE)


@compiled
def remove(s: State, p: int) -> None:
    isolate(s, p)
    s.particles[p].weight = 0
    s.position[0, p], s.cost[p] = NOWHERE, np.inf
    s.swarm.size -= 1


@compiled
def move(s: State, p: int) -> None:
    """Move the winner so that it stays the mean of its samples (line 11, Eq. 6 and 7), and keep their variance."""
    set_weight(s, p, s.particles[p].weight + 1)
    rate, mean, variance, sample = 1 / s.particles[p].weight, s.mean[p], s.variance[p], s.sample
    for c in lanes(len(sample)):
        gap = sample[c] - mean[c]
        mean[c] += rate * gap
        variance[c] = (1 - rate) * (variance[c] + rate * gap * gap)
    place(s, p)


@compiled
def attract(s: State, q: int, rate: float) -> None:
    """Move a neighbour of the winner a little towards the sample (Eq. 8)."""
    for c in lanes(len(s.sample)):
        s.mean[q, c] += rate * (s.sample[c] - s.mean[q, c])
    place(s, q)
