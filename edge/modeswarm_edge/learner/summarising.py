"""Makes the summary of its swarm that a device sends to the host."""

from collections.abc import Callable

import numpy as np

from modeswarm_edge.kernels.distances import distances
from modeswarm_edge.learner import habits, scale
from modeswarm_edge.learner.dsos import DSOS
from modeswarm_edge.learner.state import State
from modeswarm_edge.protocol.summary import HOPS_A_PROTOTYPE, Evidence, Summary, noise_variance


def summarise(swarm: DSOS) -> Summary:
    state = swarm._state
    alive = swarm._alive
    summary = Summary(
        prototypes=swarm.prototypes,
        spreads=np.sqrt(state.variance[alive]),
        weights=swarm.weights,
        leaps=np.minimum(state.particles["leaps"][alive] / swarm.weights, 1),
        jitters=_of_each_channel(scale.typical_change, state) * state.channels.changes / swarm.samples,
        steps=_of_each_channel(scale.step_size, state),
        current=int(alive[: swarm._swarm["winner"]].sum()),
    )
    evidence = _evidence(swarm, summary)
    has_few_values = np.ptp(summary.prototypes, axis=0) < 3.5 * state.channels.least_change
    is_creeping = ~has_few_values & _creeps(state, swarm.samples)
    # A converter's flicker often repeats a value. A log that holds only the switchings never does.
    only_switches = has_few_values & (state.channels.changes > 0.9 * (swarm.samples - 1))
    return summary._replace(
        steps=np.select([is_creeping, only_switches], [state.channels.least_change, 0], summary.steps),
        evidence=evidence._replace(suddenness=np.where(is_creeping, 0, evidence.suddenness)),
    )


def _of_each_channel(figure: Callable[[State, int], float], state: State) -> np.ndarray:
    return np.array([figure(state, c) for c in range(len(state.sample))])


def _creeps(state: State, samples: int) -> np.ndarray:
    """Flag the channels that drift in whole units, from each of many values to the next. That is no switching."""
    step = state.channels.least_change
    goes_by_single_steps = _of_each_channel(scale.typical_change, state) < 1.25 * step
    return goes_by_single_steps & (state.channels.changes < 0.3 * samples)


def _evidence(swarm: DSOS, summary: Summary) -> Evidence:
    state = swarm._state
    alive = swarm._alive
    no_hops = Evidence(
        suddenness=_of_each_channel(scale.suddenness, state),
        seconds=state.particles["seconds"][alive].clip(0),
        hop_pairs=np.empty((0, 2), int),
        hop_counts=np.empty(0),
        restlessness=1.0,
        wander=habits.wander(state, summary.variances, noise_variance(summary.jitters)),
        relations=habits.relations(state),
    )
    if not len(state.hops):
        return no_hops
    hops = state.hops[alive][:, alive].astype(float)
    hops += hops.T.copy()
    p, q = np.divmod(np.flatnonzero(np.triu(hops > 0, 1)), len(hops))
    if not len(p):
        return no_hops
    positions = state.position.T[alive].astype(float)
    lengths = distances(positions, positions)
    # The long hops and the common ones say most; the rest are noise within a mode.
    telling = np.argsort(-hops[p, q] * lengths[p, q] ** 2, kind="stable")[: HOPS_A_PROTOTYPE * len(hops)]
    shares = hops.sum(axis=0) / hops.sum()
    shuffled_length = shares @ lengths @ shares
    return no_hops._replace(
        hop_pairs=np.c_[p, q][telling],
        hop_counts=hops[p, q][telling],
        restlessness=min(1.0, np.average(lengths, weights=hops) / (shuffled_length + 1e-30)),
    )
