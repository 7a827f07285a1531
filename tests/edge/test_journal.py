"""From a gateway's archive to the host's history, on a virtual clock. The machine is simulated."""

import shutil
from contextlib import closing

import numpy as np
import pytest

from modeswarm_edge.agent import journal
from modeswarm_edge.protocol.constants import QUARTER
from modeswarm_host.core import edits
from modeswarm_host.storage import backups
from modeswarm_host.storage.alarms import Origin
from virtual import NOON, VirtualSite

RULES = {"Off": "flow < 10", "On": "flow >= 10"}
HALVES = {"Off": "flow < 10", "High": "kW > 20", "Low": "kW <= 20"}


def pump(cycles, off=20, on=40, seed=0, extra_kw=0):
    runs = np.tile(np.repeat([0, 1], [off, on]), cycles)
    rows = np.random.default_rng(seed).normal(np.c_[40 * runs, 2 + (18 + extra_kw) * runs], 0.5).round(2)
    return [{"flow": flow, "kW": kw} for flow, kw in rows.tolist()]


def high_seconds(records):
    return 60 * sum(each["flow"] >= 10 and each["kW"] > 20 for each in records[:-1])


@pytest.fixture
def start(tmp_path, keep):
    return lambda **settings: keep(closing(VirtualSite(tmp_path, **settings)))


@pytest.fixture
def site(start):
    """It has heard 20 cycles, of which the last row has not lasted yet."""
    site = start()
    site.hear(pump(20))
    site.settle()
    site.tell(RULES)
    return site


@pytest.mark.parametrize("seed", range(2))
def test_lost_late_and_repeated_messages_change_no_figure(site, seed):
    site.broker.rng.seed(seed)
    for turn in range(10):
        site.broker.mishaps += site.broker.rng.choices(["lost", "late", "repeated"], k=10)
        site.hear(pump(2, seed=turn), talks_every=5)
        site.broker.release_delayed(share=0.5)
    site.broker.mishaps.clear()
    site.settle()
    assert site.totals() == pytest.approx({"Off": 40 * 1200, "On": site.heard_at - NOON - 60 - 40 * 1200})
    assert site.totals("starts") == {"Off": 40, "On": 40}


def test_a_pi_that_booted_with_no_clock_has_true_times(start):
    site = start(clock_error=-NOON + 20)
    site.is_cut_off = True
    site.hear(pump(5))
    site.is_cut_off = False
    site.talk(turns=3)
    site.settle()
    assert site.stays().spans == pytest.approx(np.array([[NOON + 60, NOON + 300 * 60]]), abs=0.01)


@pytest.mark.slow
def test_a_machine_that_switches_every_second_keeps_its_stays_within_a_thin_link(site):
    site.broker.bytes.clear()
    site.hear(pump(3600, off=1, on=1), seconds=1, talks_every=300)
    site.settle()
    assert (site.totals("starts"), site.stays().is_sum.any()) == ({"Off": 3620, "On": 3619}, False)
    assert site.broker.bytes["journal"] < 15_000


