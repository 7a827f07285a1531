"""Writes the gateway's snapshot format, topics and serial frames, as docs/wire.md gives them."""

import binascii
import heapq
import math
import struct

from modeswarm_board import changes, hops, kernel
from modeswarm_board.dsos import DSOS
from modeswarm_board.fixed import log2

_SPREADS_A_DEVIATION = 1.25  # for Gaussian noise
_ROUNDING = 64  # grains: a constant channel must not differ from a gateway's by our rounding alone
_HOPS_A_PROTOTYPE = 3
_FRAME_PIECE = 192  # bytes; a multiple of three, so that the pieces' base64 joins up
_MARKS = {"snapshot": "MSF1", "evidence": "MSE1"}
_PLAIN = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


def address(group: str, device: str) -> str:
    for name in (group, device):
        if not 0 < len(name) <= 100 or name[0] == "_" or any(letter not in _PLAIN for letter in name):
            raise ValueError(f"{name!r} cannot name a board or group; use letters, digits, - and _, but no _ first")
    return f"{group}/{device}"


def topic(where: str, kind: str) -> str:
    return f"modeswarm/v1/{where}/{kind}"


def print_frame(where: str, kind: str, message: memoryview) -> None:
    """Print a message as one line, in pieces, since a heap that has long been in use has no room for a large text."""
    print(_MARKS[kind], where, end=" ")
    for start in range(0, len(message), _FRAME_PIECE):
        print(binascii.b2a_base64(message[start : start + _FRAME_PIECE]).decode().strip(), end="")
    print()


def snapshot_size(channels: list, capacity: int) -> int:
    return 39 + len(names(channels)) + 20 * len(channels) + capacity * (4 * len(channels) + 5)


class _Filler:
    """Appends to a buffer that was allocated at the start, while the heap was in one piece."""

    def __init__(self, buffer: bytearray) -> None:
        self._view = memoryview(buffer)
        self._length = 0

    def add(self, data: bytes) -> None:
        self._view[self._length : self._length + len(data)] = data
        self._length += len(data)

    def sealed(self) -> memoryview:
        self.add(struct.pack("<I", binascii.crc32(self._view[: self._length])))
        return self._view[: self._length]


def names(channels: list) -> bytes:
    texts = [text.encode() for channel in channels for text in channel[:2]]
    if max(map(len, texts)) > 255 or len({channel[0].lower() for channel in channels}) < len(channels):
        raise ValueError("each channel needs a name of its own, of 255 bytes at most")
    return b"".join(bytes([len(text)]) + text for text in texts)


def encode_snapshot(swarm: DSOS, channels: list, stamp: tuple, buffer: bytearray) -> memoryview:
    s, width, particles = swarm._block, len(channels), kernel.particles(swarm._block)
    worth = [channel[4] if len(channel) > 4 else 1 for channel in channels]
    grains = [worth[c] / swarm._gains[c] for c in range(width)]
    medians = [sorted(s[p[3] + c] for p in particles)[len(particles) // 2] for c in range(width)]
    widest = [max(1, max(s[p[3] + width + c] for p in particles)) for c in range(width)]

    current = [p[2] for p in particles].index(True)
    out = _Filler(buffer)
    out.add(struct.pack("<4sBQIIQHHH", b"MSSN", 1, *stamp, swarm.samples, width, len(particles), current))
    out.add(names(channels))
    jitters = [changes.jitter(swarm._changes[:], c) for c in range(width)]
    steps = [changes.step_size(swarm._changes, c) if jitters[c] else _ROUNDING for c in range(width)]
    for figures in (jitters, steps):
        for c in range(width):
            out.add(struct.pack("<f", figures[c] * abs(grains[c])))
    for c in range(width):
        out.add(struct.pack("<d", swarm._lows[c] * worth[c] + medians[c] * grains[c]))
    for c in range(width):
        out.add(struct.pack("<f", _SPREADS_A_DEVIATION * widest[c] * abs(grains[c])))
    for p in particles:
        for c in range(width):
            bits = struct.unpack("<I", struct.pack("<f", (s[p[3] + c] - medians[c]) * grains[c]))[0]
            out.add(struct.pack("<I", bits + 0x80)[1:])
    for p in particles:
        for c in range(width):
            deviation = s[p[3] + width + c]
            level = max(0, round(255 + 8 * math.log(deviation / widest[c], 2))) if deviation else 0
            out.add(bytes((level,)))
    for p in particles:
        out.add(struct.pack("<f", p[0]))
    out.add(bytes(round(255 * p[1]) for p in particles))
    return out.sealed()


def encode_evidence(swarm: DSOS, width: int, stamp: tuple) -> bytearray:
    """Encode the evidence. A board samples at a steady rate, so the prototypes' seconds are left at 0."""
    slots = kernel.slots(swarm._block)
    telling, restlessness = _telling_hops(swarm, slots) if swarm._hops[0] else ([], 1)
    sizes = width, len(slots), len(telling)
    out = bytearray(struct.pack("<4sBQIIHHHB", b"MSEV", 1, *(stamp + sizes + (round(255 * restlessness),))))
    out += bytes(round(255 * changes.suddenness(swarm._moves, c)) for c in range(width))
    out += bytes(4 * len(slots))
    for key in telling:
        p, q = key >> 8 & 255, key & 255
        count = swarm._hops[hops.place_of(slots[p], slots[q])]
        out += bytes((p, q, round(32 + 8 * math.log(count, 2))))
    out += struct.pack("<I", binascii.crc32(out))
    return out


def _telling_hops(swarm: DSOS, slots: list) -> tuple:
    """Return the long and the common hops, each with its merit and its prototypes in one number, and restlessness."""
    weights = swarm.weights
    positions = [kernel.position_of(swarm._block, slot) for slot in slots]
    telling: list = []
    hopped = shuffled = 0.0
    for p, slot in enumerate(slots):
        for q in range(p):
            count = swarm._hops[hops.place_of(slot, slots[q])]
            squared = kernel.squared_distance(swarm._block, positions[p], positions[q])
            length = math.sqrt(squared)
            shuffled += 2.0 * weights[p] * weights[q] * length
            if count:
                hopped += count * length
                heapq.heappush(telling, (log2(count) + log2(squared)) << 16 | p << 8 | q)
                if len(telling) > _HOPS_A_PROTOTYPE * len(slots):
                    heapq.heappop(telling)
    if not hopped:
        return [], 1
    samples = float(sum(weights))
    return telling, min(1, (hopped / samples) / (shuffled / samples**2))
