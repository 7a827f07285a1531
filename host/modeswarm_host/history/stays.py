"""One device's stays, as columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.journal import Stay
from modeswarm_edge.protocol.model import FleetModel

# By an earlier model's fingerprint: those of its modes all of whose samples are now in one mode, and that mode.
Heirs = dict[int, dict[int, int]]


class Stays(NamedTuple):
    """The fields of the journal's `Stay`, in the order of time. `means` are NaN where they are not known."""

    start: np.ndarray
    end: np.ndarray
    mode: np.ndarray
    seconds: np.ndarray
    starts: np.ndarray
    longest: np.ndarray
    means: np.ndarray
    fingerprint: np.ndarray
    is_estimate: np.ndarray  # from a board's snapshots
    is_relabelled: np.ndarray  # another model labelled its samples, so its mode is only that of its means

    @staticmethod
    def of(stays: Sequence[Stay], width: int) -> "Stays":
        figures = [(s.start, s.end, s.mode, s.seconds, s.starts, s.longest, s.fingerprint, False) for s in stays]
        means = [stay.means if len(stay.means) == width else [np.nan] * width for stay in stays]
        return Stays.of_rows(figures, np.reshape(means, (len(stays), width)))

    @staticmethod
    def of_rows(figures: Sequence[tuple], means: np.ndarray) -> "Stays":
        """Each row has a stay's fields in their order, without the means and without the last."""
        start, end, mode, seconds, starts, longest, fingerprint, is_estimate = np.array(figures, float).reshape(-1, 8).T
        mode, starts, fingerprint = (column.astype(np.int64) for column in (mode, starts, fingerprint))
        is_relabelled = np.zeros(len(start), bool)
        return Stays(start, end, mode, seconds, starts, longest, means, fingerprint, is_estimate > 0, is_relabelled)

    @staticmethod
    def joined(parts: Sequence["Stays"]) -> "Stays":
        return Stays(*map(np.concatenate, zip(*parts, strict=True)))

    def as_list(self) -> list[Stay]:
        return [Stay(*row) for row in zip(*(column.tolist() for column in self[:-2]), strict=True)]

    def take(self, rows: np.ndarray) -> "Stays":
        return Stays(*(column[rows] for column in self))

    @property
    def totals(self) -> dict[int, float]:
        """The seconds in each mode."""
        return {mode: float(self.seconds[self.mode == mode].sum()) for mode in np.unique(self.mode).tolist()}

    @property
    def is_single(self) -> np.ndarray:
        """One stay, and no sum of several."""
        shares_its_start = (np.diff(self.start, prepend=-np.inf) == 0) | (np.diff(self.start, append=np.inf) == 0)
        return ~shares_its_start & (self.starts <= 1) & ~self.is_estimate

    def overlaps(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each stay and each period that it touches: the stay, the period, and the seconds that they share."""
        periods = len(edges) - 1
        first = (np.searchsorted(edges, self.start, "right") - 1).clip(0, periods - 1)
        last = (np.searchsorted(edges, self.end, "left") - 1).clip(first, periods - 1)
        owners = np.repeat(np.arange(len(first)), last - first + 1)
        period = first[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        overlaps = np.minimum(self.end[owners], edges[period + 1]) - np.maximum(self.start[owners], edges[period])
        return owners, period, overlaps.clip(0)

    def within(self, start: float, end: float) -> "Stays":
        """A stay that crosses an end is cut there, and keeps its share of the seconds."""
        inside = self.take((self.end > start) & (self.start < end))
        starts, ends = np.maximum(inside.start, start), np.minimum(inside.end, end)
        seconds = inside.seconds * (ends - starts) / np.maximum(inside.end - inside.start, 1e-9)
        return inside._replace(start=starts, end=ends, seconds=seconds, starts=inside.starts * (inside.start >= start))

    def whole(self) -> "Stays":
        """The pieces of each long stay, joined. People count stays so, but the figures of a period need the pieces."""
        if not len(self.start):
            return self
        is_single = self.is_single
        touches = (np.abs(self.start[1:] - self.end[:-1]) < 1e-3) & is_single[1:] & is_single[:-1]
        firsts = np.flatnonzero(~np.r_[False, touches & (np.diff(self.mode) == 0) & (self.starts[1:] == 0)])
        weights = self.seconds[:, None] + 1e-9
        return self.take(firsts)._replace(
            end=np.maximum.reduceat(self.end, firsts),
            seconds=np.add.reduceat(self.seconds, firsts),
            longest=np.maximum.reduceat(self.longest, firsts),
            means=np.add.reduceat(self.means * weights, firsts) / np.add.reduceat(weights, firsts),
            is_relabelled=np.logical_or.reduceat(self.is_relabelled, firsts),
        )

    def laid_over(self, others: "Stays") -> "Stays":
        """These stays, and of the others what lies in the time that these leave free."""
        if not len(self.start) or not len(others.start):
            return self if len(self.start) else others
        ends = np.maximum.accumulate(self.end)
        begins_span = self.start > np.r_[-np.inf, ends[:-1] + 1e-3]
        spans = np.c_[self.start[begins_span], ends[np.r_[begins_span[1:], True]]]
        edges = np.r_[-np.inf, spans.ravel(), np.inf]
        owners, period, overlaps = others.overlaps(edges)
        is_free = (period % 2 == 0) & (overlaps > 1e-3)
        whole, period, overlaps = others.take(owners[is_free]), period[is_free], overlaps[is_free]
        start, share = np.maximum(whole.start, edges[period]), overlaps / (whole.end - whole.start)
        starts = np.where(whole.starts > 1, (whole.starts * share).round(), whole.starts * (start == whole.start))
        free = whole._replace(
            start=start, end=start + overlaps, seconds=whole.seconds * share, starts=starts.astype(int)
        )
        both = Stays.joined([self, free])
        return both.take(np.argsort(both.start, kind="stable")).with_visits_recounted()

    def labelled_by(self, model: FleetModel | None, heirs: Heirs) -> "Stays":
        """A stay of another model has its mode's heir or, if there is none, the mode in which its means now lie."""
        if not model:
            return self
        mode = self.mode.copy()
        is_relabelled = self.fingerprint != model.fingerprint
        for fingerprint in np.unique(self.fingerprint[is_relabelled]).tolist():
            for old, heir in heirs.get(fingerprint, {}).items():
                own = (self.fingerprint == fingerprint) & (self.mode == old)
                mode[own] = heir
                is_relabelled[own] = False
        by_means = is_relabelled & ~np.isnan(self.means).any(axis=1)
        if by_means.any():
            mode[by_means] = assign(self.means[by_means], model)
        labelled = self._replace(mode=mode, is_relabelled=is_relabelled)
        return labelled if (mode == self.mode).all() else labelled.with_visits_recounted()

    def with_visits_recounted(self) -> "Stays":
        """Two stays in a row that are of one mode are one visit, with one start."""
        rows = np.flatnonzero(self.mode != NO_MODE)
        if not len(rows):
            return self
        follows_a_single = np.r_[False, self.is_single[rows[:-1]]] & self.is_single[rows]
        is_same = np.r_[False, np.diff(self.mode[rows]) == 0] & follows_a_single
        starts, longest = self.starts.copy(), self.longest.copy()
        starts[rows] = np.where(follows_a_single, ~is_same, starts[rows])
        totals = np.cumsum(self.seconds[rows])
        before_visit = np.maximum.accumulate(np.where(is_same, 0, totals - self.seconds[rows]))
        longest[rows] = np.where(follows_a_single, totals - before_visit, longest[rows])
        return self._replace(starts=starts, longest=longest)
