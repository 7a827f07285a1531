"""The learner as a program on the board sees it."""

import sys
from array import array

from modeswarm_board import changes, kernel, order
from modeswarm_board.self_test import check_arithmetic

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import micropython

_TOP = (1 << 27) - 1  # readings are spread over 0.._TOP
_MOST_CHANNELS = 32

check_arithmetic()


class DSOS:
    """A stream in, at most `capacity` weighted prototypes out. `ranges` has each channel's lowest and highest reading.

    Whole-number readings and ranges allocate nothing. Floats work too, but MicroPython allocates every float.
    """

    def __init__(self, ranges: list, capacity: int = 64) -> None:
        if not (1 <= len(ranges) <= _MOST_CHANNELS and 16 <= capacity <= 256):
            raise ValueError(f"use 1 to {_MOST_CHANNELS} channels, and a capacity of 16 to 256")
        if not all(0 < high - low < 1e30 for low, high in ranges):
            raise ValueError("a range must be two finite numbers, the lower first")
        self.rejected = 0
        self._lows, self._highs = [low for low, _ in ranges], [high for _, high in ranges]
        spans = [high - low for low, high in ranges]
        self._gains = [_TOP // span if isinstance(span, int) and span <= _TOP else _TOP / span for span in spans]
        self._sample = array("i", [0] * len(ranges))
        self._block = kernel.allocate(len(ranges), capacity)
        self._changes = changes.allocate(len(ranges))
        self._moves = order.allocate_moves(len(ranges))
        self._hops = order.allocate_hops(capacity)

    @micropython.native
    def learn_one(self, x: list) -> None:
        """A reading beyond its range counts as at its end. A sample with a None or a NaN is skipped and counted."""
        sample, gains = self._sample, self._gains  # four at once would allocate a tuple
        lows, highs = self._lows, self._highs
        if len(x) != len(sample):
            raise ValueError("a sample has one reading for each channel")
        for c in range(len(sample)):
            value, low = x[c], lows[c]
            if value is None or not low <= value <= highs[c]:
                if value is None or value - value != 0:
                    self.rejected += 1
                    return
                value = low if value < low else highs[c]
            sample[c] = int((value - low) * gains[c])
        kernel.step(self._block, self._changes, self._moves, self._hops, sample)

    @property
    def samples(self) -> int:
        return kernel.samples(self._block)

    @property
    def weights(self) -> list:
        return [particle[0] for particle in kernel.particles(self._block)]

    @property
    def prototypes(self) -> list:
        """In the readings' units."""
        scales = list(enumerate(self._gains))
        starts = (particle[3] for particle in kernel.particles(self._block))
        return [[self._lows[c] + self._block[at + c] / gain for c, gain in scales] for at in starts]
