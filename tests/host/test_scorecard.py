"""Pins what the count reaches on the scorecard's synthetic fleets and shapes. Its recordings are in test_replay.py."""

import numpy as np
import pytest

from modeswarm_edge.judging.judge import assign
from simulated import counted


def judge(scorecard, fleets):
    def method(fleet):
        group = counted(fleet.samples)
        return len(group.mode_ids), assign(np.concatenate(list(fleet.samples.values())), group.model())

    return scorecard.score(method, fleets)


@pytest.mark.parametrize(("seed", "reached"), [(0, 12), pytest.param(100, 11, marks=pytest.mark.slow)])
def test_synthetic_fleets(scorecard, seed, reached):
    exact, total, rand = judge(scorecard, scorecard.SUITES["synthetic"](range(seed, seed + 1)))
    assert reached <= exact <= total == 12
    assert rand > 0.97


@pytest.mark.slow
def test_shapes(scorecard):
    exact, _, rand = judge(scorecard, scorecard.SUITES["shapes"]())
    assert exact >= 13
    assert rand > 0.85


@pytest.mark.slow
def test_plants_of_fresh_seeds(scorecard):
    exact, _, rand = judge(scorecard, scorecard.SUITES["plants"](range(50, 52)))
    assert exact >= 9
    assert rand > 0.95


@pytest.mark.slow
def test_real_machines(scorecard):
    exact, _, rand = judge(scorecard, scorecard.real_machines())
    assert exact >= 11
    assert rand > 0.67
