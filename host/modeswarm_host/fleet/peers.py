"""Finds the machines that differ from their like in the same mode."""

from typing import NamedTuple

import numpy as np

from modeswarm_host.counting.cells import moments

_FEWEST_DEVICES = 4  # in a mode, before one can stand out
_FEWEST_SAMPLES = 100  # of a device in a mode
_SIGMAS = 6.0
_MOST = 50
_SIGMA_PER_DEVIATION = 1.48  # of a bell curve, per median absolute deviation


class Outsider(NamedTuple):
    device: int
    label: int
    channel: int
    value: float
    expected: float
    tolerance: float


def find_outsiders(
    owners: np.ndarray, labels: np.ndarray, points: np.ndarray, variances: np.ndarray, weights: np.ndarray
) -> list[Outsider]:
    """Each array has a row for each prototype. A device is named once, for the first mode in which it stands out."""
    found: dict[int, Outsider] = {}
    for label in range(labels.max() + 1):
        rows = labels == label
        devices, cells = np.unique(owners[rows], return_inverse=True)
        if len(devices) < _FEWEST_DEVICES:
            continue
        means, own_variances, samples = moments(cells, points[rows], variances[rows], weights[rows])
        settled = samples >= _FEWEST_SAMPLES
        if settled.sum() < _FEWEST_DEVICES:
            continue
        devices, means = devices[settled], means[settled]
        middle = np.median(means, axis=0)
        between = _SIGMA_PER_DEVIATION * np.median(np.abs(means - middle), axis=0)
        within = np.median(own_variances[settled], axis=0)
        tolerance = _SIGMAS * np.sqrt(between**2 + within / 4) + 1e-3 * np.abs(middle) + 1e-30
        excess = np.abs(means - middle) / tolerance
        for row in np.flatnonzero(excess.max(axis=1) > 1)[:_MOST]:
            c = int(excess[row].argmax())
            outsider = Outsider(
                int(devices[row]), label, c, float(means[row, c]), float(middle[c]), float(tolerance[c])
            )
            found.setdefault(outsider.device, outsider)
    return list(found.values())[:_MOST]
