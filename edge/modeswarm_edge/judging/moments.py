"""The mean and the spread of an alarm's readings, by which the user can call them normal."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from modeswarm_edge.protocol.alarms import Alarm


class Moments:
    """The mean and the spread of an alarm's samples.

    They are kept by mode, because an alarm takes some samples to end after the machine has stopped.
    """

    def __init__(self, origin: np.ndarray) -> None:
        self._origin = origin.copy()
        self._sums: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((3, len(origin))))  # of the powers 0, 1 and 2

    def add(self, values: np.ndarray, modes: np.ndarray) -> None:
        for mode in np.unique(modes).tolist():
            offsets = values[modes == mode] - self._origin
            self._sums[mode] += [(offsets**power).sum(axis=0) for power in range(3)]

    def describe(self, alarm: Alarm, modes: Iterable[int]) -> None:
        """Describe the alarm by its samples in these modes, or by all if it has none there."""
        own = [self._sums[mode] for mode in set(modes) if mode in self._sums] or list(self._sums.values())
        count, total, squares = np.sum(own, axis=0)
        shift = total / count
        alarm.centre = (self._origin + shift).tolist()
        alarm.spread = np.sqrt(np.maximum(squares / count - shift**2, 0)).tolist()
