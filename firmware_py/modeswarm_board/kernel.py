"""Runs the stream rules in fixed point, with the gateway learner's steps. docs/boards.md has the differences.

The state is one array, and a particle is the offset of its record. This is one module because MicroPython folds a
constant only in the module that defines it. Stored values stay in 0..2³⁰−1, which every port reads alike.

A call takes as long as a dozen lines, so the functions that run at every sample are few, and call few others.

Never index by one of a viper function's first three variables alone; write `s[i + 0]`. On ARM and RISC-V, MicroPython
1.26.0 to 1.27.0 overwrite such a variable.
"""

import sys
from array import array

from modeswarm_board.changes import jitter, set_reach, step_size, watch
from modeswarm_board.fixed import hypotenuse, log2, part, root
from modeswarm_board.hops import add_hops, pass_hops

if sys.implementation.name != "micropython":
    from modeswarm_board.cpython import const, micropython, ptr32

_WIDTH = const(0)
_STRIDE = const(1)
_FIRST = const(2)
_END = const(3)
_REACH = const(4)  # the paper's distance of 1
_EMPTY = const(5)  # slots
_WINNER = const(6)
_RUNNER_UP = const(7)
_SHARERS = const(8)
_CLOCK = const(9)  # samples since the last shrink
_SHRINKS = const(10)
_NEXT_RESCALE = const(11)
_BIRTHS = const(12)
_ERROR = const(13)  # in 256ths of a position, as is the next
_DEVIATION = const(14)
_MAX_FORCE = const(15)
_NURSERY = const(16)  # four particles
_PROBE = const(20)  # for each channel; then the origins, and then the grains

_WEIGHT = const(0)  # the low 24 bits; a particle's record starts here
_WEIGHT_HIGH = const(1)
_LEAPS = const(2)  # a share of _WHOLE
_STARVES_AT = const(3)  # in 16ths of a sample
_RADIUS = const(4)
_COST = const(5)  # as a log
_DISTANCE = const(6)  # squared, from the last scan
_DEGREE = const(7)
_TO = const(8)  # four neighbours
_FORCE = const(12)
_POSITION = const(16)  # for each channel, in 12 bits; then the means and the mean deviations, in 28

# After the particles, from `s[_END]` on, lies what only speeds up the search. A checkpoint leaves it out.
_LIMIT = const(0)  # the last scan passed over the particles whose bound is higher
_LANDMARK = const(1)  # the position of a recent sample; then each slot's bound, its squared distance from there or 0

_LARGE = const(0x3FFFFFFF)
_WHOLE = const(1 << 24)
_LIFETIME = const(1024)
_FULL = const(16 * _LIFETIME)  # energy
_UNIT = const(64)  # positions
_SETTLED = const(32)


def words(width: int, capacity: int) -> int:
    return _PROBE + 3 * width + capacity * (_POSITION + 3 * width) + _LANDMARK + width + capacity + 1


def allocate(width: int, capacity: int) -> array:
    stride, first = _POSITION + 3 * width, _PROBE + 3 * width
    s = array("i", range(words(width, capacity)))  # made from zero bytes, it would need twice the memory for a moment
    for at in range(len(s)):
        s[at] = 0
    s[_WIDTH], s[_STRIDE], s[_FIRST], s[_END], s[_EMPTY] = width, stride, first, first + capacity * stride, capacity
    s[_REACH], s[_MAX_FORCE] = root(width * (8 * _UNIT) ** 2), _LARGE
    return s


def lasting_part(s: array) -> memoryview:
    """Return the part of the state that a checkpoint keeps."""
    return memoryview(s)[: s[_END]]


def samples(s: array) -> int:
    return s[_SHRINKS] * _LIFETIME + s[_CLOCK]


def particles(s: array) -> list:
    """List each particle's weight, its share of leaps, whether it won last, and where its means start."""
    alive = (p for p in range(s[_FIRST], s[_END], s[_STRIDE]) if s[p + _RADIUS])
    return [
        (s[p + _WEIGHT_HIGH] * _WHOLE + s[p], s[p + _LEAPS] / _WHOLE, p == s[_WINNER], p + _POSITION + s[_WIDTH])
        for p in alive
    ]


def slots(s: array) -> list:
    """List the particles' slots, in the order of `particles`."""
    return [slot for slot, p in enumerate(range(s[_FIRST], s[_END], s[_STRIDE])) if s[p + _RADIUS]]


