"""What a device tells the host of its swarm."""

import numpy as np

from modeswarm_edge.learner import habits, scale
from modeswarm_edge.learner.dsos import DSOS
from modeswarm_edge.protocol.summary import HOPS_A_PROTOTYPE, Evidence, Summary, noise_variance


def summarise(swarm: DSOS) -> Summary:
    state = swarm._state
    alive = swarm._alive
    jitters = [scale.typical_change(channel) * channel["changes"] / swarm.samples for channel in state.channels]
    summary = Summary(
        prototypes=swarm.prototypes,
        spreads=np.sqrt(state.variance[alive]),
        weights=swarm.weights,
        leaps=np.minimum(state.particles["leaps"][alive] / swarm.weights, 1),
        jitters=np.array(jitters),
        steps=np.array([scale.step_size(channel) for channel in state.channels]),
        current=int(alive[: swarm._swarm["winner"]].sum()),
    )
    evidence = _evidence(swarm, summary)
    has_few_values = np.ptp(summary.prototypes, axis=0) < 3.5 * state.channels["least_change"]
    is_creeping = ~has_few_values & _creeps(state.channels, swarm.samples)
    # A converter's flicker often repeats a value. A log that holds only the switchings never does.
    only_switches = has_few_values & (state.channels["changes"] > 0.9 * (swarm.samples - 1))
    return summary._replace(
        steps=np.select([is_creeping, only_switches], [state.channels["least_change"], 0], summary.steps),
        evidence=evidence._replace(suddenness=np.where(is_creeping, 0, evidence.suddenness)),
    )


def _creeps(channels: np.ndarray, samples: int) -> np.ndarray:
    """A drift that is read in whole units goes from each of many values to the next. Those steps are no switching."""
    step = channels["least_change"]
    goes_by_single_steps = np.array([scale.typical_change(channel) for channel in channels]) < 1.25 * step
    return goes_by_single_steps & (channels["changes"] < 0.3 * samples)


def _evidence(swarm: DSOS, summary: Summary) -> Evidence:
    state = swarm._state
    alive = swarm._alive
    no_hops = Evidence(
        suddenness=np.array([scale.suddenness(channel) for channel in state.channels]),
        seconds=state.particles["seconds"][alive].clip(0),
        hop_pairs=np.empty((0, 2), int),
        hop_counts=np.empty(0),
        restlessness=1.0,
        wander=habits.wander(state, summary.variances, noise_variance(summary.jitters)),
        relations=habits.relations(state),
    )
    if not len(state.hops):
        return no_hops
    hops = state.hops[np.ix_(alive, alive)].astype(float)
    hops += hops.T.copy()
    p, q = np.nonzero(np.triu(hops, 1))
    if not len(p):
        return no_hops
    positions = state.position.T[alive].astype(float)
    lengths = np.linalg.norm(positions[:, None] - positions, axis=2)
    # The long hops and the common ones say most; the rest are noise within a mode.
    telling = np.argsort(-hops[p, q] * lengths[p, q] ** 2, kind="stable")[: HOPS_A_PROTOTYPE * len(hops)]
    shares = hops.sum(axis=0) / hops.sum()
    shuffled_length = shares @ lengths @ shares
    return no_hops._replace(
        hop_pairs=np.c_[p, q][telling],
        hop_counts=hops[p, q][telling],
        restlessness=min(1.0, np.average(lengths, weights=hops) / (shuffled_length + 1e-30)),
    )
