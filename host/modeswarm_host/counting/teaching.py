"""Makes rules from the stretches that the user has marked. What nobody marked keeps the mode that was found."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from modeswarm_edge.kernels.distances import nearest_of
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.conditions import quoted
from modeswarm_host.counting.count import Count
from modeswarm_host.counting.fences import Feature, as_text, channel_features, regions
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.settings import Rule, TaughtRule

_MOST_ROWS = 2000  # of a mode's examples
_STAND_INS = 300  # rows that stand for a state
_EXAMPLES_A_STAND_IN = 6  # so that the examples overrule the count, where they differ
_MOST_PAIRED = 12  # channels whose differences are tried
_DOUBT = 0.85  # of a difference, or a channel that drifts: those part a few stretches by chance more often
_MARKED = 0.1  # of a mode's examples that must lie in a state, for it to count as marked
_MINOR = 0.5  # of a state; examples that are like more of it mean all of it
_BESIDE = 0.2  # of the samples that are like the examples: with more right beside them, they do not stand apart


def taught_rules(examples: Mapping[str, np.ndarray], channels: Sequence[Channel], count: Count) -> list[Rule]:
    """Make a rule for each marked mode.

    `examples` has the marked rows, by the name of their mode. One that nothing tells apart yet gets no rule.
    """
    pooled = count.pooled
    marked = [rows[:: 1 + len(rows) // _MOST_ROWS] for rows in examples.values()]
    features = _features(channels, pooled, np.vstack(marked))
    classes = _classes(marked, pooled, count.edited.counted, features)
    found = regions(np.vstack(classes), np.repeat(range(len(classes)), list(map(len, classes))), features)
    boxes = {name: found.get(place, []) for place, name in enumerate(examples)}
    return [TaughtRule(name, as_text(own, features)) for name, own in boxes.items() if any(own)]


def stand_ins(pooled: PooledPrototypes, members: np.ndarray) -> np.ndarray:
    """Draw rows that are spread as the samples of these points are."""
    rng, weights = np.random.default_rng(0), pooled.weights * members
    points = rng.choice(len(weights), _STAND_INS, p=weights / weights.sum())
    blur = np.sqrt(pooled.variances[points]) * rng.uniform(-1, 1, (_STAND_INS, len(pooled.unit)))
    return pooled.physical_points[points] + blur * pooled.unit


def _classes(
    marked: list[np.ndarray], pooled: PooledPrototypes, states: np.ndarray, features: list[Feature]
) -> list[np.ndarray]:
    """Return the rows of each marked mode, and then those of each state that nobody marked.

    A few stretches also differ in the weather, or the time of day. So where a mode's examples stand for whole states,
    rows of those join them, and the rule must hold for these too.
    """
    points, gains = pooled.physical_points, pooled.has_say / pooled.unit
    inside = np.flatnonzero(states >= 0)
    homes = [states[inside[nearest_of(rows * gains, points[inside] * gains)]] for rows in marked]
    meant = np.zeros((len(marked), len(states)), bool)  # for each mode, the points that its examples stand for
    unmarked = []
    for state in np.unique(states[inside]).tolist():
        owners = [mode for mode, home in enumerate(homes) if np.mean(home == state) > _MARKED]
        rest = states == state
        if len(owners) == 1:
            [mode] = owners
            is_whole_fleet = len(marked) == 1 and bool(rest.all())  # which the user cannot mean to name
            rest &= _unlike(marked[mode][homes[mode] == state], pooled, rest, features, must_part=is_whole_fleet)
            meant[mode] |= (states == state) & ~rest.any()
        if len(owners) < 2 and rest.any():
            unmarked.append(stand_ins(pooled, rest))
    return [_with_stand_ins(rows, pooled, own) for rows, own in zip(marked, meant, strict=True)] + unmarked


def _with_stand_ins(rows: np.ndarray, pooled: PooledPrototypes, members: np.ndarray) -> np.ndarray:
    if not members.any():
        return rows
    places = np.linspace(0, len(rows) - 1, _EXAMPLES_A_STAND_IN * _STAND_INS).round().astype(int)
    return np.vstack([rows[places], stand_ins(pooled, members)])


def _unlike(
    rows: np.ndarray, pooled: PooledPrototypes, members: np.ndarray, features: list[Feature], must_part: bool
) -> np.ndarray:
    """Return the points of a state that the examples in it are not meant for.

    There are none, unless some feature sets the examples apart. A short stretch covers little of any drift, but
    there the state goes on right beside it.
    """
    axes = np.array([feature.weights for feature in features]).T
    low, high = np.quantile(rows @ axes, [0.02, 0.98], axis=0)
    reach = (high - low) / 2 + 2 * np.sqrt(pooled.variances * pooled.unit**2 @ axes**2)
    beyond = np.maximum(low - pooled.physical_points @ axes, pooled.physical_points @ axes - high)
    weights = pooled.weights * members / pooled.weights[members].sum()
    alike, beside = weights @ (beyond <= reach), weights @ ((beyond > reach) & (beyond <= 2 * reach))
    is_apart = (alike < _MINOR) & (beside < _BESIDE * alike)
    best = np.where(is_apart, alike, 1 + alike).argmin()
    return (beyond > reach)[:, best] & (is_apart[best] or must_part)


def _features(channels: Sequence[Channel], pooled: PooledPrototypes, marked: np.ndarray) -> list[Feature]:
    names = [channel.name for channel in channels]
    points, spreads = pooled.physical_points, pooled.spreads * pooled.unit
    features = channel_features(names, spreads, np.where(pooled.has_say, 1, _DOUBT))
    own = np.eye(len(names))
    for a, b in combinations(np.flatnonzero(spreads > 0).tolist() if len(names) <= _MOST_PAIRED else (), 2):
        overlap = min(points[:, [a, b]].max(axis=0)) > max(points[:, [a, b]].min(axis=0))
        if channels[a].unit == channels[b].unit and overlap and max(spreads[[a, b]]) < 3 * min(spreads[[a, b]]):
            spread = float(np.sqrt(np.cov(points[:, a] - points[:, b], aweights=pooled.weights, ddof=0)))
            text = f"{quoted(names[a])} - {quoted(names[b])}"
            features.append(Feature(text, own[a] - own[b], max(spread, 0.5 * spreads[a]), _DOUBT))
    return features
