"""Stream rules: what each channel does from one sample to the next, and the scale that follows from it."""

from typing import Any

import numpy as np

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
    leapt, samples = False, s.swarm.samples
    for c in range(len(s.channels)):
        channel, value = s.channels[c], s.sample[c]
        change = abs(value - channel.last)
        channel.last = value
        channel.unrest = _CALMING * channel.unrest + 1e-300  # never denormal, which is slow
        if change > 0 and samples:
            leapt |= change > max(channel.leap, _SUDDEN * channel.unrest)
            channel.unrest = max(channel.unrest, change)
            channel.changes += 1
            channel.brief_changes += samples - channel.changed_at <= _BRIEF
            channel.changed_at = samples
            channel.least_change = min(channel.least_change, change)
            channel.log_changes += (np.float64(change).view(np.int64) - _BITS_OF_ONE) * (1 / _BITS_AN_OCTAVE)
            has_moved = abs(value - channel.anchor) > channel.reach  # as good as random, so nothing branches on it
            weight = channel.reach * has_moved  # so that the small moves of the first samples fade
            channel.anchor = value if has_moved else channel.anchor
            channel.moves += weight * channel.reach
            channel.sudden_moves += weight * min(change, channel.reach)
            if channel.changes <= 4:  # a channel that has just woken cannot wait for its scale
                s.swarm.next_rescale = 0
    return leapt


@compiled
def typical_change(channel: Any) -> float:
    """Among the samples that differ from the one before: a geometric mean, which no spike can move far."""
    return 2.0 ** (channel["log_changes"] / channel["changes"]) if channel["changes"] else 0.0


@compiled
def step_size(channel: Any) -> float:
    """The converter's step if the channel flickers across it; 0 if it dwells on its values, as a switch does."""
    return channel["least_change"] if channel["brief_changes"] > _FLICKERING * channel["changes"] else 0.0


@compiled
def suddenness(channel: Any) -> float:
    """How much of a move is made by its last step: 1 for a switch or for noise, and near 0 for a drift."""
    return channel["sudden_moves"] / channel["moves"] if channel["moves"] else 1.0


@compiled
def _moments(s: State, c: int, centre: float, radius: float) -> tuple[float, float, float]:
    """Mean, spread and reach of a channel near a centre, without the samples that came by a leap."""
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
    """Mean and standard deviation of a channel. A few wild readings, such as 65535, must not set its scale."""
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
    channel = s.channels[c]
    jitter = typical_change(channel) * channel.changes / s.swarm.samples
    unit = max(min(spread, JITTERS * jitter), spread / SHARPEST, jitter / JITTERS, 2 * step_size(channel))
    return max(unit, spread * (1 - suddenness(channel) / _SUDDEN_ENOUGH), 1e-30)


@seldom
def rescale(s: State) -> None:
    """Set each channel's origin and gain anew, often at first and then once a lifetime."""
    s.swarm.next_rescale = s.swarm.samples + min(1 + s.swarm.samples // 4, s.swarm.lifetime)
    for c in range(len(s.channels)):
        channel = s.channels[c]
        if channel.changes:
            mean, spread = _spread(s, c)
            channel.leap = _LEAP * typical_change(channel)
            channel.reach = _MOVE * spread
            if s.swarm.learns_scale:
                channel.origin = mean
                channel.gain = 1 / (_unit(s, c, spread) * SPAN * np.sqrt(len(s.channels)))
    for p in range(s.swarm.extent):
        if s.particles[p].weight:
            place(s, p)
            if s.cost[p] < np.inf and s.swarm.samples < s.swarm.lifetime:
                s.cost[p] = 0
