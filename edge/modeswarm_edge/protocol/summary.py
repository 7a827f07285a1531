"""What the host needs of a swarm, in the input's units. The learner makes it, and the counting takes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Summary(NamedTuple):
    prototypes: np.ndarray  # (n, channels)
    spreads: np.ndarray  # (n, channels), standard deviations
    weights: np.ndarray  # (n,), in samples
    leaps: np.ndarray  # (n,), the share of each weight that arrived by a leap
    jitters: np.ndarray  # (channels,), the typical change between two samples
    steps: np.ndarray  # (channels,), differences this small mean nothing, as in a converter's flicker
    current: int  # the prototype that holds the latest sample

    def of_channels(self, places: Sequence[int]) -> "Summary":
        """Only the channels at these places, in that order."""
        return self._replace(
            prototypes=self.prototypes[:, places],
            spreads=self.spreads[:, places],
            jitters=self.jitters[places],
            steps=self.steps[places],
        )
