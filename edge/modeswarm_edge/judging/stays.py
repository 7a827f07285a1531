"""Cuts a stream of modes into stays, and sums stays up by the period."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.journal import Stay

_GAP = 2.0  # times as long as a sample is known to have lasted: the next one comes after a gap
# A stay has one mean for each channel. So that the energy and the trend of a day are that day's, one that has lasted
# an hour is cut into pieces at every third hour of UTC.
_LONG_SECONDS = 3600.0
_PIECE_SECONDS = 3 * 3600.0


def is_after_gap(intervals: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
    """For each sample, given the time since the one before and how long that one lasted. A step back is a gap too."""
    return (intervals > _GAP * elapsed + 1e-3) | (intervals < -1e-3 - elapsed)


class StayCutter:
    """A sample lasts until the next one, so the stay that is `open` ends at the latest sample.

    `visit` is the mode that the stream was last in. To come back to it after a gap or a stray reading is no start.
    """

    def __init__(self, visit: int = NO_MODE) -> None:
        self.open: Stay | None = None
        self._visit = visit
        self._visit_seconds = 0.0
        self._uncut_start = 0.0  # of the open stay, with its earlier pieces
        self._last_values = np.empty(0)
        self._last_elapsed = 0.0

    def push(self, samples: Samples, modes: np.ndarray, fingerprint: int = 0) -> list[Stay]:
        """Returns the stays that these samples close. One model labels all of a stay, so a new one closes it too."""
        if not len(modes):
            return []
        values, times, elapsed = samples
        if not self.open:
            self._begin(float(times[0]), int(modes[0]), values[0], fingerprint)
            self._uncut_start = float(times[0])
            self._last_values = values[0]
            elapsed = np.r_[0, elapsed[1:]]
        assert self.open
        intervals = np.diff(times, prepend=self.open.end)
        is_gap = is_after_gap(intervals, elapsed)
        is_first = is_gap | (modes != np.r_[self.open.mode, modes[:-1]])  # of a stay
        is_first |= self._begins_piece(times, self.open.end, is_first)
        is_first[0] |= fingerprint != self.open.fingerprint
        # Each sample's `elapsed` belongs to the sample before it, and so to the stay that was open when it came.
        bounds = np.r_[0, np.flatnonzero(is_first[:-1]) + 1]
        seconds = np.add.reduceat(elapsed, bounds).tolist()
        sums = np.add.reduceat(np.vstack([self._last_values, values[:-1]]) * elapsed[:, None], bounds)
        closed = []
        for last, part_seconds, part_sums in zip([*(bounds[1:] - 1), len(modes) - 1], seconds, sums, strict=True):
            stay = self._lengthen(part_seconds, part_sums)
            stay.end = max(stay.start + stay.seconds, stay.end if is_gap[last] else float(times[last]))
            if is_first[last]:
                closed.append(stay)
                self._begin(float(times[last]), int(modes[last]), values[last], fingerprint)
        self._last_values = values[-1].copy()
        self._last_elapsed = float(elapsed[-1])
        return closed

    def finish(self) -> list[Stay]:
        """The last stay of a recording. Its last sample is taken to last as long as the one before."""
        if not self.open:
            return []
        self.open.end += self._last_elapsed
        return [self._lengthen(self._last_elapsed, self._last_values * self._last_elapsed)]

    def _begins_piece(self, times: np.ndarray, before: float, is_first: np.ndarray) -> np.ndarray:
        begins_piece = np.zeros(len(times), bool)
        crossings = np.flatnonzero(np.diff(np.floor(np.r_[before, times] / _PIECE_SECONDS)))
        firsts = np.flatnonzero(is_first)
        starts = np.r_[self._uncut_start, times[firsts]]
        lasted = times[crossings] - starts[np.searchsorted(firsts, crossings, "right")]
        begins_piece[crossings] = lasted >= _LONG_SECONDS
        self._uncut_start = float(starts[-1])
        return begins_piece

    def _begin(self, time: float, mode: int, values: np.ndarray, fingerprint: int) -> None:
        goes_on = mode == self._visit != NO_MODE or (self.open and mode == self.open.mode)
        is_start = not goes_on
        if mode not in (NO_MODE, self._visit):
            self._visit = mode
            self._visit_seconds = 0.0
        self.open = Stay(time, time, mode, 0.0, int(is_start), 0.0, values.tolist(), fingerprint)

    def _lengthen(self, seconds: float, sums: np.ndarray) -> Stay:
        stay = self.open
        assert stay
        if seconds > 0:
            stay.means = ((np.multiply(stay.means, stay.seconds) + sums) / (stay.seconds + seconds)).tolist()
        stay.seconds += seconds
        self._visit_seconds += seconds
        stay.longest = stay.seconds if stay.mode == NO_MODE else self._visit_seconds
        return stay


def summed(stays: list[Stay]) -> list[Stay]:
    """One for each mode, all from the first start to the last end. One model has labelled them all."""
    start = min(stay.start for stay in stays)
    end = max(stay.end for stay in stays)
    sums = []
    for mode in sorted({stay.mode for stay in stays}):
        own = [stay for stay in stays if stay.mode == mode]
        alike = [stay for stay in own if len(stay.means) == len(own[-1].means)]  # the channels may have changed
        means = np.average([stay.means for stay in alike], axis=0, weights=[stay.seconds + 1e-9 for stay in alike])
        seconds = min(sum(stay.seconds for stay in own), end - start)
        starts = sum(stay.starts for stay in own)
        longest = max(stay.longest for stay in own)
        sums.append(Stay(start, end, mode, seconds, starts, longest, means.tolist(), own[0].fingerprint))
    return sums


def summed_by(period: float, stays: Iterable[Stay]) -> list[Stay]:
    """Stays in a row that lie within one period are summed. One that crosses a period's end is left as it is."""

    def place(stay: Stay) -> tuple[float, float, int]:
        first = stay.start // period
        return first, first if stay.end <= (first + 1) * period else stay.end, stay.fingerprint

    return [each for _, run in groupby(stays, place) for each in summed(list(run))]
