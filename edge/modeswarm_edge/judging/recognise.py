"""Which mode is a sample in, and how unfamiliar is it?"""

from collections import Counter, deque

import numpy as np

from modeswarm_edge.protocol.model import NO_MODE, FleetModel, Pieces

_UNFAMILIAR_SIGMAS = 2.0  # of the chi-square distribution: where a score of 1 lies
_NO_MODE_SCORE = 4.6  # a sample this far from every mode belongs to none
_THINNEST_PIECE = 0.25  # on the model's common scale, when a sample's mode is chosen
_RECENT_SAMPLES = 32
_RAISE_AT = 20  # unfamiliar samples among the recent ones: most, so that ramps and spikes raise no alert
_CLEAR_AT = 4
_MOST_DISTANCES = 1 << 16  # computed at once, which bounds the memory


def _nearest(samples: np.ndarray, centres: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, the nearest centre and the squared distance, weighting each channel by `precision`."""
    origin = centres[0]  # distances are expanded into products, which would lose digits far from zero
    offsets = centres - origin
    factors = np.hstack([precision, -2 * precision * offsets]).T
    constants = (precision * offsets**2).sum(axis=1)
    nearest = np.empty(len(samples), int)
    least = np.empty(len(samples))
    rows = max(1, _MOST_DISTANCES // sum(centres.shape))
    for start in range(0, len(samples), rows):
        part = slice(start, start + rows)
        shifted = samples[part] - origin
        squares = np.hstack([shifted**2, shifted]) @ factors + constants
        nearest[part] = squares.argmin(axis=1)
        least[part] = squares.min(axis=1)
    return nearest, np.maximum(least, 0)


def unfamiliarity(samples: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Distance to the nearest Gaussian in its own spreads, scaled so that ordinary samples score under 1."""
    width = samples.shape[1]
    rounding = 1e-4 * np.ptp(centres, axis=0) + 1e-9 * np.abs(centres) + 1e-30  # what the wire format may lose
    _, squares = _nearest(samples, centres, precision=np.maximum(spreads, rounding) ** -2.0)
    return np.sqrt(squares / (width + _UNFAMILIAR_SIGMAS * np.sqrt(2 * width)))


def baseline_score(samples: np.ndarray, model: FleetModel) -> np.ndarray:
    """Unfamiliarity against the accepted modes; 0 while there are none."""
    baseline = model.baseline
    if not len(baseline.mode):
        return np.zeros(len(samples))
    return unfamiliarity(samples, baseline.centres, baseline.spreads)


def nearest_mode(samples: np.ndarray, modes: Pieces, gains: np.ndarray) -> np.ndarray:
    nearest, _ = _nearest(samples, modes.centres, precision=np.broadcast_to(gains**2, modes.centres.shape))
    return modes.mode[nearest]


def assign(samples: np.ndarray, model: FleetModel) -> np.ndarray:
    """Each sample's mode id, or NO_MODE if it is far from them all."""
    modes = nearest_mode(samples, model.modes, model.gains)
    counted = model.gains > 0
    if counted.any():
        spreads = np.maximum(model.modes.spreads[:, counted], _THINNEST_PIECE / model.gains[counted])
        scores = unfamiliarity(samples[:, counted], model.modes.centres[:, counted], spreads)
        modes[scores > _NO_MODE_SCORE] = NO_MODE
    return modes


class Judge:
    """Follows one stream, and steadies the verdicts over its recent samples."""

    def __init__(self) -> None:
        self.mode = NO_MODE
        self.unfamiliar = False
        self._modes: deque[int] = deque(maxlen=_RECENT_SAMPLES // 2)
        self._scores = np.zeros(_RECENT_SAMPLES)

    @property
    def score(self) -> float:
        return float(np.median(self._scores))

    def see(self, samples: np.ndarray, model: FleetModel) -> None:
        self._modes.extend(assign(samples[-_RECENT_SAMPLES // 2 :], model).tolist())
        [(leader, votes)] = Counter(self._modes).most_common(1)
        if votes > 0.6 * len(self._modes) or self.mode not in self._modes:
            self.mode = leader
        self._scores = np.r_[self._scores, baseline_score(samples[-_RECENT_SAMPLES:], model)][-_RECENT_SAMPLES:]
        unfamiliar = int((self._scores > 1).sum())
        self.unfamiliar = unfamiliar > _CLEAR_AT if self.unfamiliar else unfamiliar >= _RAISE_AT
