"""Cuts a stream of labelled samples into stays, and those at the quarters of an hour."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from modeswarm_edge.features.silences import Silences
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.cutting import Pieces, pieces_of
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.stays import TOUCH, Stays, visit_seconds

STEP_BACK = (
    60.0  # seconds; a clock that goes back by more begins a new lap, and one that goes back by less stands still
)
_NO_SAMPLE = -2  # stands for the mode before the first sample


@dataclass
class StayCutter:
    """A sample lasts until the next one, so the latest is held back. The fields are plain, to be stored."""

    time: float | None = None  # of the sample that is held back
    mode: int = NO_MODE
    values: list[float] = field(default_factory=list)
    last_mode: int = _NO_SAMPLE  # of the latest stay
    visit: int = NO_MODE  # the latest mode. To come back to it after a gap or a stray reading is no start.
    visit_seconds: float = 0.0
    stray_seconds: float = 0.0  # of the latest stay in no mode
    silences: Silences = field(default_factory=Silences)

    def push(self, samples: Samples, modes: np.ndarray, channels: Sequence[Channel] = ()) -> Stays:
        """Return the stays up to the last of these samples. `Stays.whole` joins what two calls have cut apart."""
        values, times, elapsed = samples
        if not len(times):
            return Stays.empty(values.shape[1])
        ends_silence = self.silences.ended_by(samples, channels)
        if self.time is None:
            first, others, elapsed = values[0], values[1:], elapsed[1:]
        else:
            first, others = np.array(self.values, float), values
            times, modes = np.concatenate([[self.time], times]), np.concatenate([[self.mode], modes])
        times = _never_falling(times.round(6))
        self.time, self.mode, self.values = float(times[-1]), int(modes[-1]), values[-1].tolist()
        begins, ends, intervals = times[:-1], times[1:], np.diff(times)
        if not (is_followed := (intervals >= 0) & (intervals <= elapsed + TOUCH)).all():
            ends = np.where(is_followed, ends, (begins + elapsed).round(6))
        if ends_silence.any():
            modes = np.where(np.r_[ends_silence, False][-len(modes) :], NO_MODE, modes)
        return self._stays_of(pieces_of(begins, ends, modes[:-1], first, others))

    def finish(self, seconds: float) -> Stays:
        """Return the stay of the last sample of a source, which lasts so long."""
        time, self.time = self.time, None
        if time is None or not seconds:
            return Stays.empty(len(self.values))
        ends, values = np.array([round(time + seconds, 6)]), np.array([self.values], float)
        return self._stays_of(pieces_of(np.array([time]), ends, np.array([self.mode]), values[0], values[1:]))

    def _stays_of(self, pieces: Pieces) -> Stays:
        start, end, mode, means, mean_squares = pieces
        if not len(start):
            return Stays.empty(means.shape[1])
        variances = mean_squares - means**2
        spreads = np.sqrt(np.where(variances > 1e-13 * means**2, variances, 0))  # less is the rounding of a constant
        starts, longest = self._visits(mode, end - start)
        return Stays.of(start, end, mode, means, starts=starts, longest=longest, spreads=spreads)

    def _visits(self, modes: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each stay is a start, and how long its visit has lasted."""
        is_start, longest = modes != np.r_[self.last_mode, modes[:-1]], np.empty(len(modes))
        self.last_mode = int(modes[-1])
        if len(strays := np.flatnonzero(modes == NO_MODE)):
            longest[strays] = visit_seconds(seconds[strays], is_start[strays], self.stray_seconds)
            self.stray_seconds = float(longest[strays[-1]])
        if len(rows := np.flatnonzero(modes != NO_MODE)):
            is_start[rows] = modes[rows] != np.r_[self.visit, modes[rows[:-1]]]
            longest[rows] = visit_seconds(seconds[rows], is_start[rows], self.visit_seconds)
            self.visit, self.visit_seconds = int(modes[rows[-1]]), float(longest[rows[-1]])
        return is_start.astype(np.int64), longest


def _never_falling(times: np.ndarray) -> np.ndarray:
    """Return the times, each raised to the latest before it in its lap."""
    steps = np.diff(times)
    if (steps >= 0).all():
        return times
    order = np.argsort(times, kind="stable")
    laps = np.r_[0, np.cumsum(steps < -STEP_BACK)]
    return times[order[np.maximum.accumulate(laps * len(times) + np.argsort(order)) % len(times)]]
