"""A machine that rests at the floor or the ceiling of its load is in a state of its own, even with no valley beside it.

A wind turbine is stopped, or at rated power, or anywhere between. Only the main channel is asked: every other sensor
also piles up at its limits now and then.
"""

import numpy as np

from modeswarm_host.counting.channels import filled_width
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes


def main_channel(pooled: PooledPrototypes, parameters: Parameters) -> int | None:
    """Of the channels that stay on levels, the one that says most about all the others."""
    if not len(pooled.hops.counts):  # resting is a matter of time
        return None
    shares = pooled.weights / pooled.weights.sum()
    offsets = (pooled.points - shares @ pooled.points) / np.maximum(pooled.spreads, 1e-30)
    correlations = (offsets.T * shares) @ offsets
    some = slice(None, None, 1 + len(shares) // 500)
    for c in np.argsort(-(correlations**2).sum(axis=0), kind="stable")[:3].tolist():
        if filled_width(pooled.points[some, c], pooled.variances[some, c], shares[some]) < parameters.level_width:
            return c
    return None


def part_rests(pooled: PooledPrototypes, states: np.ndarray, channel: int | None, parameters: Parameters) -> np.ndarray:
    """The states, with each rest on this channel as a new one."""
    if channel is None:
        return states
    states = states.copy()
    inside = states >= 0
    values = pooled.points[:, channel]
    ends = parameters.min_share, 1 - parameters.min_share
    floor, ceiling = np.quantile(values[inside], ends, weights=pooled.weights[inside], method="inverted_cdf")
    width = parameters.rest_width * (ceiling - floor)
    for distances in (values - floor, ceiling - values):
        for state in np.unique(states[inside & (distances <= width)]):
            members = states == state
            resting = members & (distances <= width)
            beside = members & ~resting & (distances <= (1 + parameters.rest_contrast) * width)
            beyond = members & ~resting & ~beside
            weights = [pooled.weights[each].sum() for each in (resting, beside, beyond)]
            if weights[0] > weights[1] and min(weights[0], weights[2]) > parameters.rest_share * sum(weights):
                states[resting] = states.max() + 1
    return states
