"""Checks that this MicroPython has compiled the learner rightly."""

import binascii
from array import array

from modeswarm_board import changes, hops, kernel

_WIDTH, _CAPACITY, _SAMPLES = 3, 16, 1100  # enough to fill the swarm, merge, divide and shrink
_CHECKSUM = 0xFD44BEC4  # of the state after those samples, as CPython computes it


def checksum() -> int:
    """Learn a fixed stream of three modes, and return the checksum of the state."""
    block, sample = kernel.allocate(_WIDTH, _CAPACITY), array("i", [0] * _WIDTH)
    state = changes.allocate(_WIDTH), changes.allocate_moves(_WIDTH), hops.allocate(_CAPACITY)
    noise = 1
    for n in range(_SAMPLES):
        for c in range(_WIDTH):
            noise = noise * 75 % 65537
            sample[c] = (n // 100 + c) % 3 * 2_000_000 + noise
        kernel.step(block, state[0], state[1], state[2], sample)
    total = binascii.crc32(block)
    for part in state:
        total = binascii.crc32(part, total)
    return total


def check_arithmetic() -> None:
    """Raise an error if the checksum is wrong, since a faulty code generator would give wrong modes in silence."""
    if checksum() != _CHECKSUM:
        raise RuntimeError("this MicroPython computes the learner wrongly; flash another release, 1.23 or later")
