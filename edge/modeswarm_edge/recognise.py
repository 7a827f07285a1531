"""Judges samples by the fleet model: which mode is this, and how unfamiliar is it?"""

from collections import Counter, deque

import numpy as np

from modeswarm_edge.values import FleetModel, Pieces

NO_MODE = -1
_SIGMAS = 2.0  # of the chi-square distribution: where unfamiliar begins
_FOREIGN = 4.6  # this unfamiliar, a sample belongs to no mode
_RECENT, _RAISE, _CLEAR = 32, 20, 4  # an alert needs most recent samples, so that ramps and spikes raise none
_CELLS = 1 << 16  # bounds the memory of one comparison


def _nearest(samples: np.ndarray, centres: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, the nearest centre and the squared distance, weighting each channel by `precision`."""
    index, least = np.empty(len(samples), int), np.empty(len(samples))
    rows, offsets = max(1, _CELLS // sum(centres.shape)), centres - centres[0]  # a large origin would cost digits
    factors, constant = np.hstack([precision, -2 * precision * offsets]).T, (precision * offsets**2).sum(axis=1)
    for at in range(0, len(samples), rows):
        part = samples[at : at + rows] - centres[0]
        squares = np.hstack([part**2, part]) @ factors + constant
        index[at : at + rows], least[at : at + rows] = squares.argmin(axis=1), squares.min(axis=1)
    return index, np.maximum(least, 0)


def unfamiliarity(samples: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Distance to the nearest Gaussian in its own spreads, scaled so that ordinary samples score under 1."""
    width = samples.shape[1]
    floor = 1e-4 * np.ptp(centres, axis=0) + 1e-9 * np.abs(centres) + 1e-30  # what the wire format may round away
    squares = _nearest(samples, centres, np.maximum(spreads, floor) ** -2.0)[1]
    return np.sqrt(squares / (width + _SIGMAS * np.sqrt(2 * width)))


def strangeness(samples: np.ndarray, model: FleetModel) -> np.ndarray:
    """Unfamiliarity against the accepted modes; 0 while there are none."""
    known = model.baseline
    return unfamiliarity(samples, known.centres, known.spreads) if len(known.mode) else np.zeros(len(samples))


def nearest_mode(samples: np.ndarray, modes: Pieces, gains: np.ndarray) -> np.ndarray:
    return modes.mode[_nearest(samples, modes.centres, np.broadcast_to(gains**2, modes.centres.shape))[0]]


def assign(samples: np.ndarray, model: FleetModel) -> np.ndarray:
    """Each sample's mode id, or NO_MODE if it is far from them all."""
    live = model.gains > 0
    found = nearest_mode(samples, model.modes, model.gains)
    if live.any():
        spreads = np.maximum(model.modes.spreads[:, live], 0.25 / model.gains[live])
        found[unfamiliarity(samples[:, live], model.modes.centres[:, live], spreads) > _FOREIGN] = NO_MODE
    return found


class Watch:
    """Follows one stream, and steadies the verdicts over its recent samples."""

    def __init__(self) -> None:
        self.mode = NO_MODE
        self.unfamiliar = False
        self._modes: deque[int] = deque(maxlen=_RECENT // 2)
        self._scores = np.zeros(_RECENT)

    @property
    def score(self) -> float:
        return float(np.median(self._scores))

    def see(self, samples: np.ndarray, model: FleetModel) -> None:
        self._modes.extend(assign(samples[-_RECENT // 2 :], model).tolist())
        leader, votes = Counter(self._modes).most_common(1)[0]
        if votes > 0.6 * len(self._modes) or self.mode not in self._modes:
            self.mode = leader
        self._scores = np.r_[self._scores, strangeness(samples[-_RECENT:], model)][-_RECENT:]
        strange = int((self._scores > 1).sum())
        self.unfamiliar = strange > _CLEAR if self.unfamiliar else strange >= _RAISE