@pytest.mark.slow
def test_one_that_switches_faster_still_has_exact_quarters(site):
    began = site.now
    site.hear(pump(4500, off=1, on=1), seconds=0.25, talks_every=1000)
    site.settle()
    stays = site.stays().within(-(-began // QUARTER) * QUARTER, np.inf)
    first = stays.take(stays.start == stays.start[0])
    assert (first.is_sum.all(), first.seconds.tolist(), first.starts.tolist()) == (True, [450, 450], [1800, 1800])


@pytest.mark.slow
def test_a_long_outage_and_a_restart_lose_no_stay(site):
    site.is_cut_off = True
    site.hear(pump(80), talks_every=1200)
    site.gateway.close(site.now)
    site.boot()
    site.is_cut_off = False
    site.hear(pump(1)[:5], talks_every=1)
    site.settle()
    assert site.totals("starts") == {"Off": 101, "On": 100}


def test_a_power_cut_costs_a_minute(site):
    site.hear(pump(1, off=100, on=100), seconds=10, talks_every=1)
    cut_at = site.now
    site.boot()
    site.settle()
    assert cut_at - 60 <= site.stays().end.max() <= cut_at


@pytest.mark.slow
def test_an_edit_sends_only_the_days_that_it_changes(site):
    site.hear(pump(200, seed=1) + pump(3, extra_kw=9) + pump(20, seed=2), talks_every=3000)
    site.settle()
    sent = site.broker.bytes["journal"]
    site.tell({"Heavy": "kW > 25"} | RULES)
    assert (site.totals()["Heavy"], site.stays().is_relabelled.any()) == (3 * 2400, False)
    assert site.broker.bytes["journal"] - sent < sent / 5


@pytest.mark.slow
def test_a_rule_that_waits_holds_across_midnight_a_restart_and_an_edit(site):
    """The rows between its two conditions stay in its mode."""
    wave = [{"flow": 40.0 + n % 3, "kW": kw + n % 2 / 10} for n, kw in enumerate([30] + [20] * 1500 + [10] + [20] * 50)]
    rules = {"Hot": "kW > 25 until kW < 15"} | RULES
    site.tell(rules)
    site.hear(wave[:1000])
    site.gateway.close(site.now)
    site.boot()
    site.hear(wave[1000:])
    for told in (rules, RULES, rules):
        site.tell(told)
        assert site.totals().get("Hot") == (pytest.approx(1500 * 60) if "Hot" in told else None)


@pytest.mark.slow
def test_a_host_that_was_restored_gets_its_days_again(site):
    database, copy = site.host.folder / backups.DATABASE, site.folder / "copy"
    backups.copy_database(database, copy)
    site.hear(pump(30))
    site.settle()
    before = site.totals()
    site.host.lose_power()
    shutil.copy(copy, database)
    site.host.boot(site.now)
    site.settle()
    assert site.totals() == before


@pytest.mark.slow
def test_a_full_archive_drops_its_oldest_readings_but_no_hours_and_says_where_exactness_begins(site):
    site.gateway.store.budget, records = 40_000, pump(300, seed=1)
    for first in range(0, len(records), 1000):
        site.hear(records[first : first + 1000], talks_every=1000)
        site.gateway.store.close()
    site.tell(HALVES)
    device, stays = site.host.view.groups["default"].devices["pump"], site.stays()
    assert sum(path.stat().st_size for path in site.folder.glob("gateway/archive/*")) <= 40_000
    assert NOON + 86_400 < device.archive_since <= device.exact_since <= device.archive_since + QUARTER
    assert (stays.is_relabelled == (stays.start < device.exact_since)).all()
    assert stays.seconds.sum() == pytest.approx(site.heard_at - NOON - 60)
    exact = records[-1 - round(stays.seconds[~stays.is_relabelled].sum() / 60) :]
    high = next(mode.id for mode in site.host.group.registry.current if mode.title == "High")
    assert stays.seconds[~stays.is_relabelled & (stays.mode == high)].sum() == pytest.approx(
        high_seconds(exact), abs=60
    )


def test_an_alarm_that_comes_twice_is_one_alarm_and_stays_after_an_edit(site):
    site.accept_all()
    site.broker.mishaps += ["repeated"] * 50
    site.hear(pump(1, extra_kw=9) + pump(1), talks_every=1)
    site.broker.release_delayed(share=1)
    site.tell(RULES, sensitivity=0.9)
    assert [(each.origin, each.alarm.channels[0].name) for each in site.alarms()] == [(Origin.FEED, "kW")]


def test_a_new_limit_finds_alarms_in_the_past_and_takes_them_along_when_it_goes(site):
    site.hear(pump(1, extra_kw=9) + pump(1))
    site.tell(RULES, limits=("kW > 25",))
    [found] = site.alarms()
    assert (found.origin, found.alarm.kind, found.alarm.start) == (Origin.ARCHIVE, "limit", site.heard_at - 99 * 60)
    site.tell(RULES, limits=())
    assert site.alarms() == []


def test_alarms_that_were_dropped_offline_are_found_afterwards(site, monkeypatch):
    monkeypatch.setattr(journal, "MOST_ALARMS", 4)
    site.tell(RULES, limits=("kW > 25",))
    site.is_cut_off = True
    site.hear(pump(12, extra_kw=9) + pump(1))
    site.is_cut_off = False
    site.settle()
    site.hear(pump(1)[:2], talks_every=1)
    assert len(site.alarms()) == 12
    assert "found afterwards" in site.host.view.groups["default"].devices["pump"].notices[0]


@pytest.mark.parametrize("fields", [{"kW": "kW", "flow": "throughput"}, {"kW": "kW"}], ids=["renamed", "dropped"])
def test_a_field_that_has_gone_after_a_restart_is_not_held_and_costs_no_name(site, fields):
    site.tell({})
    for mode in site.host.group.registry.current:
        edits.edit_mode(site.host.state, "default", mode.id, name="On" if mode.shown_shape.centre[0] > 9 else "Off")
    site.accept_all()
    site.gateway.close(site.now)
    site.boot()
    site.hear([{name: each[field] for field, name in fields.items()} for each in pump(20, seed=1)])
    site.settle()
    assert site.totals() == pytest.approx({"Off": 40 * 1200, "On": 40 * 2400 - 120}, abs=50)
    assert site.alarms() == []


def test_a_forgotten_machine_of_a_gateway_stays_away_until_it_sends_again(start):
    site = start(source__device_by="machine")
    site.hear([each | {"machine": name} for each in pump(5) for name in ("north", "south")], seconds=30)
    site.settle()
    site.host.state.forget_devices("default", ["south"])
    site.hear([each | {"machine": "north"} for each in pump(2)])
    site.settle()
    site.gateway.close(site.now)
    site.boot()
    site.hear([each | {"machine": "north"} for each in pump(2)])
    site.settle()
    assert list(site.host.group.devices) == ["north"]
    back_at = site.now
    site.hear([each | {"machine": "south"} for each in pump(2)])
    site.settle()
    assert site.stays("south").seconds.sum() <= site.now - back_at + 3600


def test_a_machine_that_is_silent_after_a_restart_still_delivers_and_follows_edits(start):
    site, records = start(source__device_by="machine"), pump(10)
    for part, site.is_cut_off in ((records[:300], False), (records[300:], True)):
        site.hear([each | {"machine": name} for each in part for name in ("north", "south")], seconds=30)
        site.settle()
    site.gateway.close(site.now)
    site.boot()
    site.is_cut_off = False
    site.hear([each | {"machine": "north"} for each in pump(1)])
    site.tell(HALVES)
    assert site.totals(device="south")["High"] == pytest.approx(high_seconds(records), abs=48)
    assert not site.host.group.devices["south"].status.online
    site.hear([each | {"machine": "south"} for each in pump(1)])
    site.settle()
    assert (site.host.group.devices["south"].status.online, site.totals("starts", "south")["Off"]) == (True, 11)


def dated(records, first=0):
    return [each | {"time": int(NOON) + 60 * number} for number, each in enumerate(records, first)]


@pytest.mark.parametrize("case", ["late rows", "the clock goes back"])
def test_time_that_comes_twice_in_one_run_counts_once(start, case):
    site, records = start(), dated(pump(20))
    for number in range(605, 1190, 10) if case == "late rows" else ():
        records.insert(number + 2, records.pop(number))
    site.hear(records if case == "late rows" else records[:900] + dated(pump(10, seed=1), first=600))
    site.settle()
    assert site.stays().seconds.sum() == 1199 * 60


def test_a_past_that_is_filled_in_later_has_its_first_start(start):
    site = start()
    site.hear(dated(pump(5) + pump(1)[:10], first=600) + dated(pump(5)))
    site.settle()
    site.tell(RULES)
    assert site.totals("starts") == {"Off": 11, "On": 10}


def test_a_power_cut_just_after_an_edit_skips_no_later_row(site):
    site.is_cut_off, site.gateway.store.save = True, lambda: None
    site.hear(pump(10), talks_every=10_000)
    site.is_cut_off = False
    agent = site.gateway.agents["default", "pump"]
    agent.reporter.courier.begin_pass(agent.reporter.following.plan.judging, site.now)
    agent.reporter.save(site.now)
    site.boot()
    site.hear(pump(5))
    site.settle()
    assert site.totals("starts") == {"Off": 25, "On": 25}


@pytest.mark.slow
def test_choosing_the_power_keeps_the_energy_of_a_past_without_that_channel(start):
    site = start()
    site.hear(pump(20))
    site.settle()
    before = sum(site.totals("energy").values())
    site.gateway.close(site.now)
    site.boot()
    site.hear([{"flow": each["flow"], "P": each["kW"]} for each in pump(20) * 2])
    site.settle()
    site.tell({}, energy="P in kW")
    assert sum(site.totals("energy").values()) == pytest.approx(3 * before, rel=2e-3)


def test_a_slow_feed_whose_fields_all_have_new_names_is_soon_believed(site):
    site.tell(RULES, renamed_channels={"q": "flow", "P": "kW"})
    site.gateway.close(site.now)
    site.boot()
    site.hear([{"q": each["flow"], "P": each["kW"]} for each in pump(1)[:11]])
    site.settle()
    assert site.totals()["Off"] == pytest.approx(20 * 1200 + 600)
