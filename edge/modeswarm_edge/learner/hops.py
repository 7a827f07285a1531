"""Stream rules: how often the stream passes from one particle to another. A merge or a division keeps the totals."""

import numpy as np

from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.state import State


@compiled
def count_hop(s: State, p: int, q: int) -> None:
    if len(s.hops):
        s.hops[p, q] += 1


@compiled
def pass_hops(s: State, p: int, to: int, share: np.float32) -> None:
    """Give this share of a particle's hops to another."""
    for q in range(len(s.hops)):
        passed = s.hops[p, q] * share
        s.hops[p, q] -= passed
        s.hops[to, q] += passed
    for q in range(len(s.hops)):
        if s.hops[q, p]:
            passed = s.hops[q, p] * share
            s.hops[q, p] -= passed
            s.hops[q, to] += passed


@compiled
def fade_hops(s: State) -> None:
    for p in range(len(s.hops)):
        for q in range(len(s.hops)):
            s.hops[p, q] = s.hops[p, q] * s.swarm.fading if s.hops[p, q] > 1e-9 else 0  # never denormal, which is slow
