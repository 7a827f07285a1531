"""Finds a few thresholds that tell classes of rows apart, and writes each class as a rule that a person can read."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.conditions import quoted

_LEAST_GAIN = 0.1  # of the purity, for which one more threshold is worth having
_MARGIN_WORTH = 0.25  # of a threshold's gain, that a wide gap around it adds


class Feature(NamedTuple):
    """Stands for a channel, or the difference of two."""

    text: str
    weights: np.ndarray  # of the channels
    spread: float  # over all the fleet's readings
    trust: float = 1.0  # lower for one that may part a few stretches by chance


class Fence(NamedTuple):
    feature: int
    limit: float
    is_above: bool


class _Leaf(NamedTuple):
    rows: np.ndarray
    fences: tuple[Fence, ...]


def channel_features(names: Sequence[str], spreads: np.ndarray, trusts: np.ndarray) -> list[Feature]:
    own = np.eye(len(names))
    return [Feature(quoted(names[c]), own[c], spreads[c], trusts[c]) for c in np.flatnonzero(spreads > 0).tolist()]


def regions(rows: np.ndarray, classes: np.ndarray, features: Sequence[Feature]) -> dict[int, list[tuple[Fence, ...]]]:
    """Return, for each class, the boxes that are its own. Each class weighs the same, however many rows it has."""
    values = rows @ np.transpose([feature.weights for feature in features]).reshape(rows.shape[1], -1)
    kinds, dense, counts = np.unique(classes, return_inverse=True, return_counts=True)
    weights = np.eye(len(kinds))[dense] / counts[dense, None]
    whole = _Leaf(np.arange(len(rows)), ())
    leaves = [(whole, _best_fence(values, weights, whole, features))]
    while len(leaves) < len(kinds) + 3:
        place = max(range(len(leaves)), key=lambda each: leaves[each][1][0])
        leaf, (gain, fence) = leaves[place]
        if gain < _LEAST_GAIN:
            break
        del leaves[place]
        is_above = values[leaf.rows, fence.feature] > fence.limit
        for side in (False, True):
            part = _Leaf(leaf.rows[is_above == side], (*leaf.fences, fence._replace(is_above=side)))
            leaves.append((part, _best_fence(values, weights, part, features)))
    owners = {leaf.fences: int(kinds[weights[leaf.rows].sum(axis=0).argmax()]) for leaf, _ in leaves}
    while twin := next(_twins(owners), None):
        owners[twin[0][:-1]] = owners.pop(twin[0])
        del owners[twin[1]]
    return {kind: [box for box, owner in owners.items() if owner == kind] for kind in set(owners.values())}


def as_text(boxes: Sequence[Sequence[Fence]], features: Sequence[Feature]) -> str:
    def is_empty(box: Sequence[Fence]) -> bool:
        return any(a.feature == b.feature and a.is_above > b.is_above and a.limit >= b.limit for a in box for b in box)

    return " or ".join(" and ".join(_box_texts(box, features)) for box in boxes if not is_empty(box))


def round_between(low: float, high: float) -> float:
    """Return the number with the fewest digits in the middle half."""
    middle, reach = (low + high) / 2, (high - low) / 4
    numbers = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((number for number in numbers if abs(number - middle) <= reach), middle)


def _best_fence(
    values: np.ndarray, weights: np.ndarray, leaf: _Leaf, features: Sequence[Feature]
) -> tuple[float, Fence]:
    """Return the threshold that gains the most in Gini's purity, with its gain.

    Of thresholds that part the rows alike, the one in the widest gap wins.
    """
    best, best_merit = (0.0, Fence(0, 0.0, True)), 0.0
    own = weights[leaf.rows]
    total = own.sum(axis=0)
    for place, feature in enumerate(features):
        order = np.argsort(values[leaf.rows, place], kind="stable")
        ordered = values[leaf.rows[order], place]
        below = np.cumsum(own[order], axis=0)[:-1]
        gains = (_purity(below) + _purity(total - below) - _purity(total)) * (np.diff(ordered) > 0)
        if not len(gains) or gains.max() <= 0:
            continue
        cut = int(gains.argmax())
        low_edge, high_edge = np.quantile(ordered[: cut + 1], 0.9), np.quantile(ordered[cut + 1 :], 0.1)
        margin = (high_edge - low_edge) / feature.spread
        merit = gains[cut] * feature.trust * (1 + _MARGIN_WORTH * margin / (1 + margin))
        if merit > best_merit:
            best, best_merit = (gains[cut], Fence(place, round_between(*ordered[cut : cut + 2].tolist()), True)), merit
    return best


def _purity(weights: np.ndarray) -> np.ndarray:
    return (weights**2).sum(axis=-1) / (weights.sum(axis=-1) + 1e-12)


def _twins(owners: dict[tuple[Fence, ...], int]) -> Iterator[tuple[tuple[Fence, ...], tuple[Fence, ...]]]:
    """Yield the two sides of a threshold, where both are of one class."""
    for box in owners:
        other = (*box[:-1], box[-1]._replace(is_above=False)) if box and box[-1].is_above else None
        if other and owners.get(other) == owners[box]:
            yield box, other


def _box_texts(box: Sequence[Fence], features: Sequence[Feature]) -> Iterator[str]:
    for place in dict.fromkeys(fence.feature for fence in box):
        low = max((each.limit for each in box if each.feature == place and each.is_above), default=None)
        high = min((each.limit for each in box if each.feature == place and not each.is_above), default=None)
        text = features[place].text
        if high is None:
            yield f"{text} > {low:.15g}"
        else:
            yield f"{text} <= {high:.15g}" if low is None else f"{low:.15g} < {text} <= {high:.15g}"
