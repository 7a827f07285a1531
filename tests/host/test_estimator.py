import doctest
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import estimator_checks_generator

from modeswarm_host import PLDC
from modeswarm_host.counting import estimator
from simulated import centres, learned, stream

# The array API check skips itself unless SciPy was started in that mode, and PLDC claims no such support.
CHECKS = [check for _, check in estimator_checks_generator(PLDC()) if "array_api" not in check.func.__name__]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.func.__name__)
def test_scikit_learns_checks(check):
    check(PLDC())


@pytest.mark.parametrize("make", [make_moons, lambda *size, **how: make_circles(*size, factor=0.4, **how)])
def test_curved_shapes(make):
    rows, truth = make(2000, noise=0.05, random_state=0)
    assert adjusted_rand_score(truth, PLDC().fit_predict(rows)) > 0.98


def test_centres_outliers_and_weights():
    middles = centres(3, 4)
    rows = np.vstack([stream(middles, 300), np.full((1, 4), 500.0)])
    model = PLDC().fit(rows)
    assert (model.n_clusters_, model.labels_[-1]) == (3, -1)
    assert np.allclose(model.cluster_centers_[model.predict(middles)], middles, atol=0.25)
    assert PLDC().fit(rows, sample_weight=np.r_[np.ones(600), np.zeros(301)]).n_clusters_ == 2
    assert PLDC().fit(rows, sample_weight=np.r_[np.ones(900), 400]).n_clusters_ == 4


@pytest.mark.parametrize(("channels", "modes", "devices"), [(1, 3, 1), (2, 1, 4), (3, 6, 4), (8, 5, 50), (8, 4, 300)])
def test_pooled_prototypes_with_their_weights(channels, modes, devices):
    swarms = [learned(stream(centres(modes, channels), 1500, seed)).swarm for seed in range(devices)]
    prototypes, weights = np.vstack([s.prototypes for s in swarms]), np.concatenate([s.weights for s in swarms])
    assert [PLDC().fit(prototypes, sample_weight=w).n_clusters_ for w in (weights, weights / weights.sum())] == [
        modes
    ] * 2


def test_a_few_repeated_rows_are_distinct_states():
    assert PLDC().fit(np.repeat(centres(3, 2), 500, axis=0)).n_clusters_ == 3


def test_no_kernel_matrix_is_stored():
    rows = stream(centres(5, 4), 20_000)
    tracemalloc.start()
    found, peak = PLDC().fit(rows).n_clusters_, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == 5
    assert peak < 30 * rows.nbytes


def test_the_docstring_example():
    assert doctest.testmod(estimator) == (0, 2)
