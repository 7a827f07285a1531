"""The judge, with plan that the host makes of simulated pumps and sends through their wire formats."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import Judge, assign
from modeswarm_edge.judging.reasons import reason
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.constants import QUARTER
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.counting.settings import CountSettings, Knowledge
from simulated import accepted, counted, messages, stream

NAMES = ["flow", "amps", "temp"]
OFF, ON = MIDDLES = np.array([[0, 2, 30.0], [40, 20, 50]])


def cycles(count, seed=1, dwell=100):
    return stream(np.tile(MIDDLES, (count, 1)), dwell, seed)


def timed(rows, interval=1.0):
    return Samples(rows, interval * np.arange(len(rows)), np.full(len(rows), interval))


def plan_of(rows, **knowledge):
    group = counted({"pump": messages(rows, NAMES)}, settings=CountSettings(knowledge=Knowledge(**knowledge)))
    return accepted(group, {"pump": timed(rows)})["pump"]


@pytest.fixture(scope="module")
def good():
    return plan_of(cycles(30, seed=0))


def alarms_in(rows, plan):
    judge = Judge(plan.model, plan.baseline)
    judge.see(timed(rows))
    return judge.alarms


def test_a_healthy_pump_raises_nothing(good):
    assert alarms_in(cycles(300), good) == []


def test_a_fault_in_mid_stream_is_one_episode_with_its_reason(good):
    rows = cycles(10)
    rows[720:780, 1] += 9
    [alarm] = alarms_in(rows, good)
    assert (alarm.start, alarm.end) == (pytest.approx(724, abs=4), pytest.approx(785, abs=6))
    assert (alarm.kind, [blame.name for blame in alarm.channels]) == ("reading", ["amps"])
    worst = alarm.channels[0]
    assert worst.value == pytest.approx(rows[720:780, 1].max(), abs=1.5) and worst.value in rows[720:780, 1]
    assert worst.expected == pytest.approx(20, abs=0.5)
    assert reason(alarm, "Running", {"amps": "A"}).startswith(f"amps {worst.value:.0f} A")
    assert max(alarm.excerpt.values[0]) > 28 and min(alarm.excerpt.seconds) < 0 < max(alarm.excerpt.seconds)


def test_one_spike_is_no_alarm_and_a_small_lasting_shift_is(good):
    rows = cycles(10)
    rows[150, 0] = 65535
    rows[1100:1200, 2] += 3.5  # many single readings still lie within what was seen
    assert [(alarm.start // 100, alarm.channels[0].name) for alarm in alarms_in(rows, good)] == [(11, "temp")]


@pytest.mark.parametrize("seed", range(4))
def test_the_blocks_make_no_difference(good, seed):
    rng, rows = np.random.default_rng(seed), cycles(10)
    for start in rng.integers(0, 1900, 4):
        rows[start : start + rng.integers(5, 90)] += rng.normal(0, 9, 3)
    whole, pieces = (Judge(good.model, good.baseline) for _ in range(2))
    at_once = whole.see(timed(rows))
    cuts = np.unique([0, *rng.integers(0, 2000, 300), 2000])
    parts = [pieces.see(timed(rows).take(slice(*ends))) for ends in pairwise(cuts)]
    for column, *columns in zip(at_once, *parts, strict=True):
        assert np.array_equal(column, np.concatenate(columns))
    told = [[(a.kind, a.start, a.end, a.channels, a.excerpt) for a in judge.alarms] for judge in (whole, pieces)]
    assert told[0] == told[1] != []
    assert at_once.modes.tolist() == assign(rows, good.model).tolist()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("interval", [1, 700, 4000])
def test_nor_do_they_to_the_stays(seed, interval):
    rng, found = np.random.default_rng(seed), []
    samples, modes = timed(rng.normal(size=(600, 1)), interval), np.repeat([1, 2, 1, 2], [3, 300, 7, 290])
    samples.times[50:] += 500  # a gap
    for cuts in ([0, 600], np.unique([0, *rng.integers(0, 600, 200), 600])):
        cutter = StayCutter()
        stays = [cutter.push(samples.take(slice(*ends)), modes[slice(*ends)]) for ends in pairwise(cuts)]
        found.append(Stays.joined([*stays, cutter.finish(interval)]).cut_at(QUARTER).whole(QUARTER))
    assert all(np.allclose(whole, pieced, equal_nan=True, atol=1e-6) for whole, pieced in zip(*found, strict=True))
    assert (found[0].whole().seconds / interval).tolist() == [3, 47, 253, 7, 290]
    assert found[0].whole().starts.tolist() == [1, 1, 0, 1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_each_quarters_seconds_and_sums_are_those_of_the_samples(seed):
    rng, cutter = np.random.default_rng(seed), StayCutter()
    lengths, gaps = rng.choice([1, 7, 450, 900, 3100], 80), rng.choice([0, 0, 0, 40], 80)
    times, modes = np.r_[0, np.cumsum(lengths + gaps)[:-1]], rng.integers(0, 2, 20).repeat(4)
    values = np.where(rng.random((80, 11)) < 0.02, np.nan, rng.normal(size=(80, 11)))
    pushed = cutter.push(Samples(values, times.astype(float), np.r_[0.0, lengths[:-1]]), modes)
    stays = Stays.joined([pushed, cutter.finish(float(lengths[-1]))]).cut_at(QUARTER)
    seconds = np.concatenate([time + np.arange(length) for time, length in zip(times, lengths, strict=True)])
    plain, found = (np.zeros((seconds[-1] // 900 + 1, 2, 12)) for _ in range(2))
    np.add.at(
        plain, (seconds // 900, modes.repeat(lengths)), np.c_[np.ones(80), np.nan_to_num(values)].repeat(lengths, 0)
    )
    amounts = np.c_[stays.seconds, np.nan_to_num(stays.means) * stays.seconds[:, None]]
    np.add.at(found, ((stays.start // 900).astype(int), stays.mode), amounts)
    assert np.allclose(found, plain)


def related(count, seed):
    """Flow and amps follow one load."""
    rng = np.random.default_rng(seed)
    return rng.normal(ON + rng.normal(size=(count, 1)) * [4, 2, 0], 0.2)


def test_a_broken_relation_with_each_reading_in_range():
    rows = related(1000, seed=1)
    rows[500:600] = np.random.default_rng(2).normal(ON + np.array([3, -1.5, 0]), 0.2, (100, 3))
    assert [(alarm.kind, alarm.start // 100) for alarm in alarms_in(rows, plan_of(related(5000, 0)))] == [
        ("relation", 5)
    ]


def test_a_stay_that_is_far_too_long(good):
    [alarm] = alarms_in(np.vstack([cycles(2), stream(ON[None], 900), cycles(1)]), good)
    assert (alarm.kind, alarm.start, alarm.end) == ("stay", pytest.approx(600, abs=3), 1300)
    assert reason(alarm, "Running", {}) == "in Running for 16.7 min, and the limit is 5 min"


def test_starts_that_are_far_too_frequent(good):
    [alarm] = alarms_in(np.vstack([cycles(3), cycles(30, dwell=10), cycles(5)]), good)
    assert (alarm.kind, 600 < alarm.start < 900, alarm.end > 1200) == ("starts", True, True)


def test_slow_wear_is_a_quiet_notice(good):
    rows = cycles(600)
    rows[:, 1] += np.linspace(0, 4, len(rows))
    judge = Judge(good.model, good.baseline)
    assert not judge.see(timed(rows)).is_alarmed.any()
    assert {(alarm.kind, alarm.channels[0].name) for alarm in judge.alarms} == {("wear", "amps")}


def test_a_fault_is_never_absorbed(good):
    rows = cycles(600)
    rows[1000:, 1] += 8
    assert [(alarm.kind, alarm.end) for alarm in alarms_in(rows, good)] == [("reading", None)]


def test_a_context_channel_never_alarms(good):
    rows = cycles(10)
    rows[1000:, 2] += 25
    assert alarms_in(rows, good) != []
    assert alarms_in(rows, plan_of(cycles(30, seed=0), context_channels=("temp",))) == []


def test_one_setting_makes_it_more_sensitive(good):
    rows = cycles(10)
    rows[1100:1200, 1] += 1.5
    keen = plan_of(cycles(30, seed=0), sensitivity=2)
    assert [any(a.start // 100 == 11 for a in alarms_in(rows, each)) for each in (good, keen)] == [False, True]


def test_a_model_of_the_first_release_alarms_without_a_baseline(good):
    rows = cycles(5)
    rows[500:600, 1] += 15
    judge = Judge(good.model, Baseline(good.model.channels))
    assert judge.see(timed(rows)).is_alarmed[510:600].all()
    assert len(judge.alarms) == 1


def test_a_new_baseline_ends_an_alarm_without_waiting_for_a_sample(good):
    rows = stream(ON[None] + [0, 9, 0], 50)
    judge = Judge(good.model, good.baseline)
    judge.see(timed(rows, interval=5))
    wider = plan_of(np.vstack([cycles(30), stream(ON[None] + [0, 9, 0], 1000, seed=3)]))
    assert judge.is_alarmed
    judge.renew(wider.model, wider.baseline)
    assert (judge.is_alarmed, judge.alarms[0].end) == (False, 245)


def test_after_a_service_all_the_norms_of_a_mode_move_and_a_new_model_does_not_stop_that(good):
    baseline = good.baseline
    running = max(baseline.norms, key=lambda norm: norm.centre[0])
    seldom = running._replace(centre=running.centre + np.array([0, 8, 0]), samples=5.0)
    baseline = replace(baseline, norms=[*baseline.norms, seldom])
    rows = cycles(10) + np.array([0, 0, 7])
    rows[1720:1780, 1] += 25
    judge = Judge(good.model, baseline)
    judge.see(timed(cycles(1)))
    judge.relearn(serviced_at=1)
    judge = Judge(good.model, baseline, judge.remember())
    judge.see(timed(rows))
    assert [(alarm.start // 100, alarm.channels[0].name) for alarm in judge.alarms] == [(17, "amps")]
