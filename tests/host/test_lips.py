"""LIPS alone, on the CEC 2013 niching functions F1 to F5."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from modeswarm_host.counting.lips import lips

TRAP = [0, 2.5, 5, 7.5, 12.5, 17.5, 22.5, 27.5, 30], [200, 0, 160, 0, 140, 0, 160, 0, 200]
FUNCTIONS = {  # the function, its bounds and its global optima
    "F1": (lambda x: np.interp(x, *TRAP), [(0, 30)], [[0], [30]]),
    "F2": (lambda x: np.sin(5 * np.pi * x) ** 6, [(0, 1)], [[0.1], [0.3], [0.5], [0.7], [0.9]]),
    "F3": (
        lambda x: 4 ** -(((x - 0.08) / 0.854) ** 2) * np.sin(5 * np.pi * (x**0.75 - 0.05)) ** 6,
        [(0, 1)],
        [[0.0796998]],
    ),
    "F4": (
        lambda x, y: 200 - (x**2 + y - 11) ** 2 - (x + y**2 - 7) ** 2,
        [(-6, 6), (-6, 6)],
        [[3, 2], [-2.805118, 3.131313], [-3.779310, -3.283186], [3.584428, -1.848127]],
    ),
    "F5": (
        lambda x, y: -((4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2),
        [(-1.9, 1.9), (-1.1, 1.1)],
        [[0.089842, -0.712656], [-0.089842, 0.712656]],
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_global_optimum_is_found_in_50_000_evaluations(name, seed):
    function, bounds, optima = FUNCTIONS[name]
    rng, (low, high) = np.random.default_rng(seed), np.transpose(bounds)
    start = rng.uniform(low, high, (100, len(low)))
    best, fitness = lips(lambda at: function(*at.T), start, (low, high), 499, rng)
    summits = best[fitness > function(*optima[0]) - 1e-4]
    assert (cdist(optima, summits).min(axis=1) < 0.01).all()
