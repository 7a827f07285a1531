"""Groups states into the modes that an engineer names first. Each step leaves one fewer, and so makes a level."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeswarm_edge.kernels.distances import distances
from modeswarm_host.counting.cells import moments, sums
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import Hops, PooledPrototypes
from modeswarm_host.counting.rest import Rest

OUTLIER = -1
_PASSING = 0.1  # of the most time that any device spends in a state, or of a channel's range
_MOST_SIZE_RATIO = 4  # between machines that are paired unasked
Pair = tuple[int, int]


def numbered(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the same groups as 0, 1, 2 and so on, the heaviest first."""
    inside = labels != OUTLIER
    _, dense = np.unique(labels[inside], return_inverse=True)
    ranks = np.argsort(np.argsort(-np.bincount(dense, weights[inside]), kind="stable"))
    renumbered = np.full(len(labels), OUTLIER)
    renumbered[inside] = ranks[dense]
    return renumbered


@dataclass(frozen=True)
class States:
    """Holds groups of pooled points, the heaviest first."""

    labels: np.ndarray  # of the points
    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray
    device_shares: np.ndarray  # (states, devices)
    hops: Hops  # only those that leave a state

    @staticmethod
    def of(pooled: PooledPrototypes, labels: np.ndarray) -> "States":
        labels = numbered(labels, pooled.weights)
        inside = labels != OUTLIER
        return States(
            labels,
            *moments(labels[inside], pooled.points[inside], pooled.variances[inside], pooled.weights[inside]),
            pooled.device_shares.summed(labels, labels.max() + 1),
            _hops_between(labels, pooled.hops),
        )

    def __len__(self) -> int:
        return len(self.weights)

    def merged(self, pair: Pair) -> "States":
        groups = np.arange(len(self))
        groups[pair[1]] = pair[0]
        groups = numbered(groups, self.weights)
        return States(
            np.r_[groups, OUTLIER][self.labels],
            *moments(groups, self.means, self.variances, self.weights),
            sums(groups, self.device_shares),
            _hops_between(groups, self.hops),
        )

    @cached_property
    def has_device(self) -> np.ndarray:
        """Return, for each state and device, whether the device spends time there and does not only pass through."""
        return self.device_shares > _PASSING * self.device_shares.max(axis=1, keepdims=True)

    def visits(self, chosen: np.ndarray, devices: np.ndarray) -> float:
        """Return how often these devices enter the chosen states from the others, on average."""
        asked = devices[self.hops.devices]
        is_inside = np.r_[chosen, False][self.hops.ends]
        crossings = self.hops.counts[asked & (is_inside[:, 0] != is_inside[:, 1])].sum()
        return crossings / 2 / max(1, np.count_nonzero(np.bincount(self.hops.devices[asked])))

    def differences(self, least: float = 0.0) -> np.ndarray:
        """Return, for each two states and each channel, a figure from 0 where they overlap to 1 where they lie apart.

        A gap counts for little until it passes the share `least` of the channel's range.
        """
        gaps = (self.means[:, None] - self.means) ** 2
        noise = 2 * (self.variances[:, None] + self.variances) + (least * np.ptp(self.means, axis=0)) ** 2
        return gaps / (gaps + noise + 1e-30)

    @cached_property
    def extents(self) -> np.ndarray:
        """Return in how many channels each two states differ, against the most in which common states do."""
        differences = self.differences(least=_PASSING).sum(axis=2)
        pair_weights = np.outer(self.weights, self.weights) * (1 - np.eye(len(self)))
        return differences / (np.quantile(differences, 0.8, weights=pair_weights, method="inverted_cdf") + 1e-30)


def _hops_between(groups: np.ndarray, hops: Hops) -> Hops:
    """Return the hops that leave a group, with the groups for their ends."""
    ends = np.r_[groups, OUTLIER][hops.ends]
    leaves = ends[:, 0] != ends[:, 1]
    return Hops(hops.devices[leaves], ends[leaves], hops.counts[leaves])


class _Sides(NamedTuple):
    """Holds the load of each state."""

    loads: np.ndarray
    spreads: np.ndarray
    is_running: np.ndarray

    @staticmethod
    def of(pooled: PooledPrototypes, states: States, rest: Rest | None) -> "_Sides":
        inside = states.labels != OUTLIER
        loads = (rest.loads if rest else np.zeros(len(inside)))[inside]
        labels, weights = states.labels[inside], pooled.weights[inside] / states.weights[states.labels[inside]]
        means = np.bincount(labels, weights * loads)
        spreads = 1.25 * np.bincount(labels, weights * np.abs(loads - means[labels]))  # which a ramp hardly widens
        return _Sides(means, spreads, means > (rest.load.limit if rest else 0))

    @property
    def are_same(self) -> np.ndarray:
        """Return, for each two states, whether both rest or both run."""
        return self.is_running[:, None] == self.is_running


def group_states(
    pooled: PooledPrototypes, states: States, rest: Rest | None, sizes_differ: bool, parameters: Parameters
) -> list[np.ndarray]:
    """Return the levels from the states to the modes. A state that rests never joins one that runs."""
    levels = [states.labels]
    while len(states) > 2:
        sides = _Sides.of(pooled, states, rest)
        pair = (
            _same_at_another_size(pooled, states, sides, sizes_differ, parameters)
            or _variant(states, sides, parameters)
            or (rest and _same_load(pooled, states, sides, rest, parameters))
        )
        if not pair:
            break
        states = states.merged(pair)
        levels.append(states.labels)
    return levels


