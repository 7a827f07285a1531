"""What the order of samples shows: how suddenly each channel moves, and which particles follow each other.

The host counts by it. `moves` has a record for each channel. `hops` has a count for each pair of slots.
"""

import sys
from array import array

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import const, micropython, ptr16, ptr32

_ANCHOR = const(0)  # where the last move ended
_REACH = const(1)  # how far from there a move ends
_FADED_AT = const(2)  # the reach at which the sums were last faded
_MOVES = const(3)
_SUDDEN_MOVES = const(4)  # the part of the moves that their last step made
_RECORD = const(5)
_MOST_MOVES = const(1 << 28)
_MOST_HOPS = const(0xFFFF)
_MOST_SLOTS = const(100)  # with hops: the table grows with their square


def allocate_moves(width: int) -> array:
    return array("i", [0] * (_RECORD * width))


def hop_entries(capacity: int) -> int:
    return 1 + (capacity * (capacity - 1) // 2 if capacity <= _MOST_SLOTS else 0)


def allocate_hops(capacity: int) -> array:
    """The first entry is the number of slots; 0 in a swarm too large to count hops."""
    hops = array("H", bytearray(2 * hop_entries(capacity)))
    hops[0] = capacity if capacity <= _MOST_SLOTS else 0
    return hops


def suddenness(moves: array, c: int) -> float:
    """1 for a switch or for noise, and near 0 for a drift."""
    at = c * _RECORD
    return min(1, moves[at + _SUDDEN_MOVES] / moves[at + _MOVES]) if moves[at + _MOVES] else 1


@micropython.viper
def set_reach(moves: object, c: int, reach: int):
    """The small moves of the first samples fade as the channel's range grows."""
    m = ptr32(moves)
    at = c * _RECORD
    m[at + _REACH] = reach
    while reach > 2 * m[at + _FADED_AT]:
        m[at + _FADED_AT] = 2 * m[at + _FADED_AT] + 1
        m[at + _MOVES] >>= 2
        m[at + _SUDDEN_MOVES] >>= 2


@micropython.viper
def note_move(moves: object, c: int, value: int, change: int):
    m = ptr32(moves)
    at = c * _RECORD
    reach = m[at + _REACH]
    moved = value - m[at + _ANCHOR]
    if moved > reach or 0 - moved > reach:
        grain = 1 + (reach >> 10)
        m[at + _ANCHOR] = value
        m[at + _MOVES] += reach // grain
        m[at + _SUDDEN_MOVES] += (change if change < reach else reach) // grain
        if m[at + _MOVES] > _MOST_MOVES:
            m[at + _MOVES] >>= 1
            m[at + _SUDDEN_MOVES] >>= 1


@micropython.viper
def place_of(a: int, b: int) -> int:
    """Of two different slots' count, in the table."""
    return 1 + ((a * (a - 1)) >> 1) + b if a > b else 1 + ((b * (b - 1)) >> 1) + a


@micropython.viper
def add_hops(hops: object, a: int, b: int, count: int):
    """A count stops at its top. Only hops within a mode get there, and the rare ones matter most."""
    h = ptr16(hops)
    if int(h[0]) and a != b:
        at = int(place_of(a, b))
        total = int(h[at]) + count
        h[at] = total if total < _MOST_HOPS else _MOST_HOPS


@micropython.viper
def pass_hops(hops: object, a: int, to: int, halve: int):
    """Give a slot's hops to another: half of them if `halve` is 1, and all if it is 0."""
    h = ptr16(hops)
    for other in range(int(h[0])):
        if other != a:
            at = int(place_of(a, other))
            passed = int(h[at]) >> halve
            h[at] = int(h[at]) - passed
            add_hops(hops, to, other, passed)
