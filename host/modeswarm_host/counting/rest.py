"""Tells rest from running, which is the top of the tree of modes. docs/counting.md has the method.

A load, such as a power or a flow, is near zero while the machine rests, and its levels compare by their ratio. So
100 W is as far from rest as it is from 2,000 W, which the common scale cannot see.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from modeswarm_edge.kernels.distances import nearest_of
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.model import Load
from modeswarm_host.counting.fences import round_between
from modeswarm_host.counting.loads import may_be_load, named_loads, temperature_differences
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.valley import valleys_along

_DEVICES_ASKED = 50
_BLUR = 0.15  # of the load's density, on the scale of ratios
_EMPTY = 0.03  # of the running time in one unit of that scale, below which the load is as good as never there
_PILE = 7.0  # times denser than at the limit that the rest must be
_FULL_LOAD = 0.04  # of the ceiling, within which a load is at it
_RELATED = 0.2  # of the other channels' variance, that a load with no telling name must explain


@dataclass(frozen=True)
class Rest:
    load: Load
    negligible: float  # a load up to this cannot be told from none
    loads: np.ndarray  # of the pooled points
    certainty: float  # lower where much of the resting time has a load that may be work
    others: tuple[
        int, ...
    ] = ()  # the places of channels that rise with the load, where no name tells which is the true one

    @property
    def is_running(self) -> np.ndarray:
        return self.loads > self.load.limit


class _Split(NamedTuple):
    limit: float
    negligible: float


def find_rest(
    pooled: PooledPrototypes,
    channels: Sequence[Channel],
    usable: np.ndarray,
    power: np.ndarray | None,
    parameters: Parameters,
) -> Rest | None:
    """Find the load that tells rest from running, or None if there is none.

    `power` has the weights that give the energy.
    """
    if not pooled.seconds and not len(pooled.hops.counts):  # resting is a matter of time
        return None
    usable = usable & (pooled.spreads > 0)
    kinds = list(named_loads(channels, usable))
    if power is not None and (power * usable).any():
        kinds.insert(0, [power * usable / (power * usable).max()])
    for candidates in kinds:
        if found := [rest for weights in candidates if (rest := _rest_by(weights, pooled, parameters))]:
            return max(found, key=lambda rest: _explained(rest, pooled).sum())
    return None if kinds else _rest_by_values(pooled, channels, usable, _RELATED, parameters)


def doubtful_rest(
    pooled: PooledPrototypes, channels: Sequence[Channel], usable: np.ndarray, parameters: Parameters
) -> Rest | None:
    """Find a rest by signs that are otherwise too weak, before the machines are said to have one mode."""
    if not pooled.seconds and not len(pooled.hops.counts):
        return None
    usable = usable & (pooled.spreads > 0)
    rest = _rest_by_difference(pooled, channels, usable, parameters)
    rest = rest or _rest_by_values(pooled, channels, usable, 0.0, parameters)
    return replace(rest, certainty=0.5 * rest.certainty) if rest else None


def _rest_by_values(
    pooled: PooledPrototypes, channels: Sequence[Channel], usable: np.ndarray, related: float, parameters: Parameters
) -> Rest | None:
    """Find a load by its values: a channel that is never negative, rests near zero, and moves the others."""
    points, shares, found = pooled.physical_points, pooled.weights / pooled.weights.sum(), {}
    for c in np.flatnonzero(usable & pooled.has_say & list(map(may_be_load, channels))).tolist():
        ends = parameters.rare_share, 1 - parameters.rare_share
        low, high = np.quantile(points[:, c], ends, weights=shares, method="inverted_cdf")
        if -0.002 * high < low < 0.1 * high and (rest := _rest_by(np.eye(len(channels))[c], pooled, parameters)):
            found[c] = rest
    offsets = (pooled.points - shares @ pooled.points) / np.maximum(pooled.spreads, 1e-30)
    correlations = (offsets.T * shares) @ offsets

    def merit(c: int) -> tuple[bool, float]:
        is_switch = np.ptp(points[found[c].is_running, c]) < 0.01 * points[:, c].max()  # which may be a valve's
        return not is_switch, (correlations[c] ** 2 + _explained(found[c], pooled)).sum()

    if (best := max(found, key=merit, default=None)) is None:
        return None
    others = _explained(found[best], pooled)[usable & pooled.has_say & (np.arange(len(channels)) != best)]
    rising = tuple(np.flatnonzero(correlations[best] > 0.5).tolist())
    return replace(found[best], others=rising) if not len(others) or others.mean() > related else None


def _rest_by_difference(
    pooled: PooledPrototypes, channels: Sequence[Channel], usable: np.ndarray, parameters: Parameters
) -> Rest | None:
    """Find a rest by the difference of two temperatures.

    A pump or a burner sets two temperatures apart. The machine is taken to run on the rarer side of the valley.
    """
    found, weights = [], pooled.weights / pooled.weights.sum()
    for signs in temperature_differences(channels, usable):
        values = pooled.physical_points @ signs
        low, high = np.quantile(values, [0.01, 0.99], weights=weights, method="inverted_cdf")
        if high > low:
            blurs = (pooled.sample_variances * pooled.unit**2) @ signs**2 / 2 + (0.03 * (high - low)) ** 2
            for place, depth in zip(*valleys_along(values, blurs, weights, low, high), strict=True):
                below, above = pooled.device_shares.summed((values > place).astype(int), 2)
                above = above / (below + above).clip(1e-30)
                limit = round_between(place - 0.02 * (high - low), place + 0.02 * (high - low))
                sign = 1 if above.mean() < 0.5 else -1
                merit = depth * np.minimum(above, 1 - above).mean()  # each device both rests and runs
                found.append((merit, Load(tuple((sign * signs + 0).tolist()), sign * limit)))
    merit, load = max(found, default=(0.0, None))
    if not load or merit < parameters.min_depth * parameters.minor_share:
        return None
    return Rest(load, np.inf, load.of(pooled.physical_points), certainty=1.0)


def _rest_by(weights: np.ndarray, pooled: PooledPrototypes, parameters: Parameters) -> Rest | None:
    """Find each device's limit on this load, and take the one that moves the least of their running times."""
    load = Load(tuple(weights.tolist()), 0.0)
    loads = load.of(pooled.physical_points)
    order = np.argsort(loads, kind="stable")
    ordered, spreads = loads[order], np.sqrt(pooled.sample_variances[order] * pooled.unit**2 @ weights**2)
    step = float((pooled.steps * weights).max())
    shares = pooled.device_shares.of_some(_DEVICES_ASKED).summed(np.argsort(order), len(order)).T
    splits = [(own, _split(ordered[own > 0], spreads[own > 0], own[own > 0], step, parameters)) for own in shares]
    moved, owners = np.zeros(len(ordered)), [(own, split) for own, split in splits if split]
    if not owners:  # some devices may rest while the others run
        whole = _split(ordered, spreads, pooled.weights[order], step, parameters)
        owners = [(pooled.weights[order], whole)] if whole else []
    if not owners:
        return None
    for own, split in owners:
        moved += np.abs(np.cumsum(own) - own @ (ordered <= split.limit)) / (own @ (ordered > split.limit))
    limits = np.array([split.limit for _, split in owners])
    limit = limits[moved[np.searchsorted(ordered, limits, "right") - 1].argmin()]
    is_on, stricter = ordered > limit, replace(parameters, load_ratio=parameters.standby_ratio)
    higher = _split(ordered[is_on], spreads[is_on], pooled.weights[order][is_on], step, stricter)
    # Every machine must do most of its work above the standby. Otherwise it is a small one, or has brief peaks.
    if higher and all(own @ (ordered * (ordered > higher.limit)) > own @ ordered / 2 for own, _ in owners):
        limit = higher.limit if _stays_on_for_hours(pooled, loads > limit, loads > higher.limit, parameters) else limit
    below, above = ordered[ordered <= limit][-1], ordered[ordered > limit][0]
    limit = round_between(max(below, 0.7 * limit), min(above, 1.3 * limit))
    negligible = float(np.median([split.negligible for _, split in owners]))
    running, resting = pooled.weights @ (loads > limit), pooled.weights * (loads <= limit)
    lowest = np.quantile(loads, 0.1, weights=resting, method="inverted_cdf")
    lumped = resting @ (loads > max(negligible, parameters.load_ratio * lowest))
    return Rest(load._replace(limit=limit), negligible, loads, float(running / (running + lumped)))


