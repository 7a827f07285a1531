"""Counts how often the stream passes between each pair of slots. The host uses that to find the modes."""

import sys
from array import array

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import const, micropython, ptr16

_MOST_HOPS = const(0xFFFF)
_MOST_SLOTS = const(100)  # with hops: the table grows with their square


def entries(capacity: int) -> int:
    return 1 + (capacity * (capacity - 1) // 2 if capacity <= _MOST_SLOTS else 0)


def allocate(capacity: int) -> array:
    """Return an empty table. Its first entry is the number of slots, or 0 in a swarm too large to count hops."""
    hops = array("H", bytearray(2 * entries(capacity)))
    hops[0] = capacity if capacity <= _MOST_SLOTS else 0
    return hops


@micropython.viper
def place_of(a: int, b: int) -> int:
    """Return the place in the table of two different slots' count."""
    return 1 + ((a * (a - 1)) >> 1) + b if a > b else 1 + ((b * (b - 1)) >> 1) + a


@micropython.viper
def add_hops(hops: object, a: int, b: int, count: int):
    """Count hops between two slots, up to a top. Only hops within a mode get there, and the rare ones matter most."""
    h = ptr16(hops)
    if int(h[0]) and a != b:
        at = 1 + ((a * (a - 1)) >> 1) + b if a > b else 1 + ((b * (b - 1)) >> 1) + a  # `place_of`, without the call
        total = int(h[at]) + count
        h[at] = total if total < _MOST_HOPS else _MOST_HOPS


@micropython.viper
def pass_hops(hops: object, a: int, to: int, halve: int):
    """Give a slot's hops to another: half of them if `halve` is 1, and all if it is 0."""
    h = ptr16(hops)
    for other in range(int(h[0])):
        at = 1 + ((a * (a - 1)) >> 1) + other if a > other else 1 + ((other * (other - 1)) >> 1) + a  # `place_of`
        if other != a and int(h[at]):
            passed = int(h[at]) >> halve
            h[at] = int(h[at]) - passed
            add_hops(hops, to, other, passed)
