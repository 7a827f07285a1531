"""Notes what alarms need and prototypes do not hold: which channels move together, and which wander."""

import numpy as np

from modeswarm_edge.kernels.lanes import highest, lanes, places, where
from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.learner.state import STRETCHES, State

_ALL_STEPS = 4096  # of a stream's first; later only some are noted, to save time
_LATER_EVERY = 16
_LARGEST_STEP = 4.0  # mean changes; a larger step, such as a change of mode, counts as this large


@compiled
def note_stretch(s: State) -> None:
    """Add the sample to the present stretch of the stream. When all the stretches are full, each two become one."""
    swarm = s.swarm
    for c in lanes(len(s.sample)):
        s.stretches[swarm.stretch, c] += s.sample[c]
    swarm.stretch_samples += 1
    if swarm.stretch_samples < 1 << swarm.stretch_doublings:
        return
    swarm.stretch_samples = 0
    swarm.stretch += 1
    if swarm.stretch == STRETCHES:
        swarm.stretch = STRETCHES // 2
        swarm.stretch_doublings += 1
        for k in range(STRETCHES):
            for c in lanes(len(s.sample)):
                if k < swarm.stretch:
                    s.stretches[k, c] = s.stretches[2 * k, c] + s.stretches[2 * k + 1, c]
                else:
                    s.stretches[k, c] = 0


@compiled
def note_comovement(s: State) -> None:
    """Add up the products of the channels' changes. Call it while each channel's `last` is still the sample before."""
    swarm = s.swarm
    if not swarm.samples or (swarm.comovements >= _ALL_STEPS and swarm.samples % _LATER_EVERY):
        return
    swarm.comovements += 1
    width = len(s.comovement)
    excess = 1.0
    last, travel = s.channels.last, s.channels.travel
    for some in lanes(width):
        size = abs(s.sample[some] - last[some])
        travel[some] += size
        usual = where(size > 0, _LARGEST_STEP * travel[some], 1.0)
        excess = max(excess, highest(size * swarm.comovements / usual))
    for c in range(width):
        change = (s.sample[c] - last[c]) / (excess * excess)
        for other in lanes(c + 1):
            s.comovement[c, other] += where(places(other) <= c, change * (s.sample[other] - last[other]), 0.0)


def relations(state: State) -> np.ndarray | None:
    """Return the correlations of the channels' changes."""
    if not len(state.comovement):
        return None
    sizes = np.sqrt(state.comovement.diagonal()) + 1e-100
    lower = np.tril(state.comovement, -1) / np.outer(sizes, sizes)
    return (lower + lower.T + np.eye(len(sizes))).clip(-1, 1)


def wander(state: State, variances: np.ndarray, noise_variances: np.ndarray) -> np.ndarray:
    """Return the share of each channel's variance that lies between the stretches: 1 for a trend, 0 for a cycle."""
    [swarm] = state.swarm
    if swarm["stretch"] < 2:
        return np.zeros(len(variances))
    length = 2.0 ** swarm["stretch_doublings"]
    means = state.stretches[: swarm["stretch"]] / length
    between = (means - means[0]).var(axis=0, ddof=1) - noise_variances / length
    return (between / (variances + (1e-12 * means[0]) ** 2 + 1e-100)).clip(0, 1)
