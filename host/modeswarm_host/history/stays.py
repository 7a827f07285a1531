"""One device's stays, as columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.judging.recognise import assign
from modeswarm_edge.protocol.journal import Stay
from modeswarm_edge.protocol.model import NO_MODE, FleetModel


class Stays(NamedTuple):
    """The fields of the journal's `Stay`, in the order of time. `means` are NaN where they are not known."""

    start: np.ndarray
    end: np.ndarray
    mode: np.ndarray
    seconds: np.ndarray
    starts: np.ndarray
    longest: np.ndarray
    means: np.ndarray
    is_estimate: np.ndarray  # from a board's snapshots

    @staticmethod
    def of(stays: Sequence[Stay], width: int, is_estimate: Sequence[bool] = ()) -> "Stays":
        figures = [(stay.start, stay.end, stay.mode, stay.seconds, stay.starts, stay.longest) for stay in stays]
        start, end, mode, seconds, starts, longest = np.reshape(figures, (-1, 6)).T
        means = [stay.means if len(stay.means) == width else [np.nan] * width for stay in stays]
        return Stays(
            start,
            end,
            mode.astype(int),
            seconds,
            starts.astype(int),
            longest,
            means=np.reshape(means, (len(stays), width)),
            is_estimate=np.array(is_estimate or [False] * len(stays), bool),
        )

    @staticmethod
    def joined(parts: Sequence["Stays"]) -> "Stays":
        return Stays(*map(np.concatenate, zip(*parts, strict=True)))

    def as_list(self) -> list[Stay]:
        return [Stay(*row) for row in zip(*(column.tolist() for column in self[:-1]), strict=True)]

    def take(self, rows: np.ndarray) -> "Stays":
        return Stays(*(column[rows] for column in self))

    @property
    def is_single(self) -> np.ndarray:
        """One stay, and no sum of several."""
        shares_its_start = (np.diff(self.start, prepend=-np.inf) == 0) | (np.diff(self.start, append=np.inf) == 0)
        return ~shares_its_start & (self.starts <= 1) & ~self.is_estimate

    def labelled_by(self, model: FleetModel | None) -> "Stays":
        """The modes may have split or merged since, so each stay gets the mode in which its means now lie."""
        known = ~np.isnan(self.means).any(axis=1)
        if not model or not known.any():
            return self
        found = np.full(len(known), NO_MODE)
        found[known] = assign(self.means[known], model)
        mode = np.where(found == NO_MODE, self.mode, found)
        return self if (mode == self.mode).all() else self._with_modes(mode)

    def _with_modes(self, mode: np.ndarray) -> "Stays":
        """Two stays in a row that are now of one mode are one visit, with one start."""
        rows = np.flatnonzero(mode != NO_MODE)
        follows_a_single = np.r_[False, self.is_single[rows[:-1]]] & self.is_single[rows]
        is_same = np.r_[False, np.diff(mode[rows]) == 0] & follows_a_single
        starts, longest = self.starts.copy(), self.longest.copy()
        starts[rows] = np.where(follows_a_single, ~is_same, starts[rows])
        totals = np.cumsum(self.seconds[rows])
        before_visit = np.maximum.accumulate(np.where(is_same, 0, totals - self.seconds[rows]))
        longest[rows] = np.where(follows_a_single, totals - before_visit, longest[rows])
        return self._replace(mode=mode, starts=starts, longest=longest)
