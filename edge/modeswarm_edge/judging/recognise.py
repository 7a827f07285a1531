"""How far points lie from Gaussians: from the pieces of a model, or from prototypes."""

import numpy as np

from modeswarm_edge.protocol.model import FleetModel, Pieces

PIECE_BAND = 3.0  # spreads that a reading may lie from an accepted piece, where there are no norms
_UNFAMILIAR_SIGMAS = 2.0  # of the chi-square distribution: where a score of 1 lies
_NO_MODE_SCORE = 4.6  # a sample this far from every mode belongs to none
_THINNEST_PIECE = 0.25  # on the model's common scale, when a sample's mode is chosen
_MOST_DISTANCES = 1 << 16  # computed at once, which bounds the memory


def _nearest(samples: np.ndarray, centres: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's nearest centre and its squared distance, weighting each channel by `precision`."""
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


def resolved(centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return the spreads, but none finer than what the wire format may lose."""
    return np.maximum(spreads, 1e-4 * np.ptp(centres, axis=0) + 1e-9 * np.abs(centres) + 1e-30)


def usual_square(width: int) -> float:
    """Return the squared distance from a Gaussian's centre, in its own spreads, within which its ordinary
    samples lie.
    """
    return width + _UNFAMILIAR_SIGMAS * np.sqrt(2 * width)


def unfamiliarity(samples: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return the distance to the nearest Gaussian in its own spreads, scaled so that ordinary samples score under 1."""
    _, squares = _nearest(samples, centres, precision=resolved(centres, spreads) ** -2.0)
    return np.sqrt(squares / usual_square(samples.shape[1]))


def baseline_score(samples: np.ndarray, model: FleetModel) -> np.ndarray:
    """Return the samples' unfamiliarity against the accepted modes. It is 0 while there are none."""
    baseline = model.baseline
    if not len(baseline.mode):
        return np.zeros(len(samples))
    return unfamiliarity(samples, baseline.centres, baseline.spreads)


def nearest_mode(samples: np.ndarray, modes: Pieces, gains: np.ndarray) -> np.ndarray:
    nearest, _ = _nearest(samples, modes.centres, precision=np.broadcast_to(gains**2, modes.centres.shape))
    return modes.mode[nearest]


def reaches(model: FleetModel) -> np.ndarray:
    """Return how far each piece reaches along each counted channel.

    A sample beyond all these ellipsoids has no mode.
    """
    counted = model.gains > 0
    spreads = np.maximum(model.modes.spreads[:, counted], _THINNEST_PIECE / model.gains[counted])
    return resolved(model.modes.centres[:, counted], spreads) * _NO_MODE_SCORE * np.sqrt(usual_square(counted.sum()))
