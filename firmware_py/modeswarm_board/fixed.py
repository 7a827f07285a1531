"""Arithmetic on whole numbers that stays within 31 bits."""

import sys

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import micropython


@micropython.viper
def log2(value: int) -> int:
    """In sixteenths of an octave, straight between the powers of two. 0 counts as 1."""
    octave = 0
    stride = 16
    while stride:
        if value >> (octave + stride):
            octave += stride
        stride >>= 1
    return (octave << 4) + ((value >> (octave - 4) if octave > 4 else value << (4 - octave)) & 15)


@micropython.viper
def root(value: int) -> int:
    guess = 1 << ((int(log2(value)) + 16) >> 5)
    return (guess + value // guess) >> 1  # one Newton step: 6% high at worst


@micropython.viper
def part(value: int, share: int) -> int:
    """`share` 4096ths of it, without overflow."""
    return (value >> 12) * share + (((value & 4095) * share + 2048) >> 12)


@micropython.viper
def hypotenuse(deviation: int, shift: int) -> int:
    """Roughly: the mean deviation from a point that lies `shift` off the mean."""
    shift = shift if shift > 0 else 0 - shift
    return shift if shift >= 2 * deviation else deviation + (int(part(shift, shift // ((deviation >> 10) + 1))))
