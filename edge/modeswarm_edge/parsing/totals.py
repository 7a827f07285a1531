"""Tells what a running total has counted from each reading to the next."""

import numpy as np


def steps_of(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps, and at which of them the total has started again. A step is negative where it has slipped."""
    is_reset = totals[1:] < totals[:-1] / 2
    return np.where(is_reset, totals[1:], np.diff(totals)), is_reset
