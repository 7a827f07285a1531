import doctest
import pickle
import tracemalloc

import numpy as np
import pytest

import simulated
from modeswarm_edge import DSOS
from modeswarm_edge.learner import dsos

RULES = pytest.mark.parametrize("rules", ["stream", "paper"])


def state(swarm):
    return {name: array.tobytes() for name, array in swarm.__getstate__().items()}


def odd_stream(seed, rules="stream"):
    """Blobs, constants, spikes and ramps in any order, on unlike scales."""
    rng = np.random.default_rng(seed)
    width = int(rng.integers(1, 10))
    parts = []
    for _ in range(8):
        rows, centre = int(rng.integers(1, 900)), rng.normal(0, 10, width)
        noise = [rng.normal(size=(rows, width)), np.zeros((rows, width)), rng.standard_cauchy((rows, width))]
        parts.append(centre + [*noise, np.linspace(0, centre, rows)][rng.integers(4)])
    rows = np.concatenate(parts)
    return (np.tanh(rows / 20) + 1) / 2 if rules == "paper" else rows * 10.0 ** rng.integers(-9, 9, width)


@RULES
@pytest.mark.parametrize("seed", range(12))
def test_invariants(rules, seed):
    rows, capacity = odd_stream(seed, rules), [2, 9, 33, 128][seed % 4]
    swarm = DSOS(rows.shape[1], capacity, rules=rules, lifetime=300)
    for part in np.array_split(rows, 7):
        swarm.learn_many(part)
        s = swarm._state
        links = {(p, int(q)): f for p in range(len(s.links)) for q, f in s.links[p, : s.particles[p]["degree"]]}
        assert all(p != q and links[q, p] == force and s.particles[q]["weight"] for (p, q), force in links.items())
        assert len(swarm.edges) * 2 == len(links) == s.particles["degree"].sum()
        assert np.isfinite(swarm.prototypes).all() and np.isfinite(s.variance).all() and (s.variance >= 0).all()
        assert len(swarm.weights) <= capacity
        if rules == "stream":
            assert swarm.weights.sum() == swarm.samples
    assert swarm.samples == len(rows)


@RULES
@pytest.mark.parametrize("seed", range(3))
def test_learn_many_equals_learn_one(rules, seed):
    rows = odd_stream(seed, rules).astype(np.float32)
    one, many = (DSOS(rows.shape[1], 32, rules=rules) for _ in range(2))
    many.learn_many(rows)
    for row in rows:
        one.learn_one(row.tolist() if seed else row)
    assert state(one) == state(many)


def test_six_modes_in_turn_each_keep_a_sixth():
    centres = simulated.centres(6, 8)
    swarm = DSOS(8)
    swarm.learn_many(simulated.stream(centres, 100_000))
    nearest = np.linalg.norm(swarm.prototypes[:, None] - centres, axis=2).argmin(axis=1)
    assert np.bincount(nearest, swarm.weights) / 600_000 == pytest.approx([1 / 6] * 6, abs=0.002)


def test_a_brief_mode_late_in_a_long_stream_gets_prototypes_of_its_own():
    *early, late = simulated.centres(4, 8)
    swarm = DSOS(8)
    swarm.learn_many(simulated.stream(np.array([*early, *early]), 50_000))
    swarm.learn_many(simulated.stream(np.array([late]), 300, seed=1))
    swarm.learn_many(simulated.stream(np.array(early), 20_000, seed=2))
    is_late = np.linalg.norm(swarm.prototypes - late, axis=1) < 4
    assert swarm.weights[is_late].sum() == pytest.approx(300, abs=3)


@RULES
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
def test_a_sample_that_is_not_finite_changes_nothing(rules, bad):
    rows = np.random.default_rng(0).random((600, 3))
    clean, dirty = DSOS(3, 16, rules=rules), DSOS(3, 16, rules=rules)
    clean.learn_many(rows)
    dirty.learn_many(np.insert(rows, [0, 300], [0.5, bad, 0.5], axis=0))
    assert dirty.rejected == 2
    dirty._swarm["rejected"] = 0
    assert state(dirty) == state(clean)


@pytest.mark.parametrize("sample", [[1, 2], [1, 2, 3, 4], [[1, 2, 3]], 5, [], [1, 2, 3, 4, 5, 6], ["a", "b", "c"]])
def test_a_sample_of_the_wrong_shape_changes_nothing(sample):
    swarm = DSOS(3)
    before = state(swarm)
    for learn in (lambda: swarm.learn_one(sample), lambda: swarm.learn_many([sample])):
        with pytest.raises(ValueError):
            learn()
    assert state(swarm) == before


def test_input_of_any_layout_is_read_and_left_alone():
    rows = np.random.default_rng(0).integers(0, 50, (400, 3))
    frozen = rows.astype(float)
    frozen.flags.writeable = False
    states = []
    for given in (rows, np.asfortranarray(rows, float), frozen, rows.tolist(), rows.astype(">f8")):
        swarm = DSOS(3, 16)
        swarm.learn_many(given)
        swarm.prototypes[:] = 0
        states.append(state(swarm))
    assert all(other == states[0] for other in states) and (frozen == rows).all()


