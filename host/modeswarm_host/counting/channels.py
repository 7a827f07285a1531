"""Chooses the channels that are used to find the modes. The others only drift or follow, as the weather does."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.parameters import Parameters

_DEVICES_ASKED = 50
_GRAIN = 0.05  # spreads; it keeps a level with no noise from having no width


def switching_channels(summaries: Sequence[Summary], parameters: Parameters) -> np.ndarray:
    """Return which channels move suddenly, or stay on a few levels. Without evidence, all."""
    asked = [summary for summary in summaries if summary.evidence]
    asked = asked[:: 1 + len(asked) // _DEVICES_ASKED]
    if not asked:
        return np.ones(len(summaries[0].jitters), bool)
    suddenness = np.median([summary.evidence.suddenness for summary in asked if summary.evidence], axis=0)
    switching = suddenness >= parameters.min_suddenness
    for c in np.flatnonzero(~switching):
        widths = [filled_width(each.prototypes[:, c], each.spreads[:, c] ** 2, each.weights) for each in asked]
        switching[c] = np.median(widths) < parameters.level_width
    return switching


def filled_width(means: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> float:
    """Return how much of its spread a channel's values fill: 1 for a bell curve, and near 0 for a few sharp levels."""
    shares = weights / weights.sum()
    offsets = means - shares @ means
    spread = np.sqrt(shares @ (offsets**2 + variances))
    if not spread:
        return 1.0
    offsets = offsets / spread
    widths = variances / spread**2 + _GRAIN**2
    joint = widths[:, None] + widths
    overlap = shares @ (np.exp(-0.5 * (offsets[:, None] - offsets) ** 2 / joint) / np.sqrt(joint)) @ shares
    return float(1 / (overlap * np.sqrt(2)))
