"""The gateway's snapshot format, topics and serial frames, as docs/wire.md gives them."""

import binascii
import math
import struct

from modeswarm_board import changes, kernel
from modeswarm_board.dsos import DSOS

_SPREADS_A_DEVIATION = 1.25  # for Gaussian noise
_ROUNDING = 64  # grains: a constant channel must not differ from a gateway's by our rounding alone
_PLAIN = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"


def address(group: str, device: str) -> str:
    for name in (group, device):
        if not 0 < len(name) <= 100 or name[0] == "_" or any(letter not in _PLAIN for letter in name):
            raise ValueError(f"{name!r} cannot name a board or group; use letters, digits, - and _, but no _ first")
    return f"{group}/{device}"


def topic(where: str, kind: str) -> str:
    return f"modeswarm/v1/{where}/{kind}"


def frame(where: str, snapshot: bytearray) -> str:
    return f"MSF1 {where} {binascii.b2a_base64(snapshot).decode().strip()}"


def names(channels: list) -> bytes:
    texts = [text.encode() for channel in channels for text in channel[:2]]
    if max(map(len, texts)) > 255 or len({channel[0].lower() for channel in channels}) < len(channels):
        raise ValueError("each channel needs a name of its own, of 255 bytes at most")
    return b"".join(bytes([len(text)]) + text for text in texts)


def encode_snapshot(swarm: DSOS, channels: list, stamp: tuple) -> bytearray:
    s, width, particles = swarm._block, len(channels), kernel.particles(swarm._block)
    worth = [channel[4] if len(channel) > 4 else 1 for channel in channels]
    grains = [worth[c] / swarm._gains[c] for c in range(width)]
    medians = [sorted(s[p[3] + c] for p in particles)[len(particles) // 2] for c in range(width)]
    widest = [max(1, max(s[p[3] + width + c] for p in particles)) for c in range(width)]

    current = [p[2] for p in particles].index(True)
    out = bytearray(struct.pack("<4sBQIIQHHH", b"MSSN", 1, *stamp, swarm.samples, width, len(particles), current))
    out += names(channels)
    jitters = [changes.jitter(swarm._changes[:], c) for c in range(width)]
    steps = [changes.step_size(swarm._changes, c) if jitters[c] else _ROUNDING for c in range(width)]
    for figures in (jitters, steps):
        for c in range(width):
            out += struct.pack("<f", figures[c] * abs(grains[c]))
    for c in range(width):
        out += struct.pack("<d", swarm._lows[c] * worth[c] + medians[c] * grains[c])
    for c in range(width):
        out += struct.pack("<f", _SPREADS_A_DEVIATION * widest[c] * abs(grains[c]))
    for p in particles:
        for c in range(width):
            bits = struct.unpack("<I", struct.pack("<f", (s[p[3] + c] - medians[c]) * grains[c]))[0]
            out += struct.pack("<I", bits + 0x80)[1:]
    for p in particles:
        for c in range(width):
            deviation = s[p[3] + width + c]
            out.append(max(0, round(255 + 8 * math.log(deviation / widest[c], 2))) if deviation else 0)
    for p in particles:
        out += struct.pack("<f", p[0])
    out += bytes(round(255 * p[1]) for p in particles)
    out += struct.pack("<I", binascii.crc32(out))
    return out
