"""The count, from simulated streams through the learner and the wire format."""

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge.agent import device
from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host import analyse
from modeswarm_host.counting.count import count_modes
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.views.group import GroupView
from simulated import centres, counted, fleet, message, names, stream

FOUR = centres(4, 5)


def count(devices, **settings):
    return counted(devices, settings=CountSettings(**settings)).result.count


@pytest.mark.parametrize("seed", range(8))
def test_any_fleet_is_counted_and_its_samples_assigned(seed):
    rng = np.random.default_rng(seed)
    middles = centres(rng.integers(1, 13), rng.choice([2, 3, 8, 30]), seed)
    group = counted(fleet(middles, seed=seed))
    assert (len(group.mode_ids), group.result.count.unsure) == (len(middles), False)
    assert sorted(assign(middles, group.model())) == group.mode_ids


@pytest.mark.parametrize("seed", range(4))
def test_order_and_units_change_nothing(seed):
    rng, streams = np.random.default_rng(seed), fleet(centres(6, 5, seed, gap=6), seed=seed)
    order, gain, zero = rng.permutation(5), 10 ** rng.uniform(-6, 6, 5), rng.uniform(-500, 500, 5)
    others = {f"x{9 - d}": ((rows + zero) * gain)[:, order] for d, rows in enumerate(streams.values())}
    mixed = {name: message(rows[:, order], np.take(names(5), order).tolist()) for name, rows in streams.items()}
    mixed["pump0"] = streams["pump0"]
    assert [count(each).modes for each in (streams, others, mixed)] == [6, 6, 6]


def test_the_same_input_gives_the_same_answer_and_another_seed_the_same_count():
    summaries = [decode_snapshot(message(rows)).summary for rows in fleet(centres(7, 4, gap=6)).values()]
    first, again = count_modes(summaries), count_modes(summaries)
    assert (first.labels.tolist(), first.plausible) == (again.labels.tolist(), again.plausible)
    assert {count_modes(summaries, seed=seed).modes for seed in range(6)} == {7}


def power_ups(rows, _rng):
    rows[::300, 0] = 85.0
    return rows


FAULTS = {
    "a wrong reading after each power-up": power_ups,
    "flicker between two steps": lambda rows, rng: np.c_[rows, 21.60 + 0.01 * (rng.random(len(rows)) < 0.4)],
    "a large offset": lambda rows, _: rows + np.eye(rows.shape[1])[0] * 1e9,
    "a stuck channel": lambda rows, _: np.c_[rows, np.full(len(rows), 3.3)],
    "a daily swing": lambda rows, rng: np.c_[rows, rng.normal(10 * np.sin(np.arange(len(rows)) / 50), 0.1)],
    "spikes": lambda rows, rng: np.where(rng.random(rows.shape) < 0.001, 65535, rows),
}


@pytest.mark.parametrize("modes", [1, 4])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_sensor_fault_makes_no_mode_and_loses_none(fault, modes):
    rng = np.random.default_rng(0)
    assert count({name: FAULTS[fault](rows, rng) for name, rows in fleet(FOUR[:modes]).items()}).modes == modes


def test_identical_samples_for_hours_are_one_mode():
    frozen = np.tile(FOUR[0], (200_000, 1))
    assert count({"a": frozen}).modes == 1
    assert count({"a": np.vstack([stream(FOUR, 600), frozen])}).modes == 4


@pytest.mark.parametrize("modes", [1, 2, 5])
def test_one_channel_is_enough(modes):
    assert count({"a": stream(10.0 * np.arange(modes)[:, None], 800)}).modes == modes


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
@pytest.mark.parametrize(("modes", "channels", "devices"), [(2, 1, 1), (3, 2, 4), (8, 1, 4), (14, 2, 1), (14, 5, 4)])
def test_modes_with_little_or_no_noise(modes, channels, devices, noise):
    states = np.repeat(np.tile(centres(modes, channels), (2, 1)), 400, axis=0)
    assert count({f"d{d}": np.random.default_rng(d).normal(states, noise) for d in range(devices)}).modes == modes


@pytest.mark.parametrize("far", [100, 1000])
@pytest.mark.parametrize(("modes", "channels"), [(3, 2), (4, 4), (7, 6)])
def test_a_far_mode_does_not_blur_the_near_ones(modes, channels, far):
    middles = centres(modes, channels)
    middles[0, ::2] += far
    found = count(fleet(middles))
    # Where the far mode passes for running, near ones with the same load are one rest, and Finer parts them.
    assert (count(fleet(middles), modes=modes) if found.rest else found).modes == modes