def _stays_on_for_hours(
    pooled: PooledPrototypes, is_on: np.ndarray, is_busy: np.ndarray, parameters: Parameters
) -> bool:
    """Tell whether the machines are on for longer than any programme lasts. A small load is then a standby.

    A device sends only its longer hops, so the leaps to the small load that do not come from the work count too.
    """
    hops, share = pooled.hops, pooled.weights @ is_on / pooled.weights.sum()

    def entries(is_in: np.ndarray) -> float:
        return (
            hops.counts @ (is_in[hops.ends[:, 0]] != is_in[hops.ends[:, 1]]) / 2 / max(1, len(np.unique(hops.devices)))
        )

    from_off = pooled.leaps @ (is_on & ~is_busy) - max(pooled.leaps @ is_busy, entries(is_busy))
    starts = max(entries(is_on), from_off)
    return bool(starts and share * pooled.seconds / starts > parameters.longest_programme)


def _split(
    loads: np.ndarray, spreads: np.ndarray, weights: np.ndarray, step: float, parameters: Parameters
) -> _Split | None:
    """Find the limit in one device's loads, which are in rising order. Return None unless it both rests and runs."""
    if len(loads) < 2 or not loads[-1]:
        return None
    weights = weights / weights.sum()
    top = np.quantile(loads, 0.9, weights=weights * loads, method="inverted_cdf")
    is_low = loads <= max(parameters.minor_share * top, loads[0])
    grain = np.quantile(spreads[is_low], 0.5, weights=weights[is_low], method="inverted_cdf")
    negligible = min(max(parameters.load_steps * step, parameters.load_floor * top, 2 * grain), top / 2)
    floor = negligible / 1.5
    levels, below = np.arcsinh(loads / floor), np.cumsum(weights)[:-1]
    # Otsu's threshold parts the levels into two groups that lie as far apart as they can.
    sums = np.cumsum(weights * levels)
    apart = (sums[-1] * below - sums[:-1]) ** 2 / (below * (1 - below) + 1e-12)
    apart *= (loads[1:] > negligible) & (np.diff(loads) > 0) & (below >= parameters.min_share)
    if not apart.any():
        return None
    last = int(apart.argmax())
    running = 1 - below[last]
    # Below it, what is short beside the running time is a step of the work, as a washer's slow drum is.
    is_minor = (below[last] - below <= parameters.work_steps * running) & (loads[1:] > negligible)
    # Where no rest lies beneath those steps, they are the rest, however short it is.
    for lowest in (int(is_minor.argmax()), int(np.searchsorted(below, below[last] / 2))):
        if (valley := _first_valley(levels, weights, levels[lowest], levels[last + 1], running)) is not None:
            limit = float(np.clip(floor * np.sinh(valley), loads[0], np.nextafter(loads[last + 1], 0)))
            at_rest, at_work = (np.average(loads, weights=weights * side) for side in (loads <= limit, loads > limit))
            if at_work > parameters.load_ratio * at_rest and weights @ (loads <= limit) >= parameters.min_share:
                return _Split(limit, float(negligible))
    return None


