"""One particle's life: birth, energy, movement and removal."""

import numpy as np

from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.state import LANES, NOWHERE, State
from modeswarm_edge.learner.topology import isolate

FARTHEST = 1e12  # positions are clamped here, well short of NOWHERE
_FULL_MASS = 256.0


@compiled
def energy(s: State, p: int) -> float:
    """Eq. 2 costs nothing a sample: energy is the time left until the particle starves."""
    return max(0.0, s.particles[p].starves_at - s.swarm.samples) * (1.0 / s.swarm.lifetime)


@compiled
def set_energy(s: State, p: int, value: float) -> None:
    s.particles[p].starves_at = s.swarm.samples + min(value, 1.0) * s.swarm.lifetime


@compiled
def scaled(s: State, c: int, value: float) -> float:
    return min(max((value - s.channels[c].origin) * s.channels[c].gain, -FARTHEST), FARTHEST)


@compiled
def place(s: State, p: int) -> None:
    for c in range(len(s.channels)):
        s.position[c, p] = scaled(s, c, s.mean[p, c])


@compiled
def set_weight(s: State, p: int, weight: float) -> None:
    """Mass grows as weight does at first and later as its root, so that a new mode can compete with years of old."""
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
    """Line 9: a particle at the sample, with energy 0.5, no neighbour and an infinite radius."""
    for c in range(len(s.channels)):
        s.mean[p, c], s.variance[p, c] = s.sample[c], 0
    place(s, p)
    set_weight(s, p, 1.0)
    set_energy(s, p, 0.5)
    s.particles[p].leaps = s.particles[p].seconds = 0
    s.particles[p].radius = np.inf
    s.swarm.size += 1
    s.swarm.extent = max(s.swarm.extent, (p // LANES + 1) * LANES)


@compiled
def remove(s: State, p: int) -> None:
    isolate(s, p)
    s.particles[p].weight = 0
    s.position[0, p], s.cost[p] = NOWHERE, np.inf
    s.swarm.size -= 1


@compiled
def move(s: State, p: int) -> None:
    """Line 11, Eq. 6 and 7: the winner stays the mean of its samples. It keeps their variance too."""
    set_weight(s, p, s.particles[p].weight + 1)
    rate, mean, variance, sample = 1 / s.particles[p].weight, s.mean[p], s.variance[p], s.sample
    for c in range(len(sample)):
        gap = sample[c] - mean[c]
        mean[c] += rate * gap
        variance[c] = (1 - rate) * (variance[c] + rate * gap * gap)
    place(s, p)


@compiled
def attract(s: State, q: int, rate: float) -> None:
    """Eq. 8: a neighbour of the winner takes a far smaller step."""
    for c in range(len(s.channels)):
        s.mean[q, c] += rate * (s.sample[c] - s.mean[q, c])
    place(s, q)