@micropython.viper
def slot_of(block: object, p: int) -> int:
    s = ptr32(block)
    return (p - s[_FIRST]) // s[_STRIDE]


def position_of(s: array, slot: int) -> int:
    """Return where a slot's position starts in the state."""
    return s[_FIRST] + slot * s[_STRIDE] + _POSITION


@micropython.viper
def squared_distance(block: object, position: int, other: int) -> int:
    s = ptr32(block)
    total = 0
    for c in range(s[_WIDTH]):
        gap = s[position + c] - s[other + c]
        total += gap * gap
    return total


@micropython.viper
def step(block: object, changes: object, moves: object, hops: object, sample: object):
    """Learn one sample by Algorithm 1."""
    s = ptr32(block)
    leapt = int(watch(changes, moves, sample, s[_WIDTH]))
    if s[_CLOCK] >= s[_NEXT_RESCALE]:
        rescale(block, changes, moves, sample)
    scale(block, _PROBE, sample, 0)
    p0 = int(two_nearest(block, _PROBE))
    p1 = s[_RUNNER_UP]
    take_roots(block, p0, p1)
    coverers = int(cover(block, p0, p1))
    winner = p0 if coverers else int(grow(block, hops, sample, leapt))
    if s[_WINNER] and s[_WINNER] != winner:
        add_hops(hops, (s[_WINNER] - s[_FIRST]) // s[_STRIDE], (winner - s[_FIRST]) // s[_STRIDE], 1)
    s[_WINNER] = winner
    if coverers:
        move(block, p0, sample, leapt)
        if coverers == 2:
            connect(block, p0, p1)
        repel(block, p0, p1, feed(block, p0))
        if s[_CLOCK] & 15 == 0:
            update_radius(block, p0)
        if s[_CLOCK] & 127 == 0:
            divide(block, hops, p0, sample)
    s[_CLOCK] += 1  # Eq. 2: every particle's energy falls
    if s[_CLOCK] == _LIFETIME:
        shrink(block)


@micropython.viper
def scale(block: object, to: int, values: object, start: int):
    """Write the position of some means, or of a sample."""
    s = ptr32(block)
    x = ptr32(values)
    origins = _PROBE + s[_WIDTH]
    grains = origins + s[_WIDTH]
    for c in range(s[_WIDTH]):
        position = (x[start + c] - s[origins + c]) // s[grains + c] + 2048
        s[to + c] = 0 if position < 0 else 4095 if position > 4095 else position
    if to != _PROBE:  # a particle that has moved may lie anywhere
        s[s[_END] + _LANDMARK + s[_WIDTH] + (to - s[_FIRST]) // s[_STRIDE]] = 0


@micropython.viper
def rescale(block: object, changes: object, moves: object, sample: object):
    """Set each channel's unit to four jitters, or to more if the settled particles would not fit in half the range."""
    s = ptr32(block)
    width = s[_WIDTH]
    s[_NEXT_RESCALE] = s[_CLOCK] + (_LIFETIME >> 2 if s[_SHRINKS] else 1 + (s[_CLOCK] >> 2))
    for c in range(width):
        low = _LARGE
        high = 0
        p = s[_FIRST]
        while p < s[_END]:
            if (s[p + _WEIGHT] >= 4 or s[p + _WEIGHT_HIGH]) and s[p + _LEAPS] < _WHOLE >> 2:
                mean = s[p + _POSITION + width + c]
                low = mean if mean < low else low
                high = mean if mean > high else high
            p += s[_STRIDE]
        s[_PROBE + width + c] = (low + high) >> 1 if low <= high else ptr32(sample)[c]
        set_reach(moves, c, 3 * ((high - low) >> 4) if low <= high else 0)  # about 0.7 spreads
        noise = (int(jitter(changes, c)) + (int(step_size(changes, c)) >> 1)) // (_UNIT >> 2)
        s[_PROBE + 2 * width + c] = 1 + (noise if noise > (high - low) >> 11 else (high - low) >> 11)
    p = s[_FIRST]
    while p < s[_END]:
        scale(block, p + _POSITION, block, p + _POSITION + width)
        p += s[_STRIDE]
    s[s[_END] + _LANDMARK] = 0  # far from most samples, so that the next one sets the bounds anew


@micropython.viper
def two_nearest(block: object, probe: int) -> int:
    """Return the nearest particle, or 0 (lines 5 and 6). The next, and how many share the food, are left in the state.

    A machine mostly stays where it is. While the probe is near the landmark, a particle far from that is passed over.
    """
    s = ptr32(block)
    near = (s[_REACH] // 5) * (s[_REACH] // 5)
    landmark = s[_END] + _LANDMARK
    away = 0
    for c in range(s[_WIDTH]):
        gap = s[probe + c] - s[landmark + c]
        away += gap * gap
    if away < near // 6:
        s[s[_END] + _LIMIT] = near + (near >> 2) + 5 * away + 1  # over (√near + √away)², whatever they are
        p0 = int(scan(block, probe))
        if s[_SHARERS] >= 2:
            return p0
    s[s[_END] + _LIMIT] = _LARGE
    p0 = int(scan(block, probe))
    if probe == _PROBE:
        set_landmark(block)
    return p0


@micropython.viper
def scan(s: ptr32, probe: int) -> int:
    """Search the particles whose bound is within the limit, and return the nearest."""
    total = 0  # viper keeps the first three names in registers
    limit = s[s[_END] + _LIMIT]
    start = probe
    end = probe + s[_WIDTH]
    near = (s[_REACH] // 5) * (s[_REACH] // 5)
    p0 = p1 = sharers = 0
    best = second = _LARGE
    bound = bounds = s[_END] + _LANDMARK + s[_WIDTH]
    while True:
        probe = bound
        while s[probe + 0] > limit:  # the 0 after the last bound stops this
            probe += 1
        bound = probe + 1
        p = s[_FIRST] + (probe - bounds) * s[_STRIDE]
        if p == s[_END]:
            break
        offset = p + _POSITION - start
        if s[p + _RADIUS] and offset:
            total = 0
            probe = start
            while probe < end:
                gap = s[probe + offset] - s[probe + 0]
                total += gap * gap
                probe += 1
            s[p + _DISTANCE] = total
            if total < near:
                sharers += 1
            if total < second:
                p1 = p0 if total < best else p
                second = best if total < best else total
                if total < best:
                    p0 = p
                    best = total
    s[_RUNNER_UP] = p1
    s[_SHARERS] = sharers
    return p0


@micropython.viper
def set_landmark(block: object):
    """Make the sample the landmark. Call it after a scan of every particle."""
    s = ptr32(block)
    at = s[_END] + _LANDMARK
    for c in range(s[_WIDTH]):
        s[at + c] = s[_PROBE + c]
    at += s[_WIDTH]
    p = s[_FIRST]
    while p < s[_END]:
        s[at + 0] = s[p + _DISTANCE]
        at += 1
        p += s[_STRIDE]


@micropython.viper
def take_roots(block: object, p0: int, p1: int):
    """Turn the squared distances of the two nearest, and of the winner's neighbours, into plain ones."""
    s = ptr32(block)
    bounds = s[_END] + _LANDMARK + s[_WIDTH]
    degree = s[p0 + _DEGREE] if p0 else 0
    for k in range(degree + 2):
        q = s[p0 + _TO + k] if k < degree else p0 if k == degree else p1
        if q and (q != p1 or k > degree):
            if s[bounds + (q - s[_FIRST]) // s[_STRIDE]] > s[s[_END] + _LIMIT]:
                s[q + _DISTANCE] = int(squared_distance(block, _PROBE, q + _POSITION))
            square = s[q + _DISTANCE]
            even = int(square > 0x7FFF) << 4  # this is `root`, as a call takes longer than these lines
            even += int(square >> even > 0x7F) << 3
            even += int(square >> even > 7) << 2
            even += int(square >> even > 1) << 1
            s[q + _DISTANCE] = ((1 << (even >> 1)) + (square >> (even >> 1))) >> 1


@micropython.viper
def cover(block: object, p0: int, p1: int) -> int:
    """Return 0 if the nearest particle does not cover the sample (line 8), 1 if it does, and 2 if the next does too.

    Coverage (Eq. 3) starts at a particle's rim, and is capped by the running error.
    """
    s = ptr32(block)
    if p0 == 0:
        return 0
    distance = s[p0 + _DISTANCE] << 8
    if distance:
        cap = s[_ERROR] + (5 * s[_DEVIATION] >> 1)
        most = 2 * cap if cap > 256 else s[_REACH] << 8
        miss = (distance if distance < most else most) - s[_ERROR]
        span = 1 + (s[_BIRTHS] >> 2) if s[_BIRTHS] < 1024 else 256
        s[_ERROR] += miss // span
        s[_DEVIATION] += ((miss if miss > 0 else 0 - miss) - s[_DEVIATION]) // span
        if distance > cap or s[_BIRTHS] * s[_STRIDE] < 2 * (s[_END] - s[_FIRST]):
            return 0
    for coverers in range(0 if distance else 1, 2):
        p = p1 if coverers else p0
        energy = s[p + _STARVES_AT] - 16 * s[_CLOCK]
        if p == 0 or (energy > 0 and (s[p + _DISTANCE] - (s[_ERROR] >> 8)) * energy // _FULL > s[p + _RADIUS]):
            return coverers
    return 2


@micropython.viper
def move(block: object, p: int, sample: object, leapt: int):
    """Move the winner towards the sample (line 11, Eq. 6 and 7).

    A step of 1/weight would vanish, so a heavy particle takes a larger one less often.
    """
    s = ptr32(block)
    x = ptr32(sample)
    s[p + _WEIGHT_HIGH] += (s[p + _WEIGHT] + 1) >> 24
    count = s[p + _WEIGHT] = (s[p + _WEIGHT] + 1) & (_WHOLE - 1)
    if s[p + _WEIGHT_HIGH]:
        count = s[p + _WEIGHT_HIGH] << 8 if count & 0xFFFF == 0 else 0
    while count >= 1024:
        count = 0 if count & 1 else count >> 1
    if count:
        means = p + _POSITION + s[_WIDTH]
        deviations = means + s[_WIDTH]
        s[p + _LEAPS] += (leapt * _WHOLE - s[p + _LEAPS]) // count
        for c in range(s[_WIDTH]):
            gap = x[c] - s[means + c]
            s[means + c] += (gap + (count >> 1)) // count
            s[deviations + c] += ((gap if gap > 0 else 0 - gap) - s[deviations + c] + (count >> 1)) // count
        scale(block, p + _POSITION, block, means)


@micropython.viper
def feed(block: object, p0: int) -> int:
    """Feed the winner and its neighbours (Eq. 1), and return their energy."""
    s = ptr32(block)
    now = 16 * s[_CLOCK]
    degree = s[p0 + _DEGREE]
    total_energy = 0
    for k in range(degree + 1):
        q = s[p0 + _TO + k] if k < degree else p0
        distance = s[q + _DISTANCE]
        energy = s[q + _STARVES_AT] - now if s[q + _STARVES_AT] > now else 0
        if distance < s[_REACH]:
            energy += (s[_REACH] - distance) * _FULL // (s[_REACH] * (1 + s[_SHARERS]))
        s[q + _STARVES_AT] = now + (energy if energy < _FULL else _FULL)
        total_energy += (s[q + _STARVES_AT] - now) >> 6
    return total_energy


@micropython.viper
def repel(block: object, p0: int, p1: int, energy: int):
    """Add to the force on each edge of the winner but the one just reset (lines 14 and 15, Eq. 4 and 5)."""
    s = ptr32(block)
    degree = s[p0 + _DEGREE]
    total_distance = 1
    for link in range(degree):
        total_distance += s[s[p0 + _TO + link] + _DISTANCE]
    k = degree
    while k:
        k -= 1
        q = s[p0 + _TO + k]
        if q != p1:
            force = s[p0 + _FORCE + k] + 256 + energy * degree * s[q + _DEGREE] * s[q + _DISTANCE] // total_distance
            if force > s[_MAX_FORCE]:
                disconnect(block, p0, q)
            else:
                back = q
                while s[back + _TO] != p0:
                    back += 1
                s[p0 + _FORCE + k] = s[back + _FORCE] = force


@micropython.viper
def disconnect(block: object, p: int, q: int):
    s = ptr32(block)
    for end in range(2):
        own = q if end else p
        k = 0
        while s[own + _TO + k] != p + q - own:
            k += 1
        last = s[own + _DEGREE] = s[own + _DEGREE] - 1
        s[own + _TO + k] = s[own + _TO + last]
        s[own + _FORCE + k] = s[own + _FORCE + last]


@micropython.viper
def connect(block: object, p0: int, p1: int):
    """Link the two nearest, at both ends (line 12). With no slot left, the most repelled neighbour goes."""
    s = ptr32(block)
    for end in range(2):
        p = p1 if end else p0
        q = p0 + p1 - p
        k = 0
        while k < s[p + _DEGREE] and s[p + _TO + k] != q:
            k += 1
        if k == 4:
            worst = 0
            for other in range(1, 4):
                worst = other if s[p + _FORCE + other] > s[p + _FORCE + worst] else worst
            disconnect(block, p, s[p + _TO + worst])
            k = 3
        if k == s[p + _DEGREE]:
            s[p + _DEGREE] += 1
        s[p + _TO + k] = q
        s[p + _FORCE + k] = 0


@micropython.viper
def update_radius(block: object, p: int):
    """Set a particle's radius to its farthest neighbour's distance (line 17). A radius of 0 marks an empty slot."""
    s = ptr32(block)
    farthest = 1 if s[p + _DEGREE] else _LARGE
    for k in range(s[p + _DEGREE]):
        distance = int(squared_distance(block, p + _POSITION, s[p + _TO + k] + _POSITION))
        farthest = distance if distance > farthest else farthest
    s[p + _RADIUS] = int(root(farthest))


@micropython.viper
def grow(block: object, hops: object, sample: object, leapt: int) -> int:
    """Start a particle at the sample (line 9), and return it. It is shielded while the next few are born."""
    s = ptr32(block)
    p = s[_FIRST] if s[_EMPTY] else int(make_room(block, hops, _LARGE))
    while s[p + _RADIUS]:
        p += s[_STRIDE]
    create(block, p)
    s[p + _WEIGHT] = 1
    s[p + _LEAPS] = leapt * _WHOLE
    for c in range(s[_WIDTH]):
        s[p + _POSITION + s[_WIDTH] + c] = ptr32(sample)[c]
    scale(block, p + _POSITION, sample, 0)
    turn = _NURSERY + (s[_BIRTHS] & 3)
    if s[turn]:
        s[s[turn] + _COST] = 0
    s[turn] = p
    s[p + _COST] = _LARGE
    s[_BIRTHS] = s[_BIRTHS] + 1 if s[_BIRTHS] < 0xFFFF else 0x8000
    return p


@micropython.viper
def create(block: object, p: int):
    s = ptr32(block)
    for at in range(s[_STRIDE]):
        s[p + at] = 0
    s[p + _STARVES_AT] = 16 * s[_CLOCK] + (_FULL >> 1)
    s[p + _RADIUS] = _LARGE
    s[_EMPTY] -= 1


@micropython.viper
def log_mass(block: object, p: int) -> int:
    """Return the log of a particle's mass, which grows as its weight does at first and later as the root."""
    s = ptr32(block)
    log = int(log2(s[p + _WEIGHT_HIGH])) + 24 * 16 if s[p + _WEIGHT_HIGH] else int(log2(s[p + _WEIGHT]))
    return log if log < 8 * 16 else (log + 8 * 16) >> 1


@micropython.viper
def ward(block: object, p: int, q: int) -> int:
    """Return the log of Ward's cost, after a scan from p. A newborn counts as heavy."""
    s = ptr32(block)
    own = int(log_mass(block, p))
    other = 1024 if s[q + _COST] == _LARGE else int(log_mass(block, q))
    apart = own - other if own > other else other - own
    return int(log2(s[q + _DISTANCE])) + (other if own > other else own) + (apart // 3 if apart < 48 else 16)


@micropython.viper
def make_room(block: object, hops: object, price: int) -> int:
    """Merge the pair that costs least, and return the slot that it frees; or 0 if it costs more than `price`."""
    s = ptr32(block)
    best = partner = 0
    for _ in range(6):
        p = q = s[_FIRST]
        while q < s[_END]:
            p = q if s[q + _COST] < s[p + _COST] else p
            q += s[_STRIDE]
        if p == best or s[p + _COST] > price:
            break
        q = int(two_nearest(block, p + _POSITION))
        cost = int(ward(block, p, q))
        other = int(ward(block, p, s[_RUNNER_UP]))
        s[p + _COST] = cost if cost <= other else other
        if best == 0 or s[p + _COST] <= s[best + _COST]:
            best = p
            partner = q if cost <= other else s[_RUNNER_UP]
    if best == 0 or s[best + _COST] > price:
        return 0
    merge(block, best, partner)
    pass_hops(hops, slot_of(block, best), slot_of(block, partner), 0)
    return best


@micropython.viper
def merge(block: object, p: int, into: int):
    s = ptr32(block)
    low = s[p + _WEIGHT] + s[into + _WEIGHT]
    s[into + _WEIGHT] = low & (_WHOLE - 1)
    high = s[into + _WEIGHT_HIGH] = s[into + _WEIGHT_HIGH] + s[p + _WEIGHT_HIGH] + (low >> 24)
    own = (s[p + _WEIGHT_HIGH] << 12) + (s[p + _WEIGHT] >> 12) if high else s[p + _WEIGHT]
    total = (high << 12) + (s[into + _WEIGHT] >> 12) if high else low
    share = (own << 12) // total if total < 1 << 18 else own // (total >> 12)
    share = share if share < 4096 else 4096
    s[into + _LEAPS] += int(part(s[p + _LEAPS] - s[into + _LEAPS], share))
    for c in range(s[_WIDTH]):
        mean = _POSITION + s[_WIDTH] + c
        deviation = mean + s[_WIDTH]
        gap = s[p + mean] - s[into + mean]
        shift = int(part(gap, share))
        s[into + mean] += shift
        ours = int(hypotenuse(s[into + deviation], shift))
        s[into + deviation] = ours + int(part(int(hypotenuse(s[p + deviation], gap - shift)) - ours, share))
    scale(block, into + _POSITION, block, into + _POSITION + s[_WIDTH])
    while s[p + _DEGREE]:
        disconnect(block, p, s[p + _TO])
    s[p + _WEIGHT] = s[p + _WEIGHT_HIGH] = s[p + _RADIUS] = 0
    s[_EMPTY] += 1
    s[_WINNER] = into if s[_WINNER] == p else s[_WINNER]


@micropython.viper
def divide(block: object, hops: object, p: int, sample: object):
    """Halve a winner across its widest channel, if that is worth a merge elsewhere."""
    s = ptr32(block)
    weight = s[p + _WEIGHT]
    if s[_EMPTY] or s[p + _COST] == _LARGE or (weight < _SETTLED and s[p + _WEIGHT_HIGH] == 0):
        return
    means = _POSITION + s[_WIDTH]
    error = widest = across = 0
    for c in range(s[_WIDTH]):
        spread = s[p + means + s[_WIDTH] + c] // s[_PROBE + 2 * s[_WIDTH] + c]
        error += spread * spread if spread < 4096 else 0
        across = c if spread > widest else across
        widest = spread if spread > widest else widest
    price = int(log2(error)) + int(log_mass(block, p))
    q = int(make_room(block, hops, price))
    if q and s[p + _WEIGHT] == weight:  # unless the merge took the winner itself
        create(block, q)
        pass_hops(hops, slot_of(block, p), slot_of(block, q), 1)
        for at in range(2 * s[_WIDTH]):
            s[q + means + at] = s[p + means + at]
        s[q + _LEAPS] = s[p + _LEAPS]
        s[q + _WEIGHT] = weight >> 1
        s[p + _WEIGHT] = weight - (weight >> 1)
        s[q + _WEIGHT_HIGH] = s[p + _WEIGHT_HIGH] >> 1
        s[p + _WEIGHT_HIGH] -= s[q + _WEIGHT_HIGH]
        gap = ptr32(sample)[across] - s[p + means + across]
        most = 3 * s[p + means + s[_WIDTH] + across] >> 2
        offset = most if gap > most or gap < 0 - most else gap
        for end in range(2):
            half = q if end else p
            mean = s[half + means + across] + (offset if end else 0 - offset)
            s[half + means + across] = mean if mean > 0 else 0
            s[half + means + s[_WIDTH] + across] -= most >> 2
            s[half + _COST] = price
            scale(block, half + _POSITION, block, half + means)


@micropython.viper
def shrink(block: object):
    """Start a new lifetime (lines 19 to 22). A starved particle stays until `make_room` finds it the cheapest."""
    s = ptr32(block)
    s[_CLOCK] = s[_NEXT_RESCALE] = total = 0
    s[_SHRINKS] += 1
    p = s[_FIRST]
    while p < s[_END]:
        s[p + _STARVES_AT] = s[p + _STARVES_AT] - _FULL if s[p + _STARVES_AT] > _FULL else 0
        total += s[p + _STARVES_AT] >> 6
        p += s[_STRIDE]
    s[_MAX_FORCE] = total // 3
