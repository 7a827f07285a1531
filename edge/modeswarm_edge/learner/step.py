"""Runs Algorithm 1 of Nguyen, Tran and Alahakoon, under the printed rules or the stream rules."""

import numpy as np

from modeswarm_edge.kernels.blocks import array_at, state_at
from modeswarm_edge.kernels.lanes import doubles, is_any, lanes
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.kernels.marks import compiled, seldom
from modeswarm_edge.learner.habits import note_comovement, note_stretch
from modeswarm_edge.learner.hops import count_hop
from modeswarm_edge.learner.merging import divide, fade, make_room, merge_starved, nurse
from modeswarm_edge.learner.particles import attract, create, eat, empty_slot, energy, move, remove, scaled
from modeswarm_edge.learner.scale import rescale, watch
from modeswarm_edge.learner.scan import two_nearest
from modeswarm_edge.learner.state import State
from modeswarm_edge.learner.topology import connect, disconnect, find_link, update_radius

LARGEST = 1e30  # a sample beyond this counts as not finite
_EPSILON = 1e-5
_DEVIATIONS = 2.5  # the stream rules' cap on coverage, above the running error
_ERROR_RATE = 1 / 256
_SETTLED = 32  # stream rules: a neighbour this heavy would move by under 0.03% of the way, so it stays
_LONG_STREAM = 65_536  # samples
_UPKEEP_EVERY = 7  # samples; it is prime, so that it seldom keeps step with a machine's own cycle


@compiled
def step(s: State) -> None:
    swarm = s.swarm
    leapt = False
    if swarm.stream:
        note_stretch(s)
        note_comovement(s)
        leapt = watch(s)
        if swarm.samples >= swarm.next_rescale:
            rescale(s)
    for c in lanes(len(s.sample)):
        s.probe[c] = scaled(s, c, s.sample[c])

    p0, p1, sharers = two_nearest(s)
    paired = swarm.size >= 2
    if covered(s, p0, p1):
        move(s, p0)
        helpings = upkeep_due(s, p0)
        if helpings:
            if paired and (not swarm.stream or within_coverage(s, p1)):
                connect(s, p0, p1)
            push = feed(s, p0, helpings / (1 + sharers))
            repel(s, p0, p1, push)
        win(s, p0)
        if swarm.stream and swarm.samples % 128 == 0:
            divide(s, p0)
    else:
        win(s, grow(s))
    s.particles[swarm.winner].leaps += leapt
    if paired and not swarm.stream:
        update_radius(s, p0)
        update_radius(s, p1)
    elif swarm.samples % 16 == 0:  # settled particles barely move, and the radius is the dearest part of a step
        update_radius(s, swarm.winner)

    swarm.samples += 1  # Eq. 2: every particle's energy falls
    if swarm.samples >= swarm.next_shrink:
        shrink(s)


@compiled
def upkeep_due(s: State, p0: int) -> int:
    """Return for how many samples this one feeds the winner and tends its edges.

    Once a stream is long, the graph around a settled winner hardly changes, and one sample stands in for several.
    """
    if not s.swarm.stream or s.swarm.samples < _LONG_STREAM or s.particles[p0].weight < _SETTLED:
        return 1
    return 0 if s.swarm.samples % _UPKEEP_EVERY else _UPKEEP_EVERY


@compiled
def win(s: State, p: int) -> None:
    if s.swarm.stream:
        count_hop(s, s.swarm.winner, p)
    s.swarm.winner = p


@compiled
def pass_time(s: State, seconds: float) -> None:
    """Give the time until a sample to the one before it. Samples from before any time was known get as much."""
    if not s.swarm.is_timed:
        s.swarm.is_timed = 1
        for p in range(s.swarm.extent):
            s.particles[p].seconds = (s.particles[p].weight - (p == s.swarm.winner)) * seconds
    s.particles[s.swarm.winner].seconds += seconds


@compiled
def within_coverage(s: State, p: int) -> bool:
    """Say whether a particle covers the sample (Eq. 3). Under the stream rules, coverage starts at its rim."""
    return (np.sqrt(s.distance[p]) - s.swarm.error) * (energy(s, p) + _EPSILON) <= s.particles[p].radius


