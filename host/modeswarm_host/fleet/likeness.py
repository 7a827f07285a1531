"""Which of a new count's shapes are modes that are already known?"""

import numpy as np

from modeswarm_edge.kernels.distances import distances
from modeswarm_host.fleet.shapes import Outline, Shape

_LEAST_OVERLAP = 0.3  # how much of one shape must lie in the other, for them to be the same mode
_NAMED_WEIGHT = 4.0  # so that it outweighs both overlaps with the latest shape
_FARTHEST_MOVE = 0.25  # of the way to the next mode: a shape that has moved no farther is the same mode too


class Likeness:
    """The arrays have a row for each new shape, and a column for each known one."""

    def __init__(self, new: list[Shape], known: list[Shape]) -> None:
        self._new = new
        self._known = known
        size = len(new), len(known)
        self.new_in_known = np.reshape([[old.outline.covers(shape.outline) for old in known] for shape in new], size)
        self.known_in_new = np.reshape([[shape.outline.covers(old.outline) for old in known] for shape in new], size)

    def pairs(self, bonus: np.ndarray, named_at: list[Outline | None]) -> dict[int, int]:
        """Pair the new shapes with the known ones. `bonus` favours some known ones among those that fit.

        A known shape may have grown far beyond the readings that it was `named_at`. Its name goes where those are.
        """
        if not self._new or not self._known:
            return {}
        from scipy.optimize import linear_sum_assignment  # slow to load, and a first count does without

        named_in_new = np.reshape(
            [[shape.outline.covers(named) if named else 0 for named in named_at] for shape in self._new],
            self.new_in_known.shape,
        )
        overlap = np.maximum.reduce([self.new_in_known, self.known_in_new, named_in_new])
        fits = (overlap >= _LEAST_OVERLAP) | self._has_only_moved()
        merit = (self.new_in_known + self.known_in_new + _NAMED_WEIGHT * named_in_new + bonus + 1e-6) * fits
        chosen = zip(*linear_sum_assignment(merit, maximize=True), strict=True)
        return {int(new): int(known) for new, known in chosen if fits[new, known]}

    def _has_only_moved(self) -> np.ndarray:
        """Return which known shapes lie so near a new one that they have only moved.

        One machine's modes are far tighter than a fleet's, so a mode can leave its old shape as the fleet grows.
        """
        if len(self._new) < 2 or len(self._known) < 2:
            return np.zeros(self.new_in_known.shape, bool)
        new = np.array([shape.centre for shape in self._new])
        known = np.array([shape.centre for shape in self._known])
        scale = np.ptp(new, axis=0) + 4 * np.mean([shape.spread for shape in self._new], axis=0) + 1e-300
        moves = distances(new / scale, known / scale)
        to_next_new = np.sort(moves, axis=0)[1]
        return moves < _FARTHEST_MOVE * np.minimum(to_next_new, np.sort(distances(new / scale, new / scale))[:, 1:2])
