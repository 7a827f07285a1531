"""Notes what each channel does from one sample to the next, in fixed point. The scale and the host both need it."""

import sys
from array import array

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

_ANCHOR = const(0)  # where the last move ended; `moves` has such a record for each channel
_REACH = const(1)  # how far from there a move ends
_FADED_AT = const(2)  # the reach at which the sums were last faded
_MOVES = const(3)
_SUDDEN_MOVES = const(4)  # the part of the moves that their last step made
_MOVES_RECORD = const(5)
_MOST_MOVES = const(1 << 28)
_LARGE = const(0x3FFFFFFF)
_MOST_SEEN = const(1 << 20)  # the counts are halved here, so they last for ever
_BRIEF = const(4)


def allocate(width: int) -> array:
    return array("i", [0] + [0, _BRIEF, 0, 0, _LARGE, 0, 0, _LARGE] * width)


def allocate_moves(width: int) -> array:
    return array("i", [0] * (_MOVES_RECORD * width))


def suddenness(moves: array, c: int) -> float:
    """Return how much of a move its last step makes: 1 for a switch or for noise, and near 0 for a drift."""
    at = c * _MOVES_RECORD
    return min(1, moves[at + _SUDDEN_MOVES] / moves[at + _MOVES]) if moves[at + _MOVES] else 1


@micropython.viper
def set_reach(moves: object, c: int, reach: int):
    """Set how far a channel must go to make a move. The small moves of the first samples fade as that grows."""
    m = ptr32(moves)
    at = c * _MOVES_RECORD
    m[at + _REACH] = reach
    while reach > 2 * m[at + _FADED_AT]:
        m[at + _FADED_AT] = 2 * m[at + _FADED_AT] + 1
        m[at + _MOVES] >>= 2
        m[at + _SUDDEN_MOVES] >>= 2


@micropython.viper
def note_move(moves: object, at: int, value: int, change: int):
    """Count a move that has ended at this value, and the part of it that the last change made."""
    m = ptr32(moves)
    reach = m[at + _REACH]
    grain = 1 + (reach >> 10)
    m[at + _ANCHOR] = value
    m[at + _MOVES] += reach // grain
    m[at + _SUDDEN_MOVES] += (change if change < reach else reach) // grain
    if m[at + _MOVES] > _MOST_MOVES:
        m[at + _MOVES] >>= 1
        m[at + _SUDDEN_MOVES] >>= 1


@micropython.viper
def watch(changes: object, moves: object, sample: object, width: int) -> int:
    """Note how each channel changed, and say whether the sample came by a leap."""
    s = ptr32(changes)
    m = ptr32(moves)
    x = ptr32(sample)
    seen = s[_SEEN]
    leapt = 0
    for c in range(width):
        at = 1 + c * _RECORD
        value = x[c]
        change = value - s[at + _LAST] if seen else 0
        change = 0 - change if change < 0 else change
        unrest = s[at + _UNREST]
        unrest -= unrest >> 2
        if change:
            if change > s[at + _LEAP] and change > 5 * unrest:
                leapt = 1
            unrest = change if change > unrest else unrest
            s[at + _CHANGES] += 1
            if s[at + _QUIET] < _BRIEF:
                s[at + _BRIEF_CHANGES] += 1
            s[at + _QUIET] = 0
            if change < s[at + _LEAST_CHANGE]:
                s[at + _LEAST_CHANGE] = change

            octave = int(change > 0xFFFF) << 4  # this is `fixed.log2`, as a call takes longer than these lines
            octave += int(change >> octave > 0xFF) << 3
            octave += int(change >> octave > 0xF) << 2
            octave += int(change >> octave > 3) << 1
            octave += int(change >> octave > 1)
            sixteenths = (change >> (octave - 4) if octave > 4 else change << (4 - octave)) & 15
            s[at + _LOG_CHANGES] += (octave << 4) + sixteenths

            move = c * _MOVES_RECORD
            moved = value - m[move + _ANCHOR]
            if moved > m[move + _REACH] or 0 - moved > m[move + _REACH]:
                note_move(moves, move, value, change)
        elif s[at + _QUIET] < _BRIEF:
            s[at + _QUIET] += 1
        s[at + _LAST] = value
        s[at + _UNREST] = unrest
        if seen == _MOST_SEEN and s[at + _CHANGES] > 1:
            s[at + _LOG_CHANGES] = (s[at + _LOG_CHANGES] // s[at + _CHANGES]) * (s[at + _CHANGES] >> 1)
            s[at + _BRIEF_CHANGES] >>= 1
            s[at + _CHANGES] >>= 1
    s[_SEEN] = seen + 1 if seen < _MOST_SEEN else _MOST_SEEN >> 1
    return leapt


@micropython.viper
def jitter(changes: object, c: int) -> int:
    """Return the typical change between two samples, repeated values included, and set from it what a leap is."""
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
    """Return the converter's step if the channel flickers across it, or 0 if it dwells on its values like a switch."""
    s = ptr32(changes)
    at = 1 + c * _RECORD
    return s[at + _LEAST_CHANGE] if 4 * s[at + _BRIEF_CHANGES] > s[at + _CHANGES] else 0