@compiled
def covered(s: State, p0: int, p1: int) -> bool:
    """Say whether the sample goes to the nearest particle, rather than starting a new one (line 8)."""
    swarm = s.swarm
    if not swarm.stream:
        full = swarm.size == swarm.capacity
        return full or (swarm.size >= 2 and within_coverage(s, p0) and within_coverage(s, p1))
    if swarm.size == 0:
        return False
    distance = np.sqrt(s.distance[p0])
    if distance == 0:
        return True
    cap = swarm.error + _DEVIATIONS * swarm.deviation
    rate = max(_ERROR_RATE, 4 / (swarm.births + 4))
    miss = min(distance, 2 * cap if cap else 1.0) - swarm.error  # clipped: one spike must not open the coverage
    swarm.error += rate * miss
    swarm.deviation += rate * (abs(miss) - swarm.deviation)
    return swarm.births >= 2 * swarm.capacity and distance <= cap and within_coverage(s, p0)


@compiled
def grow(s: State) -> int:
    """Start a particle at the sample (line 9). Only the stream rules get here at capacity, and they make room."""
    p = make_room(s, np.inf) if s.swarm.size == s.swarm.capacity else empty_slot(s)
    create(s, p)
    if s.swarm.stream:
        nurse(s, p)
    return p


@compiled
def feed(s: State, p0: int, portion: float) -> float:
    """Feed the winner and its neighbours (Eq. 1), and attract the neighbours (Eq. 8). Return how hard they repel."""
    degree = s.particles[p0].degree
    total_energy, total_distance = eat(s, p0, portion), 1e-30
    for k in range(degree):
        q = s.links[p0, k].to
        total_energy += eat(s, q, portion)
        total_distance += np.sqrt(s.distance[q])
        if not s.swarm.stream or 1 <= s.particles[q].weight < _SETTLED:
            attract(s, q, (1 - energy(s, q)) / (100 * s.particles[q].weight))
    return total_energy * degree / total_distance


@compiled
def repel(s: State, p0: int, p1: int, push: float) -> None:
    """Add to the force on each edge of the winner but the one just reset (lines 14 and 15, Eq. 4 and 5)."""
    for k in range(s.particles[p0].degree - 1, -1, -1):
        q = s.links[p0, k].to
        if q != p1:
            force = s.links[p0, k].force + 1 + push * s.particles[q].degree * np.sqrt(s.distance[q])
            if force > s.swarm.max_force:
                disconnect(s, p0, k)
            else:
                s.links[p0, k].force = s.links[q, find_link(s, q, p0)].force = force


@seldom
def shrink(s: State) -> None:
    """Remove the particles that have starved, and set the force at which an edge breaks (lines 19 to 22)."""
    swarm = s.swarm
    swarm.next_shrink += swarm.lifetime
    if swarm.stream:
        merge_starved(s)
        if swarm.fading < 1:
            fade(s)
    else:
        doomed = s.distance  # free until the next scan; all removals are decided before any is made
        for p in range(swarm.extent):
            degree = s.particles[p].degree
            doomed[p] = s.particles[p].weight > 0 and (degree <= 1 or (degree == 2 and energy(s, p) == 0))
        for p in range(swarm.extent):
            if doomed[p]:
                remove(s, p)
    total = 0.0
    for p in range(swarm.extent):
        if s.particles[p].weight:
            total += energy(s, p)
    swarm.max_force = total / 3


@compiled
def learn(s: State, singles: np.ndarray, others: np.ndarray, elapsed: np.ndarray) -> int:
    """Learn the samples, which are in `singles` if they are float32 and otherwise in `others`."""
    s.swarm.starving = 1 / s.swarm.lifetime
    for row in range(len(singles) + len(others)):
        finite = True
        for c in lanes(len(s.sample)):
            s.sample[c] = doubles(singles[row, c]) if len(singles) else others[row, c]
            finite &= not is_any(~(abs(s.sample[c]) <= LARGEST))
        if len(elapsed) and elapsed[row] > 0:
            pass_time(s, elapsed[row])
        if finite:
            step(s)
        else:
            s.swarm.rejected += 1
    return s.swarm.samples


@Kernel
def learn_rows(block: int, rows: int, count: int, is_single: int, elapsed: int) -> int:
    """Learn `count` samples of float32 or float64. `elapsed` is 0 where there are no times."""
    s = state_at(block, State)
    singles = array_at(rows, (count if is_single else 0, len(s.sample)), np.float32)
    others = array_at(rows, (0 if is_single else count, len(s.sample)), np.float64)
    return learn(s, singles, others, array_at(elapsed, (count if elapsed else 0,), np.float64))
