"""Counts how often the stream passes from one particle to another. A merge or a division keeps the totals."""

import numpy as np

from modeswarm_edge.kernels.lanes import doubles, is_any, lanes, where, wide_lanes
from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.state import State


@compiled
def count_hop(s: State, p: int, q: int) -> None:
    if len(s.hops):
        s.hops[p, q] += 1


@compiled
def pass_hops(s: State, p: int, to: int, share: np.float32) -> None:
    """Give this share of a particle's hops to another."""
    for some in wide_lanes(len(s.hops)):
        passed = s.hops[p, some] * share
        s.hops[p, some] -= passed
        s.hops[to, some] += passed
    for rows in lanes(len(s.hops)):
        if is_any(s.hops[rows, p] != 0):  # most are 0, and a column is slow to write
            taken = s.hops[rows, p] * share
            s.hops[rows, p] -= taken
            s.hops[rows, to] += taken


@compiled
def fade_hops(s: State) -> None:
    for p in range(len(s.hops)):
        for q in lanes(len(s.hops)):
            hops = doubles(s.hops[p, q])
            s.hops[p, q] = where(hops > 1e-9, hops * s.swarm.fading, 0.0)  # never denormal, which is slow