def _first_valley(levels: np.ndarray, weights: np.ndarray, low: float, high: float, running: float) -> float | None:
    """Return the first empty place between two levels, or None unless the load piles up beneath it."""
    grid = np.linspace(low, high, 60)
    everywhere = np.r_[grid, np.linspace(levels[0], low, 20)]
    density, of_rest = np.split(np.exp(-0.5 * ((everywhere[:, None] - levels) / _BLUR) ** 2) @ weights, [len(grid)])
    is_empty = np.r_[density <= max(2 * density.min(), _EMPTY * running), False]
    first = int(is_empty.argmax())
    place = first + int(density[first : first + is_empty[first:].argmin()].argmin())
    return float(grid[place]) if of_rest.max() > _PILE * density[place] else None


def _explained(rest: Rest, pooled: PooledPrototypes) -> np.ndarray:
    """Return the share of each channel's variance that lies between rest and running, in its readings or their size."""
    shares, explained = pooled.weights / pooled.weights.sum(), []
    running = shares @ rest.is_running
    for values in (pooled.physical_points, np.abs(pooled.physical_points)):
        offsets = values - shares @ values
        variances = shares @ (offsets**2 + pooled.variances * pooled.unit**2)
        explained.append(((shares * rest.is_running) @ offsets) ** 2 / (running * (1 - running) * variances + 1e-300))
    return np.maximum(*explained)


def part_by_rest(pooled: PooledPrototypes, states: np.ndarray, rest: Rest, parameters: Parameters) -> np.ndarray:
    """Return the states, cut at the limit. What is too little for a state joins the nearest on its own side."""
    parts = 2 * states + rest.is_running
    for is_own in (rest.is_running, ~rest.is_running):
        labels, places = np.unique(parts[is_own], return_inverse=True)
        weights = np.bincount(places, pooled.weights[is_own]) * (labels >= 0)
        wholes = np.bincount(states + 1, pooled.weights)[labels // 2 + 1]
        is_state = (weights > wholes / 2) | (weights > parameters.minor_share * pooled.weights[is_own].sum())
        is_kept = is_own & np.isin(parts, labels[is_state])
        if is_kept.any():
            nearest = nearest_of(pooled.points[is_own & ~is_kept], pooled.points[is_kept])
            parts[is_own & ~is_kept] = parts[is_kept][nearest]
        else:
            parts[is_own] = 2 * (states.max() + 1) + rest.is_running[is_own]
    return _part_at_full_load(pooled, parts, rest, parameters)


def _part_at_full_load(pooled: PooledPrototypes, states: np.ndarray, rest: Rest, parameters: Parameters) -> np.ndarray:
    """Return the states, cut where the load piles up at its ceiling, as a turbine's does. That needs no valley."""
    weights = pooled.weights * rest.is_running
    ceiling = np.quantile(rest.loads, 1 - parameters.min_share, weights=weights, method="inverted_cdf")
    shortfall = (ceiling - rest.loads) / (_FULL_LOAD * ceiling)
    for state in np.unique(states[rest.is_running & (shortfall <= 1)]):
        pile, near, far = np.bincount(np.digitize(shortfall, [1, 5]), weights * (states == state), minlength=3)
        if pile > near and min(pile, far) > parameters.minor_share * (pile + near + far):
            states[(states == state) & (shortfall <= 1)] = states.max() + 1
    return states
