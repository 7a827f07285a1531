"""Finds where a mode could be split in two, on one channel and in the engineer's own units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from modeswarm_host.counting.cells import moments
from modeswarm_host.counting.count import Count
from modeswarm_host.counting.fences import Fence, as_text, channel_features, regions, round_between
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.teaching import stand_ins
from modeswarm_host.counting.valley import valleys_along

_OFFERED = 3  # for each mode
_MOST_CHANNELS = 24  # that are tried
_MOST_MODES = 24
_BLUR = 0.03  # of a mode's range in a channel
_LEAST_SHARE = 0.02  # of its mode, on each side


@dataclass(frozen=True)
class Cut:
    """Describes one way to split a mode.

    `when` is the rule for the smaller side. `share` is that side's, of all the time.
    """

    label: int
    channel: str
    limit: float
    when: str
    share: float
    visits: int
    merit: float


def find_cuts(count: Count, channels: Sequence[str]) -> list[Cut]:
    """Return where the modes could be split, the best place first."""
    pooled = count.pooled
    labels = [label for label in np.unique(count.labels).tolist() if label >= 0][:_MOST_MODES]
    rows = {label: stand_ins(pooled, count.labels == label)[:100] for label in labels}
    features = channel_features(channels, pooled.spreads * pooled.unit, np.where(pooled.has_say, 1, 0.5))
    features = sorted(features, key=lambda feature: -feature.trust)[:_MOST_CHANNELS]
    places = [int(feature.weights.argmax()) for feature in features]
    if not features:
        return []
    boxes = regions(np.vstack(list(rows.values())), np.repeat(labels, 100), features)
    cuts = []
    for label in set(labels) & boxes.keys() - count.edited.rule_names.keys():
        members = count.labels == label
        found = (max(_cuts_of(pooled, members, c), default=(0.0, 0.0)) for c in places)
        for (merit, limit), place in sorted(zip(found, range(len(places)), strict=True), reverse=True)[:_OFFERED]:
            is_above = pooled.physical_points[:, places[place]] > limit
            takes_above = bool(pooled.weights[members & is_above].sum() < pooled.weights[members].sum() / 2)
            side = members & (is_above == takes_above)
            when = as_text([(*box, Fence(place, limit, takes_above)) for box in boxes[label]], features)
            visits = pooled.hops.counts[side[pooled.hops.ends].sum(axis=1) == 1].sum() / 2
            share = float(pooled.weights[side].sum() / pooled.weights.sum())
            if merit and share and when:
                cuts.append(Cut(label, channels[places[place]], limit, when, round(share, 4), round(visits), merit))
    return sorted(cuts, key=lambda cut: -cut.merit)


def _cuts_of(pooled: PooledPrototypes, members: np.ndarray, c: int) -> Iterator[tuple[float, float]]:
    """Yield the merit and the limit of each valley, and of the mean, which serves where there is none."""
    points, variances, weights = pooled.points[members], pooled.variances[members], pooled.weights[members]
    low, high = np.quantile(points[:, c], [0.002, 0.998], weights=weights, method="inverted_cdf")
    if high - low <= 1e-9:
        return
    blurs = variances[:, c] + (_BLUR * (high - low)) ** 2
    valleys = zip(*valleys_along(points[:, c], blurs, weights, low, high), strict=True)
    for place, depth in [*valleys, (weights @ points[:, c] / weights.sum(), 0.05)]:
        is_above = points[:, c] > place
        share = weights[is_above].sum() / weights.sum()
        if min(share, 1 - share) >= _LEAST_SHARE:
            means, spreads, _ = moments(is_above.astype(int), points, variances, weights)
            gaps = (means[1] - means[0]) ** 2
            channels_changed = (gaps / (gaps + 2 * spreads.sum(axis=0) + 0.1 * pooled.spreads**2 + 1e-30)).sum()
            size = np.sqrt(min(share, 1 - share) * weights.sum() / pooled.weights.sum())
            edges = pooled.origin[c] + pooled.unit[c] * (place + _BLUR * (high - low) * np.array([-1, 1]))
            yield float(min(depth, 3) * channels_changed * size), round_between(*edges.tolist())
