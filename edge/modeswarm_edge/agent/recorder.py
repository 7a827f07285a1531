"""Puts one run's samples into its device's archive, under the name of their source."""

import numpy as np
from msgspec.structs import replace

from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Head, Timing, readable
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.stays import STEP_BACK
from modeswarm_edge.parsing.time_faults import LONGEST_SETTING
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.journal import ROUND


class Recorder:
    """A source's name begins with its position, so a later run sorts later. Each lap of a run is a new source.

    A run that goes on with a dated file goes on with its source, so a restart costs no time. Where a source's own clock
    is set back, the machine has lived through both rounds. The second is named as a round of the first, so both count.
    """

    def __init__(self, archive: Archive, instance: str) -> None:
        self.run = f"{archive.end:012x}-{instance}"
        self._archive = archive
        self._began_at = archive.end
        self._lap = 0
        self._source = f"{self.run}.{0:06}"
        self._last: Head | None = None
        self._last_time = -np.inf

    def add(self, samples: Samples, head: Head) -> None:
        """Archive the samples under this head, which has all but the source."""
        channels, timing, offset = head.channels, head.timing, head.offset
        if not self._last and timing == Timing.OWN_DATES and self._began_at:
            samples = self._going_on(samples.take(slice(self._repeats(samples, channels), None)), channels)
        if not len(samples.times):
            return
        if last := self._last:
            has_moved_back = last.timing == timing == Timing.ARRIVAL and offset < last.offset - STEP_BACK
            if has_moved_back or channels != last.channels:
                self._begin_lap()
                self._last_time = -np.inf
        steps = np.diff(samples.times, prepend=self._last_time)
        firsts = sorted({0, *np.flatnonzero(steps < -STEP_BACK).tolist()})
        for first, stop in zip(firsts, [*firsts[1:], None], strict=True):
            if timing == Timing.OWN_DATES and -LONGEST_SETTING <= steps[first] < -STEP_BACK:
                self._source = f"{self._source.partition(ROUND)[0]}{ROUND}{self._archive.end:012x}"
            elif steps[first] < -STEP_BACK:
                self._begin_lap()
            self._last = replace(head, source=self._source)
            self._archive.add(self._last, samples.take(slice(first, stop)))
        self._last_time = float(samples.times[-1])

    def _begin_lap(self) -> None:
        self._lap += 1
        self._source = f"{self.run}.{self._lap:06}"

    def _going_on(self, samples: Samples, channels: tuple[Channel, ...]) -> Samples:
        """Take up the archive's last source, if the first sample says how long the row before it lasted."""
        if not samples.elapsed[:1].any():
            return samples
        for head, (_, [time], _) in self._archive.read(self._began_at - 1, self._began_at):
            step = samples.times[0].round(6) - time
            is_set_back = -LONGEST_SETTING <= step < -STEP_BACK
            if (head.timing, head.channels) == (Timing.OWN_DATES, channels) and (step >= 0 or is_set_back):
                self._source, self._last_time = head.source, time
                # The host may have been told a length already, and a day can only replace what it covers.
                seconds = min(max(samples.elapsed[0], head.last_seconds), np.inf if is_set_back else step)
                return samples._replace(elapsed=np.r_[seconds, samples.elapsed[1:]])
        return samples

    def _repeats(self, samples: Samples, channels: tuple[Channel, ...]) -> int:
        """Count the first samples that the archive has already, as when a file is resumed at its checkpoint's line."""
        times = samples.times.round(6)
        alike = (
            each
            for each in self._archive.listed()
            if (each.head.timing, each.head.channels) == (Timing.OWN_DATES, channels)
            and each.head.start <= times.max()
            and each.head.end >= times.min()
        )
        is_known = np.zeros(len(times), bool)
        for _, (values, known_times, _) in readable(alike):
            rows = np.searchsorted(known_times, times).clip(max=len(known_times) - 1)
            is_same = np.isclose(values[rows], samples.values, rtol=0, atol=0, equal_nan=True).all(axis=1)
            is_known |= (known_times[rows] == times) & is_same
        return len(times) if is_known.all() else int(is_known.argmin())
