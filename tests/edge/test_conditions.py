"""The language of rules, and how its conditions are followed along a stream."""

import random
from itertools import pairwise

import numpy as np
import pytest

from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.following_rules import Switch
from modeswarm_edge.protocol.conditions import parse_condition

NAMES = ["kW", "supply", "return", "Air Temp (°C)", "kW.mean", "1", "heat and power"]
ROWS = np.random.default_rng(0).uniform(0, 50, (200, len(NAMES)))
KW, SUPPLY, RETURN, AIR, MEAN, ONE, BOTH = ROWS.T


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("KW<5", KW < 5),
        ("10 < kW < 45", (KW > 10) & (KW < 45)),
        ("supply - return > 5 AND kW >= 1e1", (SUPPLY - RETURN > 5) & (KW >= 10)),
        ("kW < 5 or kW > 40 and not (supply ≤ 25)", (KW < 5) | ((KW > 40) & (SUPPLY > 25))),
        ("abs(supply-return) / 2 > kW * 0.5", np.abs(SUPPLY - RETURN) > KW),
        ("air temp (°C) > 020 and kW.mean > -.5", AIR > 20),
        ("1 < 25 and kW < inf", ONE < 25),
        ('kW > 1 and "1" > 30', (KW > 1) & (ONE > 30)),
        ("heat and power > 25", BOTH > 25),
    ],
)
def test_a_condition_holds_where_numpy_says(text, truth):
    assert parse_condition(text, NAMES).begins.on(ROWS).tolist() == truth.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("flwo < 5", 'no channel "flwo"'),
        ("kW < 5 and oil temp > 3", 'no channel "oil temp"'),
        ("kW", "no condition"),
        ("kW < 5,5", "decimal point"),
        ("2 < 3", "no condition"),
        ("kW ** 9 ** 9 ** 9 > 1", "no condition"),
        ("__import__('os').getpid() > 0", "no channel"),
        ("channel_99 > 0", "no condition"),
        ("(" * 900 + "kW" + ")" * 900 + " > 1", "no condition"),
        ("-" * 1900 + "kW > 1", "no condition"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(Refusal, match=cause):
        parse_condition(text, NAMES)


def test_random_text_is_read_or_refused():
    rng, words = (
        random.Random(0),
        [*NAMES, *"<>=+-*/()'\"\\.,[]\0", "and", "or", "not", "until", "for", "2 min", "5", "abs"],
    )
    read = 0
    for _ in range(5000):
        try:
            condition = parse_condition(" ".join(rng.choices(words, k=rng.randint(1, 6))), NAMES)
        except Refusal:
            continue
        assert condition.begins.on(ROWS).dtype == bool
        read += 1
    assert read


def followed(text, values, cuts=()):
    switch = Switch(parse_condition(text, ["x"]))
    samples = Samples(np.array(values, float)[:, None], np.arange(len(values)) * 60.0, np.full(len(values), 60.0))
    edges = [0, *cuts, len(values)]
    return [int(each) for a, b in pairwise(edges) for each in switch.push(samples.take(slice(a, b)))]


def test_hysteresis_and_a_shortest_stay():
    assert followed("x > 10 until x < 8", [9, 11, 9, 8, 7, 9]) == [0, 1, 1, 1, 0, 0]
    assert followed("x > 10 for 2 min", [0, 11, 0, 11, 11, 11, 11, 0, 0, 0]) == [0, 0, 0, 0, 0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_the_blocks_play_no_part(seed):
    rng, text = np.random.default_rng(seed), "x > 0.5 until x < -0.5 for 3 min"
    values = np.sin(np.cumsum(rng.normal(0, 0.5, 500)))
    assert followed(text, values, sorted(rng.integers(0, 500, 60))) == followed(text, values)
