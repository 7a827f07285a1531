"""A load, such as a power or a flow, is zero while the machine rests, and its levels compare by their ratio.

So 100 W is as far from rest as it is from 2,000 W, which the common scale cannot see.
"""

from dataclasses import dataclass

import numpy as np

from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.valley import valleys_along

_CORRELATED = 0.5
_UNRELATED = 0.3


@dataclass(frozen=True)
class Loads:
    is_load: np.ndarray  # for each channel
    main: int  # the load that says most about all the other channels
    rises_with_main: np.ndarray  # for each channel
    zero: float  # of the main load, on the common scale
    top: float  # its highest level, from that zero

    def shares(self, points: np.ndarray) -> np.ndarray:
        """The main load, as a share of its top."""
        return ((points[:, self.main] - self.zero) / self.top).clip(0)


def find_loads(pooled: PooledPrototypes, parameters: Parameters) -> Loads | None:
    if not pooled.has_times and not len(pooled.hops.counts):  # resting is a matter of time
        return None
    zeros = -pooled.origin / pooled.unit
    values = pooled.points - zeros
    shares = pooled.weights / pooled.weights.sum()
    weights = np.broadcast_to(shares[:, None], values.shape)
    ends = parameters.rare_share, 1 - parameters.rare_share
    lows, tops = np.quantile(values, ends, axis=0, weights=weights, method="inverted_cdf")
    width = parameters.rest_width * tops
    resting, beside = shares @ (values < width), shares @ ((values >= width) & (values < 2 * width))
    is_load = (lows > -parameters.load_floor * tops) & (resting > np.maximum(beside, parameters.min_share)) & (tops > 0)
    # A switch has no levels to compare, and is as likely a valve's as the machine's.
    is_switch = shares @ ((values > width) & (values < tops - width)) < parameters.rare_share
    candidates = np.flatnonzero(is_load & ~is_switch if len(is_load) > 1 else is_load)
    if not len(candidates):
        return None
    offsets = (values - shares @ values) / np.maximum(pooled.spreads, 1e-30)
    correlations = (offsets.T * shares) @ offsets[:, candidates]
    best = int((correlations**2).sum(axis=0).argmax())
    main = int(candidates[best])
    others = np.delete(correlations[:, best], main)
    if len(others) > 2 and others.max() < _UNRELATED:  # of many channels, some rise with a machine's load
        return None
    return Loads(is_load, main, correlations[:, best] > _CORRELATED, float(zeros[main]), float(tops[main]))


def load_valleys(pooled: PooledPrototypes, loads: Loads, parameters: Parameters) -> np.ndarray:
    """Where the main load is nearly empty on the scale of ratios, as shares of its top."""
    floor, shares = parameters.load_floor, loads.shares(pooled.points)
    blurs = pooled.variances[:, loads.main] / loads.top**2 / (shares**2 + floor**2) + parameters.bandwidth**2
    places, depths = valleys_along(np.arcsinh(shares / floor), blurs, pooled.weights, 0, np.arcsinh(1 / floor))
    return floor * np.sinh(places[depths > parameters.load_depth])


def part_by_load(
    pooled: PooledPrototypes, states: np.ndarray, loads: Loads, valleys: np.ndarray, parameters: Parameters
) -> np.ndarray:
    """The states, cut at these valleys, and where the main load piles up at rest or at its ceiling.

    A pile needs no valley beside it: a wind turbine is stopped, or at rated power, or anywhere between.
    """
    states = states.copy()
    shares, weights, inside = loads.shares(pooled.points), pooled.weights, states >= 0
    for limit in valleys:
        for state in np.unique(states[inside]):
            below, above = (states == state) & (shares < limit), (states == state) & (shares >= limit)
            if min(weights[below].sum(), weights[above].sum()) > parameters.min_share * weights.sum():
                states[above] = states.max() + 1
    ceiling = np.quantile(shares[inside], 1 - parameters.min_share, weights=weights[inside], method="inverted_cdf")
    if ceiling < 0.5:  # it hardly ever runs, so this is still its rest
        return states
    width = parameters.rest_width
    for distances in (shares, ceiling - shares):
        for state in np.unique(states[inside & (distances <= width)]):
            members = states == state
            piled = members & (distances <= width)
            beside = members & ~piled & (distances <= (1 + parameters.rest_contrast) * width)
            pile, near, far = (weights[each].sum() for each in (piled, beside, members & ~piled & ~beside))
            if pile > near and min(pile, far) > parameters.minor_share * (pile + near + far):
                states[piled] = states.max() + 1
    return states