def test_python_allocates_nothing_that_grows():
    swarm, rows = DSOS(8, 32), np.random.default_rng(0).random((100_000, 8))
    swarm.learn_many(rows[:100])
    some = list(rows[:5000])

    def traced():
        tracemalloc.start()
        swarm.learn_many(rows)
        for row in some:
            swarm.learn_one(row)
        figures = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return figures

    kept, peak = min(traced() for _ in range(3))  # another test's thread may allocate meanwhile
    assert kept < 1000 and peak < 4000


def test_the_state_is_small():
    assert DSOS(8, 128)._block.nbytes <= 100_000


def test_when_particles_run_out_the_paper_rules_feed_the_nearest():
    swarm = DSOS(1, 2, rules="paper")
    swarm.learn_many([[0.0], [0.001], [0.0005], [1.0]])
    assert swarm.weights.sum() == 4 and len(swarm.weights) == 2 and swarm.prototypes.max() > 0.3


def test_when_particles_run_out_the_stream_rules_merge_the_nearest_pair():
    swarm = DSOS(1, 3, ranges=[(0, 100)])
    swarm.learn_many([[0], [1], [50], [100]])
    assert sorted(zip(swarm.prototypes[:, 0], swarm.weights, strict=True)) == [(0.5, 2), (50, 1), (100, 1)]


def test_when_neighbour_slots_run_out_the_most_repelled_goes(monkeypatch):
    monkeypatch.setitem(dsos._NEIGHBOUR_SLOTS, "paper", 2)
    swarm = DSOS(1, 8, rules="paper")
    s = swarm._state
    s.mean[:4, 0] = s.position[0, :4] = 0.5, 0.1, 0.9, 0.52
    s.particles["weight"][:4], s.particles["radius"][:4], s.particles["degree"][:4] = 1, np.inf, (2, 1, 1, 0)
    s.links[0], s.links[1, 0], s.links[2, 0] = [(1, 3), (2, 7)], (0, 3), (0, 7)
    swarm._swarm["size"] = 4
    swarm.learn_one([0.505])
    assert sorted(swarm.edges.tolist()) == [[0, 1], [0, 3]]


@pytest.mark.parametrize("upset", ["constant start", "far mode", "65535", "-200"])
def test_the_scale_survives(upset):
    centres = simulated.centres(3, 3) + 50
    rows = simulated.stream(centres, 3000)
    if upset == "constant start":
        rows = np.vstack([np.tile(centres[0], (5000, 1)), rows])
    elif upset == "far mode":
        rows = np.vstack([rows[:3000], simulated.stream(centres[:1] + 100, 3000), rows[3000:]])
    else:
        rows[[0, 1500], 0] = float(upset)
    swarm = DSOS(3, 64)
    swarm.learn_many(rows)
    errors = np.linalg.norm(rows[-6000::10, None] - swarm.prototypes, axis=2).min(axis=1)
    assert errors.mean() < 1.3


def test_a_mean_still_moves_after_years():
    swarm = DSOS(1, 2, ranges=[(0, 1)])
    swarm.learn_many([[0.5]] * 10)
    swarm._state.particles["weight"][0] = 3e10  # ten years at 100 Hz
    swarm._swarm["error"], swarm._swarm["births"] = 1, 100
    swarm.learn_many([[0.6]] * 100)
    assert swarm.weights.tolist() == [3e10 + 100]
    assert swarm.prototypes[0, 0] - 0.5 == pytest.approx(0.1 * 100 / 3e10, rel=1e-3)


def test_a_half_life_forgets():
    swarm = DSOS(2, half_life=5000)
    swarm.learn_many(simulated.stream(np.array([[0, 0], [30, 0]]), 20_000))
    old = swarm.weights[swarm.prototypes[:, 0] < 15].sum()
    assert old / (swarm.weights.sum() - old) == pytest.approx(1 / 16, rel=0.05)


def test_a_pickled_swarm_goes_on_alike():
    rows = odd_stream(1)
    swarm = DSOS(rows.shape[1], 40)
    swarm.learn_many(rows[:1500])
    copy = pickle.loads(pickle.dumps(swarm))
    for each in (swarm, copy):
        each.learn_many(rows[1500:])
    assert state(copy) == state(swarm)


@pytest.mark.parametrize(
    "options",
    [
        {"capacity": 1},
        {"rules": "x"},
        {"lifetime": 0},
        {"ranges": [(1, 1), (0, 1)]},
        {"half_life": -1},
        {"capacity": 10**9},
    ],
)
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DSOS(2, **options)


def test_the_docstring_example():
    assert doctest.testmod(dsos) == (0, 3)
