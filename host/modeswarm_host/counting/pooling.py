"""Pools the devices' prototypes into one set of weighted points on a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from modeswarm_edge.kernels.distances import nearest_of
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.cells import bisect, moments
from modeswarm_host.counting.parameters import Parameters

_MOST_POINTS = 2000
_DEVICES_WITH_HOPS = 500  # more would only cost time
_ROUNDING = 2e-4  # of an offset from the median; a snapshot resolves nothing finer


class Hops(NamedTuple):
    """Holds one entry for each pair of points between which a device's stream has passed."""

    devices: np.ndarray
    ends: np.ndarray  # (m, 2)
    counts: np.ndarray


class DeviceShares(NamedTuple):
    """Holds one entry for each prototype: its point, its device, and its share of that device's samples."""

    points: np.ndarray
    devices: np.ndarray
    shares: np.ndarray
    device_count: int

    def summed(self, labels: np.ndarray, count: int) -> np.ndarray:
        """Return each device's share in each of `count` groups of points. A point labelled -1 is in none."""
        places = (labels[self.points] + 1) * self.device_count + self.devices
        return np.bincount(places, self.shares, (count + 1) * self.device_count).reshape(count + 1, -1)[1:]

    def of_some(self, most: int) -> "DeviceShares":
        """Return the shares of at most so many devices, taken at even steps."""
        step = 1 + self.device_count // most
        taken = self.devices % step == 0
        count = len(range(0, self.device_count, step))
        return DeviceShares(self.points[taken], self.devices[taken] // step, self.shares[taken], count)


@dataclass(frozen=True)
class PooledPrototypes:
    """Holds all the devices' prototypes on a common scale.

    Points, variances, jitters and spreads are in each channel's `unit`, from `origin`.
    """

    points: np.ndarray
    variances: np.ndarray
    sample_variances: np.ndarray  # the same, without the blur that the count adds
    weights: np.ndarray
    device_shares: DeviceShares
    hops: Hops
    leaps: np.ndarray  # how often a device has come to each point by a leap, on average
    seconds: float  # of a device, on average; 0 without times
    jitters: np.ndarray  # infinite where samples count as independent
    spreads: np.ndarray
    has_say: np.ndarray  # for each channel
    places: np.ndarray  # of the channels, among all the group's
    origin: np.ndarray
    unit: np.ndarray
    steps: np.ndarray  # of each channel's converter, in its own unit
    point_of: np.ndarray  # for each prototype of each device, its point; -1 if it was set aside

    @property
    def physical_points(self) -> np.ndarray:
        return self.origin + self.points * self.unit

    def with_say(self) -> "PooledPrototypes":
        """Return only the channels that are used to find the modes. Where none is, one constant channel stands in."""
        if not self.has_say.any():
            flat = np.zeros((len(self.points), 1))
            return replace(self._of_channels([0]), points=flat, variances=flat, sample_variances=flat, spreads=flat[0])
        return self._of_channels(np.flatnonzero(self.has_say).tolist())

    def _of_channels(self, places: list[int]) -> "PooledPrototypes":
        return replace(
            self,
            points=self.points[:, places],
            variances=self.variances[:, places],
            sample_variances=self.sample_variances[:, places],
            jitters=self.jitters[places],
            spreads=self.spreads[places],
            has_say=self.has_say[places],
            places=self.places[places],
            origin=self.origin[places],
            unit=self.unit[places],
            steps=self.steps[places],
        )


def pool(
    summaries: Sequence[Summary], kept: np.ndarray, may_have_say: np.ndarray, parameters: Parameters
) -> PooledPrototypes:
    """Pool the devices' prototypes. `kept` has a flag for each prototype of each device."""
    sizes = [len(summary.weights) for summary in summaries]
    totals = np.array([summary.weights.sum() for summary in summaries])
    devices = np.repeat(np.arange(len(summaries)), sizes)[kept]
    means = np.concatenate([summary.prototypes for summary in summaries])[kept]
    spreads = np.concatenate([summary.spreads for summary in summaries])[kept]
    leaps = np.concatenate([summary.leaps for summary in summaries])[kept]
    shares = np.concatenate([summary.weights for summary in summaries])[kept] / totals[devices]
    loudest = parameters.loudest_device * np.quantile(totals, 0.5, method="lower")
    weights = shares * np.minimum(totals, loudest)[devices]

    # Medians set the scale, so that one device gone wild cannot.
    jitters = _typical([summary.jitters for summary in summaries], otherwise=np.inf)
    steps = _typical([summary.steps for summary in summaries], otherwise=0)
    grain = np.median([summary.weights @ summary.spreads for summary in summaries] / totals[:, None], axis=0)
    origin = np.median(means, axis=0)
    offsets = means - origin
    variances = spreads**2 + (parameters.dither * steps) ** 2
    deviation = np.median(np.abs(offsets), axis=0)
    mass = weights / weights.sum()
    spread = np.sqrt(mass @ (offsets - mass @ offsets) ** 2 + mass @ variances)
    varies = spread > 1e-13 * np.abs(origin) + 1e-30
    unit = np.minimum(parameters.jitters_a_unit * np.maximum(jitters, grain), spread)
    unit = np.where(varies, np.maximum.reduce([unit, 2 * steps, _ROUNDING * spread]), 1.0)
    jitters = jitters * (1 + (mass @ leaps / parameters.leaping_share) ** 2)

    variances += _ROUNDING**2 * (offsets**2 + deviation**2)
    variances *= varies / unit**2
    points = offsets * (varies / unit)
    has_say = may_have_say & varies
    cells = _cells(points[:, has_say] if has_say.any() else points)
    point_of = np.full(len(kept), -1)
    point_of[kept] = cells
    _, sample_variances, _ = moments(cells, points, (spreads * varies / unit) ** 2, weights)
    points, variances, weights = moments(cells, points, variances, weights)
    prototypes = (np.concatenate([summary.prototypes for summary in summaries]) - origin) * (varies / unit)
    stations = _with_transitions(point_of, prototypes, points)
    return PooledPrototypes(
        points=points,
        variances=variances,
        sample_variances=sample_variances,
        weights=weights,
        device_shares=DeviceShares(cells, devices, shares, len(summaries)),
        hops=_pool_hops(summaries, np.split(stations, np.cumsum(sizes)[:-1]), parameters),
        leaps=np.bincount(cells, leaps * shares * totals[devices]) / len(summaries),
        seconds=sum(float(each.evidence.seconds.sum()) for each in summaries if each.evidence) / len(summaries),
        jitters=jitters / unit,
        spreads=spread / unit * varies,
        has_say=has_say,
        places=np.arange(len(origin)),
        origin=origin,
        unit=unit,
        steps=steps,
        point_of=point_of,
    )


def _typical(rows: list[np.ndarray], otherwise: float) -> np.ndarray:
    """Return the median over the devices that have a figure."""
    return np.ma.median(np.ma.masked_equal(rows, 0), axis=0).filled(otherwise)


def _cells(points: np.ndarray) -> np.ndarray:
    if len(points) > _MOST_POINTS:
        return bisect(points, _MOST_POINTS)
    # One each, but sorted, so that the order of devices and channels does not reach the swarm.
    return np.argsort(np.argsort((points**2).sum(axis=1), kind="stable"))


def _with_transitions(point_of: np.ndarray, prototypes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Give the hops of fleeting prototypes to their neighbours.

    A fleeting prototype among the modes is a step on the way between two, so its hops go to the nearest point.
    """
    margin = 0.1 * np.ptp(points, axis=0) + 1
    is_among = ((prototypes > points.min(axis=0) - margin) & (prototypes < points.max(axis=0) + margin)).all(axis=1)
    passing = (point_of < 0) & is_among
    stations = point_of.copy()
    stations[passing] = nearest_of(prototypes[passing], points)
    return stations


def _pool_hops(summaries: Sequence[Summary], points_of: list[np.ndarray], parameters: Parameters) -> Hops:
    parts = [Hops(np.empty(0, int), np.empty((0, 2), int), np.empty(0))]
    for device in range(0, len(summaries), 1 + len(summaries) // _DEVICES_WITH_HOPS):
        evidence = summaries[device].evidence
        if evidence and evidence.restlessness < parameters.restlessness:
            pairs = points_of[device][evidence.hop_pairs]
            known = (pairs >= 0).all(axis=1)
            parts.append(Hops(np.full(known.sum(), device), pairs[known], evidence.hop_counts[known]))
    return Hops(*map(np.concatenate, zip(*parts, strict=True)))
