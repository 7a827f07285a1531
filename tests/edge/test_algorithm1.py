"""A plain reading of the paper's Algorithm 1, which the kernel must follow step by step."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest

from modeswarm_edge import DSOS


@dataclass(eq=False)
class Particle:
    position: np.ndarray
    energy: float = 0.5
    matches: int = 1
    radius: float = math.inf
    forces: dict = field(default_factory=dict)  # by neighbour


def distance(a, b):
    return math.dist(a, b) / math.sqrt(len(a))


def cut(p, q):
    del p.forces[q], q.forces[p]


def algorithm1(samples, spread_factor, lifetime):
    swarm, max_force = [], math.inf
    for i, x in enumerate(samples):
        far = {p: distance(x, p.position) for p in swarm}
        pair = sorted(swarm, key=far.get)[:2] if len(swarm) >= 2 else []
        if not pair or any(far[p] > p.radius / (p.energy + 1e-5) for p in pair):  # Eq. 3
            swarm.append(Particle(x))
        else:
            p0, p1 = pair
            p0.matches += 1
            p0.position = p0.position + (x - p0.position) / p0.matches  # Eq. 6 and 7
            p0.forces[p1] = p1.forces[p0] = 0
            sharers = 1 + sum(d < spread_factor for d in far.values())
            for q in (p0, *p0.forces):
                q.energy = min(1, q.energy + (1 - far[q]) / sharers)  # Eq. 1
            for q in p0.forces:
                q.position = q.position + (1 - q.energy) * (x - q.position) / (100 * q.matches)  # Eq. 8
            energy = p0.energy + sum(q.energy for q in p0.forces)
            mean_distance = sum(far[q] for q in p0.forces) / len(p0.forces)
            for q in [q for q in p0.forces if q is not p1]:
                q.forces[p0] = p0.forces[q] = p0.forces[q] + 1 + energy * len(q.forces) * far[q] / mean_distance
                if p0.forces[q] > max_force:  # Eq. 4 and 5
                    cut(p0, q)
        for p in pair:
            p.radius = max((distance(p.position, q.position) for q in p.forces), default=math.inf)
        for p in swarm:
            p.energy = max(0, p.energy - 1 / lifetime)  # Eq. 2
        if (i + 1) % lifetime == 0:
            for p in [p for p in swarm if len(p.forces) <= 1 or (len(p.forces) == 2 and p.energy == 0)]:
                swarm.remove(p)
                for q in list(p.forces):
                    cut(p, q)
            max_force = sum(p.energy for p in swarm) / 3
        yield swarm


@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_follows_it(seed):
    rng = np.random.default_rng(seed)
    samples = (rng.random((8, 5))[rng.integers(8, size=1100)] + rng.normal(0, 0.06, (1100, 5))).clip(0, 1)
    kernel, largest = DSOS(5, 256, rules="paper", spread_factor=0.2, lifetime=256), 0
    for x, swarm in zip(samples, algorithm1(samples, 0.2, 256), strict=True):
        kernel.learn_one(x)
        ours = kernel.prototypes
        assert len(ours) == len(swarm)
        row = {p: int(np.abs(ours - p.position).sum(axis=1).argmin()) for p in swarm}
        assert all(np.abs(ours[row[p]] - p.position).max() < 1e-6 for p in swarm)
        assert [kernel.weights[row[p]] for p in swarm] == [p.matches for p in swarm]
        edges = {(row[p], row[q]) for p in swarm for q in p.forces if row[p] < row[q]}
        assert edges == set(map(tuple, kernel.edges.tolist()))
        largest = max(largest, len(swarm))
    assert largest >= 10
