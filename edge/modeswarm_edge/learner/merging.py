"""Merges and divides particles. Under the stream rules a removal is a merge, so every sample stays accounted for."""

import numpy as np

from modeswarm_edge.kernels.lanes import lanes, wide_lanes
from modeswarm_edge.kernels.marks import compiled, seldom
from modeswarm_edge.learner.hops import fade_hops, pass_hops
from modeswarm_edge.learner.particles import create, energy, place, remove, set_weight
from modeswarm_edge.learner.scan import least, scan, squared_distance
from modeswarm_edge.learner.state import NURSERY, State

_LOOKS = 8  # bounds the time that one sample can take
_DIVISIBLE = 32  # samples
_WORTH = 0.4  # of a particle's squared error: about what merging it with a like neighbour costs
_HALVES = 0.6  # spreads from the middle; any farther, and there would be a valley between them


@compiled
def _cheapest_partner(s: State, p: int) -> int:
    """Return the particle whose merge with this one has the least Ward's cost. The costs are left in `distance`."""
    for c in lanes(len(s.sample)):
        s.probe[c] = s.position[c, p]
    scan(s)
    own = s.lightness[p]
    for some in wide_lanes(s.swarm.extent):
        s.distance[some] /= own + s.lightness[some]
    for k in range(NURSERY):  # a newborn counts as heavy, or a grown particle would hide in it and never compete
        q = s.swarm.nursery[k]
        if q >= 0:
            s.distance[q] *= (own + s.lightness[q]) / own
    s.distance[p] = np.inf
    return least(s.distance, s.swarm.extent)


@seldom
def _merge(s: State, p: int, into: int) -> None:
    total = s.particles[p].weight + s.particles[into].weight
    share = s.particles[p].weight / total
    for c in lanes(len(s.sample)):
        gap = s.mean[p, c] - s.mean[into, c]
        s.mean[into, c] += share * gap
        s.variance[into, c] = (1 - share) * (s.variance[into, c] + share * gap * gap) + share * s.variance[p, c]
    s.particles[into].leaps += s.particles[p].leaps
    s.particles[into].seconds += s.particles[p].seconds
    pass_hops(s, p, into, np.float32(1))
    set_weight(s, into, total)
    place(s, into)
    remove(s, p)
    if s.swarm.winner == p:
        s.swarm.winner = into


@seldom
def make_room(s: State, price: float) -> int:
    """Merge the pair that costs least, and return the slot that it frees; or -1 if it costs more than `price`.

    Costs mostly rise as weights do, so a stored cost is a lower bound, and only the lowest few need a second look.
    """
    best, partner = -1, -1
    for _ in range(_LOOKS):
        p = least(s.cost, s.swarm.extent)
        if p == best or s.cost[p] > price:
            break
        q = _cheapest_partner(s, p)
        s.cost[p] = s.distance[q]
        if best < 0 or s.cost[p] <= s.cost[best]:
            best, partner = p, q
    if best < 0 or s.cost[best] > price:
        return -1
    _merge(s, best, partner)
    return best


@seldom
def divide(s: State, p: int) -> None:
    """Halve a winner along the line to the sample, if that is worth a merge elsewhere.

    Merging a newborn is always cheapest, so without this a late mode would never win slots from the early ones.
    """
    weight = s.particles[p].weight
    if weight < _DIVISIBLE or s.cost[p] == np.inf or s.swarm.size < s.swarm.capacity:
        return
    reach = spread = 1e-30
    for c in range(len(s.sample)):
        gap = s.sample[c] - s.mean[p, c]
        reach += gap * gap / (s.variance[p, c] + 1e-300)
        spread += s.variance[p, c] * s.channels.gain[c] ** 2
    step = _HALVES / max(np.sqrt(reach), _HALVES)
    price = _WORTH * spread / s.lightness[p]
    q = make_room(s, price)
    if q >= 0 and s.particles[p].weight == weight:  # unless the merge took the winner itself
        create(s, q)
        for c in range(len(s.sample)):
            offset = step * (s.sample[c] - s.mean[p, c])
            s.mean[q, c], s.mean[p, c] = s.mean[p, c] + offset, s.mean[p, c] - offset
            s.variance[q, c] = s.variance[p, c] = max(s.variance[p, c] - offset * offset, 0.0)
        s.particles[q].leaps = s.particles[p].leaps = s.particles[p].leaps / 2
        s.particles[q].seconds = s.particles[p].seconds = s.particles[p].seconds / 2
        pass_hops(s, p, q, np.float32(0.5))
        set_weight(s, q, weight // 2)
        set_weight(s, p, weight - weight // 2)
        for half in (p, q):
            place(s, half)
            s.cost[half] = price


@compiled
def nurse(s: State, p: int) -> None:
    """Shield a newborn while the next few are born, so that a new mode has time to gather weight."""
    s.cost[p] = 0
    room = min(NURSERY, s.swarm.capacity // 8)
    if room:
        turn = s.swarm.births % room
        grown = s.swarm.nursery[turn]
        if grown >= 0 and s.particles[grown].weight:
            s.cost[grown] = 0
        s.swarm.nursery[turn], s.cost[p] = p, np.inf
    s.swarm.births += 1


@compiled
def merge_starved(s: State) -> None:
    """Merge each starved particle into a neighbour (lines 20 and 21), unless it is the only record of its region."""
    for p in range(s.swarm.extent):
        if s.particles[p].weight and s.particles[p].degree <= 2 and s.swarm.size > 2 and energy(s, p) == 0:
            for k in range(s.particles[p].degree):
                q = s.links[p, k].to
                spread = 0.0
                for c in range(len(s.sample)):
                    spread += min(s.variance[p, c], s.variance[q, c]) * s.channels.gain[c] ** 2
                if 4 * squared_distance(s, p, q) < spread:
                    _merge(s, p, q)
                    break


@compiled
def fade(s: State) -> None:
    """Fade the weights by the half-life. A weight never reaches 0, which marks an empty slot."""
    fade_hops(s)
    for p in range(s.swarm.extent):
        if s.particles[p].weight:
            set_weight(s, p, max(s.particles[p].weight * s.swarm.fading, 1e-9))
            s.particles[p].leaps *= s.swarm.fading
            s.particles[p].seconds *= s.swarm.fading
            if s.cost[p] < np.inf:
                s.cost[p] *= s.swarm.fading
