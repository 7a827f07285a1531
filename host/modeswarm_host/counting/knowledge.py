"""Applies what the user knows to the modes that were found."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_host.counting.cells import bisect
from modeswarm_host.counting.grouping import OUTLIER
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.settings import Knowledge, Place


def apply_knowledge(
    knowledge: Knowledge,
    channels: Sequence[str],
    pooled: PooledPrototypes,
    labels: np.ndarray,
    finer_levels: Sequence[np.ndarray],
) -> tuple[np.ndarray, dict[int, str]]:
    """The new labels, and the rules' names by a point of each rule's mode. What names a lost channel is passed over.

    `finer_levels` begin with the next finer one.
    """
    labels = labels.copy()
    for place in knowledge.splits:
        if (point := _nearest_point(place, channels, pooled, labels)) is not None:
            _split(labels, labels == labels[point], pooled, finer_levels)
    for places in knowledge.merges:
        points = [point for place in places if (point := _nearest_point(place, channels, pooled, labels)) is not None]
        if points:
            labels[np.isin(labels, labels[points])] = labels[points[0]]

    names = {}
    found = labels.copy()
    is_ruled = np.zeros(len(labels), bool)
    for rule in knowledge.rules:
        with suppress(Refusal):
            members = rule.holds(channels, pooled.physical_points) & ~is_ruled
            if members.any():
                labels[members] = labels.max() + 1
                is_ruled |= members
                names[int(members.argmax())] = rule.name
    for mode in np.unique(found[is_ruled & (found != OUTLIER)]):  # a rule may leave a mere rim of a mode
        if pooled.weights[labels == mode].sum() < 0.05 * pooled.weights[found == mode].sum():
            ruled = is_ruled & (found == mode)
            labels[labels == mode] = np.bincount(labels[ruled], pooled.weights[ruled]).argmax()
    return labels, names


def _nearest_point(place: Place, channels: Sequence[str], pooled: PooledPrototypes, labels: np.ndarray) -> int | None:
    values = {name.casefold(): value for name, value in place.items()}
    known = [c for c, name in enumerate(channels) if name.casefold() in values and pooled.has_say[c]]
    if not known:
        return None
    wanted = np.array([values[channels[c].casefold()] for c in known])
    distances = (((pooled.physical_points[:, known] - wanted) / pooled.unit[known]) ** 2).sum(axis=1)
    return int(np.where(labels == OUTLIER, np.inf, distances).argmin())


def _split(
    labels: np.ndarray, members: np.ndarray, pooled: PooledPrototypes, finer_levels: Sequence[np.ndarray]
) -> None:
    """As the next level that parts the mode does; or else across its longest reach."""
    for level in finer_levels:
        weights = np.bincount(level[members] - OUTLIER, pooled.weights[members], minlength=3)[1:]
        second = np.argsort(-weights, kind="stable")[1]
        if weights[second] > 0.05 * weights.sum():
            labels[members & (level == second)] = labels.max() + 1
            return
    halves = bisect(pooled.with_say().points[members], 2)
    labels[np.flatnonzero(members)[halves == 1]] = labels.max() + 1
