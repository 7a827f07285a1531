"""Gives a board's program the learner, as the class `DSOS`."""

import sys
from array import array

from modeswarm_board import changes, hops, kernel
from modeswarm_board.kernel import step
from modeswarm_board.self_test import check_arithmetic

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import micropython, ptr32

_TOP = (1 << 27) - 1  # readings are spread over 0.._TOP
_MOST_CHANNELS = 32
_OFFSET, _BITS = 1 << 28, 29  # a whole number is small if it fits in these bits, once the offset is added
_length_of, _type_of, _Whole = len, type, int  # MicroPython finds a module's names far sooner than the built-in ones

check_arithmetic()


def _whole_ranges(lows: list, spans: list, gains: list) -> array:
    """Return the number of channels and then each one's range and gain, or just 0 unless all are small and whole."""
    words = [word for c in range(len(lows)) for word in (lows[c] + _OFFSET, spans[c], gains[c])]
    are_small = all(isinstance(word, int) and not word >> _BITS for word in words)
    words.insert(0, len(lows))
    return array("i", words if are_small else [0])


@micropython.viper
def _spread_whole_numbers(x: object, whole_ranges: object, sample: object) -> bool:
    """Fill the sample in machine words if the ranges and the readings are small whole numbers. Say whether they are."""
    ranges = ptr32(whole_ranges)
    spread = ptr32(sample)
    width = ranges[0]
    if width == 0 or int(_length_of(x)) != width:
        return False
    type_of = _type_of
    whole = _Whole
    offset = _OFFSET
    bits = _BITS
    for c in range(width):
        reading = x[c]
        if type_of(reading) is not whole:
            return False
        reading += offset
        if reading >> bits:
            return False
        above = int(reading) - ranges[3 * c + 1]
        span = ranges[3 * c + 2]
        spread[c] = (0 if above < 0 else span if above > span else above) * ranges[3 * c + 3]
    return True


class DSOS:
    """Summarises a stream as at most `capacity` prototypes. `ranges` has each channel's lowest and highest reading.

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
        self._whole_ranges = _whole_ranges(self._lows, spans, self._gains)
        self._sample = array("i", [0] * len(ranges))
        self._block = kernel.allocate(len(ranges), capacity)
        self._changes = changes.allocate(len(ranges))
        self._moves = changes.allocate_moves(len(ranges))
        self._hops = hops.allocate(capacity)

    @micropython.native
    def learn_one(self, x: list) -> None:
        """Learn a sample. A reading beyond its range counts as at its end. A sample with a None or a NaN is skipped."""
        if _spread_whole_numbers(x, self._whole_ranges, self._sample) or self._spread(x):
            step(self._block, self._changes, self._moves, self._hops, self._sample)
        else:
            self.rejected += 1

    @micropython.native
    def _spread(self, x: list) -> bool:
        """Fill the sample from any readings, and say whether all of them are numbers."""
        sample, gains = self._sample, self._gains  # four at once would allocate a tuple
        lows, highs = self._lows, self._highs
        if len(x) != len(sample):
            raise ValueError("a sample has one reading for each channel")
        for c in range(len(sample)):
            value, low = x[c], lows[c]
            if value is None or not low <= value <= highs[c]:
                if value is None or value - value != 0:
                    return False
                value = low if value < low else highs[c]
            sample[c] = int((value - low) * gains[c])
        return True

    @property
    def samples(self) -> int:
        return kernel.samples(self._block)

    @property
    def weights(self) -> list:
        return [particle[0] for particle in kernel.particles(self._block)]

    @property
    def prototypes(self) -> list:
        """Return one row for each prototype, in the readings' units."""
        scales = list(enumerate(self._gains))
        starts = (particle[3] for particle in kernel.particles(self._block))
        return [[self._lows[c] + self._block[at + c] / gain for c, gain in scales] for at in starts]
