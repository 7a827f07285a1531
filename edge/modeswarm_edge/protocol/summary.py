"""What the host needs of a swarm, in the input's units. The learner makes it, and the counting takes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

HOPS_A_PROTOTYPE = 3  # pairs that a device sends
STEP_PER_JITTER = 1.88  # root mean square over geometric mean, for Gaussian noise


def noise_variance(jitters: np.ndarray) -> np.ndarray:
    """Return the variance of each channel's noise. A step from one sample to the next holds the noise of both."""
    return (STEP_PER_JITTER * jitters) ** 2 / 2


class Evidence(NamedTuple):
    """What the order of samples shows. A device of the first release sends none."""

    suddenness: np.ndarray  # (channels,), 1 for a channel that switches or is noise, and near 0 for one that drifts
    seconds: np.ndarray  # (n,), that each prototype's samples lasted; all 0 where there are no times
    hop_pairs: np.ndarray  # (m, 2), prototypes of which one held the sample right after the other's
    hop_counts: np.ndarray  # (m,), in both directions
    restlessness: float  # the mean length of a hop, over that of the same samples shuffled: 1 where there is no order
    wander: np.ndarray | None = None  # (channels,), the share of the variance that is as slow as the record is long
    relations: np.ndarray | None = None  # (channels, channels), the correlations of their changes

    def of_channels(self, places: Sequence[int]) -> "Evidence":
        return self._replace(
            suddenness=self.suddenness[places],
            wander=None if self.wander is None else self.wander[places],
            relations=None if self.relations is None else self.relations[np.ix_(places, places)],
        )


class Summary(NamedTuple):
    prototypes: np.ndarray  # (n, channels)
    spreads: np.ndarray  # (n, channels), standard deviations
    weights: np.ndarray  # (n,), in samples
    leaps: np.ndarray  # (n,), the share of each weight that arrived by a leap
    jitters: np.ndarray  # (channels,), the typical change between two samples
    steps: np.ndarray  # (channels,), differences this small mean nothing, as in a converter's flicker
    current: int  # the prototype that holds the latest sample
    evidence: Evidence | None = None

    @property
    def variances(self) -> np.ndarray:
        """The variance of each channel, over all the samples."""
        shares = self.weights / self.weights.sum()
        offsets = self.prototypes - self.prototypes[0]
        return shares @ ((offsets - shares @ offsets) ** 2 + self.spreads**2)

    def of_channels(self, places: Sequence[int]) -> "Summary":
        """Return only the channels at these places, in that order."""
        return self._replace(
            prototypes=self.prototypes[:, places],
            spreads=self.spreads[:, places],
            jitters=self.jitters[places],
            steps=self.steps[places],
            evidence=self.evidence and self.evidence.of_channels(places),
        )
