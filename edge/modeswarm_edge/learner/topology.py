"""Keeps the graph of neighbours (section III-D). Each end of an edge holds a link with the same force."""

import numpy as np

from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.scan import squared_distance
from modeswarm_edge.learner.state import State


@compiled
def find_link(s: State, p: int, q: int) -> int:
    found = -1
    for k in range(s.particles[p].degree):
        found = k if s.links[p, k].to == q else found
    return found


@compiled
def _drop_link(s: State, p: int, k: int) -> None:
    last = s.particles[p].degree - 1
    s.links[p, k].to, s.links[p, k].force = s.links[p, last].to, s.links[p, last].force
    s.particles[p].degree = last


@compiled
def disconnect(s: State, p: int, k: int) -> None:
    q = s.links[p, k].to
    _drop_link(s, q, find_link(s, q, p))
    _drop_link(s, p, k)


@compiled
def isolate(s: State, p: int) -> None:
    while s.particles[p].degree:
        disconnect(s, p, 0)


@compiled
def _reset_link(s: State, p: int, q: int) -> None:
    k = find_link(s, p, q)
    if k < 0:
        if s.particles[p].degree == len(s.links[p]):  # no slot left: the most repelled neighbour goes
            worst = 0
            for other in range(1, len(s.links[p])):
                worst = other if s.links[p, other].force > s.links[p, worst].force else worst
            disconnect(s, p, worst)
        k = s.particles[p].degree
        s.particles[p].degree += 1
    s.links[p, k].to, s.links[p, k].force = q, 0


@compiled
def connect(s: State, p: int, q: int) -> None:
    """Link two particles, or reset the force of their edge (line 12)."""
    _reset_link(s, p, q)
    _reset_link(s, q, p)


@compiled
def update_radius(s: State, p: int) -> None:
    """Set a particle's radius to the distance of its farthest neighbour, or to infinity if it has none (line 17)."""
    farthest = 0.0 if s.particles[p].degree else np.inf
    for k in range(s.particles[p].degree):
        farthest = max(farthest, squared_distance(s, p, s.links[p, k].to))
    s.particles[p].radius = np.sqrt(farthest)
