"""Gives the clock by which a gateway is paced, and by which it dates what arrives."""

import time

_OFFSET = time.time() - time.monotonic()


def steady_time() -> float:
    """Return Unix seconds that never jump, whatever is done to the machine's clock."""
    return time.monotonic() + _OFFSET
