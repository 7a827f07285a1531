"""What each channel does from one sample to the next, in fixed point. The scale and the host both need it."""

import sys
from array import array

from modeswarm_board.fixed import log2
from modeswarm_board.order import note_move

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import const, micropython, ptr32

_SEEN = const(0)  # then a record for each channel:
_LAST = const(0)
_QUIET = const(1)  # samples since the last change
_CHANGES = const(2)
_BRIEF_CHANGES = const(3)
_LEAST_CHANGE = const(4)
_LOG_CHANGES = const(5)
_UNREST = const(6)
_LEAP = const(7)
_RECORD = const(8)
_LARGE = const(0x3FFFFFFF)
_MOST_SEEN = const(1 << 20)  # the counts are halved here, so they last for ever
_BRIEF = const(4)


def allocate(width: int) -> array:
    return array("i", [0] + [0, _BRIEF, 0, 0, _LARGE, 0, 0, _LARGE] * width)


@micropython.viper
def watch(changes: object, moves: object, sample: object, width: int) -> int:
    """Note how each channel changed, and say whether the sample came by a leap."""
    s = ptr32(changes)
    x = ptr32(sample)
    leapt = 0
    for c in range(width):
        at = 1 + c * _RECORD
        change = x[c] - s[at + _LAST] if s[_SEEN] else 0
        change = 0 - change if change < 0 else change
        unrest = s[at + _UNREST] - (s[at + _UNREST] >> 2)
        if change:
            if change > s[at + _LEAP] and change > 5 * unrest:
                leapt = 1
            unrest = change if change > unrest else unrest
            s[at + _CHANGES] += 1
            s[at + _BRIEF_CHANGES] += 1 if s[at + _QUIET] < _BRIEF else 0
            s[at + _LOG_CHANGES] += int(log2(change))
            s[at + _QUIET] = 0
            note_move(moves, c, x[c], change)
            if change < s[at + _LEAST_CHANGE]:
                s[at + _LEAST_CHANGE] = change
        elif s[at + _QUIET] < _BRIEF:
            s[at + _QUIET] += 1
        s[at + _LAST] = x[c]
        s[at + _UNREST] = unrest
        if s[_SEEN] == _MOST_SEEN and s[at + _CHANGES] > 1:
            s[at + _LOG_CHANGES] = (s[at + _LOG_CHANGES] // s[at + _CHANGES]) * (s[at + _CHANGES] >> 1)
            s[at + _BRIEF_CHANGES] >>= 1
            s[at + _CHANGES] >>= 1
    s[_SEEN] = s[_SEEN] + 1 if s[_SEEN] < _MOST_SEEN else _MOST_SEEN >> 1
    return leapt


@micropython.viper
def jitter(changes: object, c: int) -> int:
    """The typical change between two samples, those that repeat a value included. It also sets what a leap is."""
    s = ptr32(changes)
    at = 1 + c * _RECORD
    if s[at + _CHANGES] == 0:
        return 0
    log = s[at + _LOG_CHANGES] // s[at + _CHANGES]
    typical = (1 << (log >> 4)) + ((1 << (log >> 4)) >> 4) * (log & 15)
    s[at + _LEAP] = 10 * typical if typical < _LARGE // 10 else _LARGE
    share = (s[at + _CHANGES] << 9) // s[_SEEN] + 1
    return (typical >> 9) * share + (((typical & 511) * share) >> 9)


@micropython.viper
def step_size(changes: object, c: int) -> int:
    """The converter's step if the channel flickers across it; 0 if it dwells on its values, as a switch does."""
    s = ptr32(changes)
    at = 1 + c * _RECORD
    return s[at + _LEAST_CHANGE] if 4 * s[at + _BRIEF_CHANGES] > s[at + _CHANGES] else 0
