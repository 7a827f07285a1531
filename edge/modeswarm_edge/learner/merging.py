"""Stream rules: removal is a merge, so every sample stays accounted for."""

import numpy as np

from modeswarm_edge.learner.particles import energy, place, remove, set_weight
from modeswarm_edge.learner.scan import least, scan, squared_distance
from modeswarm_edge.learner.state import NURSERY, State, compiled

_LOOKS = 8  # bounds the time that one sample can take


@compiled
def _cheapest_partner(s: State, p: int) -> int:
    """By Ward's cost, which is left in `distance`."""
    for c in range(len(s.channels)):
        s.probe[c] = s.position[c, p]
    scan(s)
    own = s.lightness[p]
    for q in range(np.uint64(s.swarm.extent)):
        s.distance[q] = s.distance[q] / (own + s.lightness[q])
    s.distance[p] = np.inf
    return least(s.distance, s.swarm.extent)


@compiled
def _merge(s: State, p: int, into: int) -> None:
    total = s.particles[p].weight + s.particles[into].weight
    share = s.particles[p].weight / total
    for c in range(len(s.channels)):
        gap = s.mean[p, c] - s.mean[into, c]
        s.mean[into, c] += share * gap
        s.variance[into, c] = (1 - share) * (s.variance[into, c] + share * gap * gap) + share * s.variance[p, c]
    s.particles[into].leaps += s.particles[p].leaps
    set_weight(s, into, total)
    place(s, into)
    remove(s, p)
    if s.swarm.winner == p:
        s.swarm.winner = into


@compiled
def make_room(s: State) -> int:
    """Merge the pair that costs least, and return the slot that it frees.

    Costs mostly rise as weights do, so a stored cost is a lower bound, and only the lowest few need a second look.
    """
    best, partner = -1, -1
    for _ in range(_LOOKS):
        p = least(s.cost, s.swarm.extent)
        if p == best:
            break
        q = _cheapest_partner(s, p)
        s.cost[p] = s.distance[q]
        if best < 0 or s.cost[p] <= s.cost[best]:
            best, partner = p, q
    _merge(s, best, partner)
    return best


@compiled
def nurse(s: State, p: int) -> None:
    """Shield a newborn while the next few are born: time for a new mode to gather weight."""
    s.cost[p] = 0
    room = min(NURSERY, s.swarm.capacity // 8)
    if room:
        turn = s.swarm.births % room
        grown = s.swarm.nursery[turn]
        if s.particles[grown].weight:
            s.cost[grown] = 0
        s.swarm.nursery[turn], s.cost[p] = p, np.inf
    s.swarm.births += 1


@compiled
def merge_starved(s: State) -> None:
    """Lines 20 and 21, but a particle that is the only record of its region stays."""
    for p in range(s.swarm.extent):
        if s.particles[p].weight and s.particles[p].degree <= 2 and s.swarm.size > 2 and energy(s, p) == 0:
            for k in range(s.particles[p].degree):
                q = s.links[p, k].to
                spread = 0.0
                for c in range(len(s.channels)):
                    spread += min(s.variance[p, c], s.variance[q, c]) * s.channels[c].gain ** 2
                if 4 * squared_distance(s, p, q) < spread:
                    _merge(s, p, q)
                    break


@compiled
def fade(s: State) -> None:
    """Forget by the half-life. A weight never reaches 0, which marks an empty slot."""
    for p in range(s.swarm.extent):
        if s.particles[p].weight:
            set_weight(s, p, max(s.particles[p].weight * s.swarm.fading, 1e-9))
            s.particles[p].leaps *= s.swarm.fading
            if s.cost[p] < np.inf:
                s.cost[p] *= s.swarm.fading