def coarser_levels(pooled: PooledPrototypes, labels: np.ndarray, rest: Rest | None) -> Iterator[np.ndarray]:
    """Yield the levels down to one mode. The nearest two join each time, and rest joins running last."""
    states = States.of(pooled, labels)
    while len(states) > 1:
        gaps = distances(states.means, states.means)
        gaps += gaps.max() * ~_Sides.of(pooled, states, rest).are_same + np.diag(np.full(len(states), np.inf))
        states = states.merged(divmod(int(gaps.argmin()), len(states)))
        yield states.labels


def _same_load(
    pooled: PooledPrototypes, states: States, sides: _Sides, rest: Rest, parameters: Parameters
) -> Pair | None:
    """Find two resting states that have the same load. They are one mode, wherever the machine stands.

    So are two near loads that no other channel tells apart, unless a device holds both steadily and often, as a pump
    with two speeds does.
    """
    minor, levels = parameters.minor_share, np.log(np.abs(sides.loads) + min(rest.negligible, 1e30))
    ratios = np.abs(levels[:, None] - levels)
    differs, is_load = states.differences() > 0.5, np.isin(pooled.places, rest.load.places)
    signs = np.sign((states.means * pooled.unit + pooled.origin)[:, is_load].sum(axis=1))
    differ_only_in_load = ~differs[:, :, ~is_load].any(axis=2) & (signs[:, None] == signs)
    rest_alike = (states.differences(least=0.25)[:, :, np.isin(pooled.places, rest.others)] <= 0.5).all(axis=2)
    rest_alike &= ~differs[:, :, is_load & bool(rest.others)].any(axis=2)  # a load with no name may be none
    is_held = ((states.device_shares > minor) & (sides.spreads < 1.5 * minor * sides.loads)[:, None]).astype(float)
    are_both_held = (is_held @ is_held.T > 0) & (ratios > minor / 2)
    joins = np.where(sides.is_running, differ_only_in_load & ~are_both_held, rest_alike)
    joins &= sides.are_same & (ratios < np.log(parameters.load_ratio))
    np.fill_diagonal(joins, False)
    return divmod(int(np.where(joins, ratios, np.inf).argmin()), len(states)) if joins.any() else None


def _variant(states: States, sides: _Sides, parameters: Parameters) -> Pair | None:
    """Find a state that is only a variant of another.

    A state that differs from its like in few channels is a mode only if it is a regular step of their cycle.
    A damper that is open on some days is too seldom for that, and a valve that chatters too often.
    """
    if not len(states.hops.counts):
        return None
    extents, gaps = states.extents, np.abs(sides.loads[:, None] - sides.loads)
    has_other_load = gaps > 2 * np.hypot(sides.spreads[:, None], sides.spreads) + _PASSING * np.ptp(sides.loads)
    for state in reversed(range(1, len(states))):
        nearest = int(extents[state, :state].argmin())
        if extents[state, nearest] >= parameters.variant_extent:
            continue
        if has_other_load[state, nearest] or not sides.are_same[state, nearest]:  # that is no mere variant
            continue
        devices = states.has_device[state]
        own = states.visits(np.arange(len(states)) == state, devices)
        cycles = states.visits(extents[state] < parameters.variant_extent, devices)
        is_seldom = cycles >= parameters.min_cycles and own < parameters.regular_share * cycles
        chatters = own > parameters.chatter * max(cycles, 1) and 2 * states.weights[state] < states.weights[nearest]
        if is_seldom or chatters:
            return nearest, state
    return None


def _same_at_another_size(
    pooled: PooledPrototypes, states: States, sides: _Sides, sizes_differ: bool, parameters: Parameters
) -> Pair | None:
    """Find two states of different devices that lie in the same direction from the state in which all are off."""
    tolerance = parameters.size_tolerance
    from_zero = states.means + pooled.origin / pooled.unit
    off = int(np.linalg.norm(from_zero, axis=1).argmin())
    loads = states.means - states.means[off]
    sizes = np.linalg.norm(loads, axis=1) + 1e-30
    angles = distances(loads / sizes[:, None], loads / sizes[:, None])
    ratios = np.abs(np.log(sizes[:, None] / sizes))

    may_pair = np.arange(len(states)) != off
    if not sizes_differ:
        main = np.abs(loads).argmax(axis=1)
        starts_at_zero = np.abs(from_zero[off, main]) < tolerance * np.abs(loads).max(axis=1)
        is_never_off = states.device_shares[off] < parameters.min_share
        may_pair &= starts_at_zero & ~(states.has_device & is_never_off).any(axis=1)
        angles[(angles > tolerance) | (ratios > np.log(_MOST_SIZE_RATIO))] = np.inf
    shares_a_device = states.has_device.astype(float) @ states.has_device.T > 0
    costs = np.where(
        np.outer(may_pair, may_pair) & sides.are_same & ~shares_a_device, angles + tolerance * ratios, np.inf
    )
    return divmod(int(costs.argmin()), len(states)) if np.isfinite(costs.min()) else None