def test_a_switch_that_dwells_separates_modes():
    rows = stream(FOUR[:1], 4000)
    assert count({"a": np.c_[rows, np.arange(4000) // 500 % 2]}).modes == 2


def test_a_device_a_thousand_times_louder_erases_no_mode():
    assert count(fleet(FOUR[:3], dwell=300) | {"loud": stream(FOUR[3:], 600_000)}).modes == 4


@pytest.mark.parametrize("top", [2**16, 2**32, 1e20])
def test_a_device_that_sends_garbage_erases_no_mode(top):
    group = counted(fleet(FOUR) | {"wild": np.random.default_rng(0).uniform(0, top, (600, 5))})
    assert len(set(assign(FOUR, group.model())) - {-1}) == 4


@pytest.mark.parametrize("healthy", [0, 7])
def test_a_burst_of_wild_readings_moves_no_mode(healthy):
    good = stream(np.tile(FOUR[:3], (110, 1)), 1000)
    burst = np.vstack([good[:30_000], np.full((20, 5), 65535.0), good[30_000:]])
    group = counted({"burst": burst} | {str(d): stream(FOUR[:3], 2000, d) for d in range(healthy)})
    assert np.allclose(
        sorted(shape.centre.tolist() for shape in group.result.shapes), sorted(FOUR[:3].tolist()), atol=0.3
    )
    assert [concern.device for concern in GroupView.of(group).concerns if concern.kind == "odd"] == ["burst"]


def test_a_device_gone_wild_is_named_and_moves_no_mode():
    streams = {str(d): stream(FOUR, 1000, d) for d in range(11)}
    streams["3"] = np.vstack([streams["3"], np.random.default_rng(0).uniform(0, 65535, (3000, 5))])
    group = counted(streams)
    assert np.allclose(sorted(shape.centre.tolist() for shape in group.result.shapes), sorted(FOUR.tolist()), atol=0.3)
    assert [concern.device for concern in GroupView.of(group).concerns if concern.kind == "odd"] == ["3"]


@pytest.mark.parametrize("channels", [350, 500])
def test_far_modes_in_hundreds_of_channels(channels, caplog):
    device._warn_once.cache_clear()
    middles = np.random.default_rng(0).uniform(-10, 10, (4, channels))
    assert count({"a": stream(middles, 1000)}).modes == 4
    assert f"a snapshot of {channels} channels holds" in caplog.text


def test_a_rare_mode_counts_by_its_evidence_unless_a_share_is_set():
    streams = {"a": np.vstack([stream(FOUR[:2], 200_000), stream(FOUR[2:3], 1000)])}
    assert (count(streams).modes, count(streams, min_share=0.01).modes) == (3, 2)


def test_the_user_steers_the_count():
    streams = fleet(np.array([[0, 0], [9, 0], [60, 50], [60, 59.0]]))
    found = [
        count(streams, **settings).modes for settings in ({}, {"level": -1}, {"level": -99}, {"modes": 2}, {"level": 1})
    ]
    assert found == [4, 3, 1, 2, 5]
    assert count(streams, modes=2).confidence < 0.5 < count(streams).confidence


@pytest.mark.parametrize("rows", [1, 2, 5, 30])
def test_too_little_data_is_unsure(rows):
    found = count({"a": stream(FOUR[:1], rows)})
    assert (found.modes, found.unsure) == (1, True)


def test_overlapping_modes_leave_another_count_plausible():
    found = count(fleet(np.array([[0, 0], [3.4, 0.0]]), dwell=1500))
    assert set(found.plausible) >= {1, 2}
    assert found.confidence < 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [0.05, 0.1, 0.17])
def test_a_machine_that_seldom_idles_rests_then(share, seed):
    rng = np.random.default_rng(seed)
    levels = np.searchsorted([share, 0.4], np.arange(1200) % 600 / 600, "right")
    log = pd.DataFrame({"kW": rng.normal(np.array([0.2, 5, 11])[levels], 0.05)})
    modes = analyse(log.set_axis(pd.date_range("2026-01-01", periods=1200, freq="5s", tz="UTC"))).modes.to_pandas()
    assert modes["share"][modes["resting"]].sum() == pytest.approx(share, abs=0.002)
