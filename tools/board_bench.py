"""Measures the board learner's speed, allocation and checksum on MicroPython, on a simulated stream of six modes.

Usage: MICROPYPATH=firmware_py micropython -X heapsize=192k tools/board_bench.py [SAMPLES]
Under CPython it prints the checksum alone.
"""

import binascii
import gc
import json
import sys
import time
from array import array

from modeswarm_board import DSOS

CHANNELS, CAPACITY, BATCH = 6, 64, 50
seed = 1


def random() -> int:
    """Draw a number from Lehmer's generator modulo 65537, which is the same on every port."""
    global seed
    seed = seed * 75 % 65537
    return seed


def draw(batch: list, centre: list) -> None:
    for row in batch:
        for c in range(CHANNELS):
            row[c] = centre[c] + sum(random() % 401 for _ in range(4))


def learn(swarm: DSOS, batch: list) -> None:
    for i in range(len(batch)):
        swarm.learn_one(batch[i])


def float_scan(prototypes: array, x: list) -> tuple:
    """Search for the two nearest in plain floats. The learner's whole step is measured against this."""
    best = second = 1e30
    for p in range(0, len(prototypes), CHANNELS):
        total = 0.0
        for c in range(CHANNELS):
            gap = prototypes[p + c] - x[c]
            total += gap * gap
        if total < second:
            best, second = (total, best) if total < best else (best, total)
    return best, second


def main() -> None:
    samples, native = int(sys.argv[1]) if len(sys.argv) > 1 else 60_000, sys.implementation.name == "micropython"
    swarm, batch = DSOS([(0, 65535)] * CHANNELS, CAPACITY), [array("H", [0] * CHANNELS) for _ in range(BATCH)]
    centres = [[20_000 + random() % 5000 for _ in range(CHANNELS)] for _ in range(6)]
    prototypes = array("f", (random() for _ in range(CAPACITY * CHANNELS)))
    learning = scanning = allocated = 0
    for turn in range(samples // BATCH):
        draw(batch, centres[turn // 40 % 6])
        if not native:
            learn(swarm, batch)
            continue
        import micropython

        before, began = micropython.mem_total(), time.ticks_us()
        micropython.heap_lock()
        learn(swarm, batch)
        micropython.heap_unlock()
        learning += time.ticks_diff(time.ticks_us(), began)
        allocated += micropython.mem_total() - before
        x = [float(value) for value in batch[0]]
        gc.collect()
        began = time.ticks_us()
        for _ in range(2):
            float_scan(prototypes, x)
        scanning += time.ticks_diff(time.ticks_us(), began) * BATCH // 2
    result = {
        "checksum": binascii.crc32(swarm._hops, binascii.crc32(swarm._moves, binascii.crc32(swarm._block))),
        "weight": sum(swarm.weights),
        "prototypes": len(swarm.weights),
    }
    result["state_bytes"] = 4 * (len(swarm._block) + len(swarm._changes) + len(swarm._moves) + len(swarm._sample))
    result["state_bytes"] += 2 * len(swarm._hops)
    if native:
        result |= {"allocated": allocated, "steps_a_second": samples * 10**6 // learning}
        result["float_scans_a_second"] = samples * 10**6 // scanning
    print(json.dumps(result))


main()
