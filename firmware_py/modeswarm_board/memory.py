"""Checks that a learner of some size fits in the board's heap."""

import gc

from modeswarm_board import hops, kernel, wire

_SPARE_BYTES = 24_000  # for sockets, files, the user's driver, and the holes that a heap gets
_TLS_BYTES = 36_000
_BYTES_A_PROTOTYPE = 120  # of the lists from which a snapshot is made


def _bytes_needed(channels: list, capacity: int, has_tls: bool) -> int:
    publishing = wire.snapshot_size(channels, capacity) + _BYTES_A_PROTOTYPE * capacity
    learning = 4 * kernel.words(len(channels), capacity) + 2 * hops.entries(capacity)
    return learning + publishing + _SPARE_BYTES + _TLS_BYTES * has_tls


def check_memory(channels: list, capacity: int, has_tls: bool) -> None:
    """Refuse a size that does not fit, since the board would otherwise fail days later, when the swarm has filled."""
    if not hasattr(gc, "mem_free"):
        return
    gc.collect()
    free, needed = gc.mem_free(), _bytes_needed(channels, capacity, has_tls)
    if needed > free:
        fitting = [size for size in range(16, capacity, 8) if _bytes_needed(channels, size, has_tls) <= free]
        cure = f"use capacity={fitting[-1]}, or fewer channels" if fitting else "use fewer channels"
        cause = f"{len(channels)} channels at a capacity of {capacity} need {needed // 1000} KB"
        raise ValueError(f"{cause}, and {free // 1000} KB are free; {cure}")
