"""Notes what each channel does from one sample to the next, and sets the stream rules' scale from that."""

import numpy as np

from modeswarm_edge.kernels.lanes import bits, doubles, higher, is_any, lanes, lower, where
from modeswarm_edge.kernels.marks import compiled, seldom
from modeswarm_edge.learner.particles import place
from modeswarm_edge.learner.state import State

JITTERS = 4.0  # a channel's unit is its spread, but at most this many jitters: a far mode must not blur near ones
SPAN = 8.0  # units that make the paper's distance of 1
SHARPEST = 16.0  # but no less than this fraction of its spread
_LEAP = 10.0  # a leap is this many typical changes,
_SUDDEN = 5.0  # and this many times the largest recent one
_CALMING = 0.8  # what the largest recent change keeps from one sample to the next
_MOVE = 0.7  # spreads
_SUDDEN_ENOUGH = 0.3  # a channel that is less sudden has a coarser unit: a drift must not take all the particles
_WILD = 10.0  # spreads; no more than a hundredth of the samples can lie so far out
_BRIEF = 4  # samples
_FLICKERING = 0.25  # share of changes that are brief
_BITS_AN_OCTAVE = 1 << 52  # a float's bits, read as an integer, are roughly its logarithm
_BITS_OF_ONE = 1023 * _BITS_AN_OCTAVE


@compiled
def watch(s: State) -> bool:
    """Note how each channel changed, and say whether the sample came by a leap."""
    channels, samples, leapt = s.channels, s.swarm.samples, False
    for c in lanes(len(s.sample)):
        value = s.sample[c]
        change = abs(value - channels.last[c]) * (samples > 0)
        has_changed = change > 0
        unrest = _CALMING * channels.unrest[c] + 1e-300  # never denormal, which is slow
        leapt |= is_any(change > higher(channels.leap[c], _SUDDEN * unrest))
        channels.last[c], channels.unrest[c] = value, higher(unrest, change)

        is_brief = has_changed & (samples - channels.changed_at[c] <= _BRIEF)
        channels.changes[c] += where(has_changed, 1.0, 0.0)
        channels.brief_changes[c] += where(is_brief, 1.0, 0.0)
        channels.changed_at[c] = where(has_changed, samples, channels.changed_at[c])
        channels.least_change[c] = lower(channels.least_change[c], where(has_changed, change, np.inf))
        channels.log_changes[c] += where(has_changed, doubles(bits(change) - _BITS_OF_ONE) / _BITS_AN_OCTAVE, 0.0)
        if is_any(has_changed & (channels.changes[c] <= 4)):  # a channel that has just woken cannot wait for its scale
            s.swarm.next_rescale = 0

        reach = channels.reach[c]
        has_moved = has_changed & (abs(value - channels.anchor[c]) > reach)
        weight = where(has_moved, reach, 0.0)  # so that the small moves of the first samples fade
        channels.anchor[c] = where(has_moved, value, channels.anchor[c])
        channels.moves[c] += weight * reach
        channels.sudden_moves[c] += weight * lower(change, reach)
    return leapt


@compiled
def typical_change(s: State, c: int) -> float:
    """Return the geometric mean of a channel's changes, which no spike can move far. Repeated values are left out."""
    changes = s.channels.changes[c]
    return 2.0 ** (s.channels.log_changes[c] / changes) if changes else 0.0


@compiled
def step_size(s: State, c: int) -> float:
    """Return the converter's step if the channel flickers across it, or 0 if it dwells on its values like a switch."""
    return s.channels.least_change[c] if s.channels.brief_changes[c] > _FLICKERING * s.channels.changes[c] else 0.0


@compiled
def suddenness(s: State, c: int) -> float:
    """Return how much of a move is made by its last step: 1 for a switch or for noise, and near 0 for a drift."""
    return s.channels.sudden_moves[c] / s.channels.moves[c] if s.channels.moves[c] else 1.0


@compiled
def _moments(s: State, c: int, centre: float, radius: float) -> tuple[float, float, float]:
    """Return a channel's mean, spread and reach near a centre, without the samples that came by a leap."""
    total = 1e-30
    offsets = squares = farthest = 0.0
    for p in range(s.swarm.extent):
        weight = s.particles[p].weight - s.particles[p].leaps
        offset = s.mean[p, c] - centre
        if weight > 0 and abs(offset) <= radius:
            total += weight
            offsets += weight * offset
            squares += weight * (s.variance[p, c] + offset * offset)
            farthest = max(farthest, abs(offset))
    shift = offsets / total
    return centre + shift, np.sqrt(max(squares / total - shift * shift, 0.0)), farthest


@compiled
def _spread(s: State, c: int) -> tuple[float, float]:
    """Return a channel's mean and standard deviation, leaving out a few wild readings such as 65535."""
    mean, spread, farthest = _moments(s, c, s.mean[s.swarm.winner, c], np.inf)
    for _ in range(3):
        if farthest <= _WILD * spread:
            break
        tame_mean, tame_spread, farthest = _moments(s, c, mean, _WILD * spread)
        if tame_spread == 0:
            break
        mean, spread = tame_mean, tame_spread
    return mean, spread


@compiled
def _unit(s: State, c: int, spread: float) -> float:
    jitter = typical_change(s, c) * s.channels.changes[c] / s.swarm.samples
    unit = max(min(spread, JITTERS * jitter), spread / SHARPEST, jitter / JITTERS, 2 * step_size(s, c))
    return max(unit, spread * (1 - suddenness(s, c) / _SUDDEN_ENOUGH), 1e-30)


@seldom
def rescale(s: State) -> None:
    """Set each channel's origin and gain anew, often at first and then once a lifetime."""
    s.swarm.next_rescale = s.swarm.samples + min(1 + s.swarm.samples // 4, s.swarm.lifetime)
    for c in range(len(s.sample)):
        if s.channels.changes[c]:
            mean, spread = _spread(s, c)
            s.channels.leap[c] = _LEAP * typical_change(s, c)
            s.channels.reach[c] = _MOVE * spread
            if s.swarm.learns_scale:
                s.channels.origin[c] = mean
                s.channels.gain[c] = 1 / (_unit(s, c, spread) * SPAN * np.sqrt(len(s.sample)))
    for p in range(s.swarm.extent):
        if s.particles[p].weight:
            place(s, p)
            if s.cost[p] < np.inf and s.swarm.samples < s.swarm.lifetime:
                s.cost[p] = 0
