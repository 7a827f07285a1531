"""Reduces stays to the two sides of the tree of modes, which are rest and running."""

from collections.abc import Collection

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.stays import Stays, visit_seconds

RESTING, RUNNING = 0, 1


def by_side(stays: Stays, resting: Collection[int]) -> Stays:
    """Return the stays with RESTING and RUNNING for their modes. Only a change of side is then a start."""
    sides = np.where(stays.mode == NO_MODE, NO_MODE, np.where(np.isin(stays.mode, list(resting)), RESTING, RUNNING))
    starts, longest, rows = stays.starts.copy(), stays.longest.copy(), np.flatnonzero(sides != NO_MODE)
    is_change = np.diff(sides[rows], prepend=NO_MODE) != 0
    starts[rows] = is_change & (stays.starts[rows] > 0)
    longest[rows] = visit_seconds(stays.seconds[rows], is_change, before=0.0)
    if stays.is_sum.any():  # their order is lost, but each rest is followed by one run
        of_rest, of_runs = (stays.starts * (stays.is_sum & (sides == side)) for side in (RESTING, RUNNING))
        scaled = np.diff(np.round(np.cumsum(of_runs) * min(1, of_rest.sum() / max(1, of_runs.sum()))), prepend=0)
        starts = np.where(stays.is_sum, of_rest + scaled.astype(int), starts)
        longest = np.where(stays.is_sum, stays.longest, longest)
    return stays._replace(mode=sides, starts=starts, longest=longest)
