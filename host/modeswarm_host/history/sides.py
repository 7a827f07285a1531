"""Reduces stays to the two sides of the tree of modes, which are rest and running."""

from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.stays import Stays, visit_seconds

RESTING, RUNNING = 0, 1


class Line(NamedTuple):
    """Parts rest from running: by the modes that rest and, for time in no mode, by the power if that is the load."""

    resting: frozenset[int]
    kilowatts: float = np.nan

    def sides_of(self, stays: Stays) -> np.ndarray:
        is_in_mode = stays.mode != NO_MODE
        rests = np.where(is_in_mode, np.isin(stays.mode, list(self.resting)), stays.kilowatts <= self.kilowatts)
        is_told = is_in_mode | ~(np.isnan(stays.kilowatts - self.kilowatts) | stays.is_sum)
        return np.where(is_told, np.where(rests, RESTING, RUNNING), NO_MODE)


def by_side(stays: Stays, line: Line) -> Stays:
    """Return the stays with RESTING and RUNNING for their modes. Only a change of side is then a start."""
    sides = line.sides_of(stays)
    starts, longest, rows = stays.starts.copy(), stays.longest.copy(), np.flatnonzero(sides != NO_MODE)
    is_change = np.diff(sides[rows], prepend=NO_MODE) != 0
    starts[rows] = is_change & ((stays.starts[rows] > 0) | np.r_[False, stays.mode[rows] == NO_MODE][:-1])
    longest[rows] = visit_seconds(stays.seconds[rows], is_change, before=0.0)
    if stays.is_sum.any():  # their order is lost, but each rest is followed by one run
        of_rest, of_runs = (stays.starts * (stays.is_sum & (sides == side)) for side in (RESTING, RUNNING))
        scaled = np.diff(np.round(np.cumsum(of_runs) * min(1, of_rest.sum() / max(1, of_runs.sum()))), prepend=0)
        starts = np.where(stays.is_sum, of_rest + scaled.astype(int), starts)
        longest = np.where(stays.is_sum, stays.longest, longest)
    return stays._replace(mode=sides, starts=starts, longest=longest)
