"""Does arithmetic on whole numbers, and stays within 31 bits."""

import sys

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import micropython


@micropython.viper
def log2(value: int) -> int:
    """Return the logarithm in sixteenths of an octave, straight between the powers of two. 0 counts as 1."""
    octave = int(value > 0xFFFF) << 4  # a binary search without branches
    octave += int(value >> octave > 0xFF) << 3
    octave += int(value >> octave > 0xF) << 2
    octave += int(value >> octave > 3) << 1
    octave += int(value >> octave > 1)
    return (octave << 4) + ((value >> (octave - 4) if octave > 4 else value << (4 - octave)) & 15)


@micropython.viper
def root(value: int) -> int:
    even = int(value > 0x7FFF) << 4  # the nearest even octave; a call of log2 would cost more than the search
    even += int(value >> even > 0x7F) << 3
    even += int(value >> even > 7) << 2
    even += int(value >> even > 1) << 1
    half = even >> 1
    return ((1 << half) + (value >> half)) >> 1  # one Newton step: 6% high at worst


@micropython.viper
def part(value: int, share: int) -> int:
    """Return `share` 4096ths of a value, without overflow."""
    return (value >> 12) * share + (((value & 4095) * share + 2048) >> 12)


@micropython.viper
def hypotenuse(deviation: int, shift: int) -> int:
    """Estimate the mean deviation from a point that lies `shift` off the mean."""
    shift = shift if shift > 0 else 0 - shift
    return shift if shift >= 2 * deviation else deviation + (int(part(shift, shift // ((deviation >> 10) + 1))))
