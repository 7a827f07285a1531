"""Books amounts to the time that their rows last, so that no kWh is lost or counted twice."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.parsing.schema import ChannelField
from modeswarm_edge.protocol.units import interval_of
from modeswarm_edge.rows.block import Block


class Booking:
    """The latest row waits for the next, which tells how long it has lasted."""

    def __init__(self, channels: Sequence[ChannelField]) -> None:
        self._intervals = np.array([interval_of(each.channel.unit) for each in channels])
        self._is_amount = (self._intervals > 0) | [each.is_meter for each in channels]
        self._waiting: Block | None = None

    def push(self, block: Block, ends_silence: np.ndarray, last_seconds: float | None) -> Block:
        """Return the rows whose length is now known, with their amounts booked.

        `ends_silence` marks the usable rows before which only a meter tells what the machine did.

        `last_seconds` are those of the very last row, once that has come.
        """
        if self._waiting:
            ends_silence = np.r_[np.zeros(self._waiting.usable.sum(), bool), ends_silence]
            block = Block.joined([self._waiting, block])
        usable = np.flatnonzero(block.usable)
        rows, seconds = usable[:-1], block.elapsed[usable[1:]]
        block.rows[np.ix_(rows[ends_silence[1:]], ~self._is_amount)] = np.nan
        ready = len(block.times)
        if len(usable) and last_seconds is None:
            ready = usable[-1]
        elif len(usable):
            rows, seconds = usable, np.r_[seconds, last_seconds]
        # A channel in kWh/15min holds what a row would have used in that time, whatever its own length.
        for place in np.flatnonzero(self._intervals).tolist():
            block.rows[rows[seconds > 0], place] *= self._intervals[place] / seconds[seconds > 0]
        self._waiting = block.take(slice(ready, None))
        return block.take(slice(ready))
