"""Plain sickness alarms and plain health does not; and the life of an incident. The machines are simulated."""

import json
import threading
import time
from itertools import islice

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.alarms import Alarm, Blame
from modeswarm_edge.protocol.channels import Channel
from modeswarm_host import analyse
from modeswarm_host.cli.demo import PUMPS, _stream
from modeswarm_host.counting.limits import read_limit
from modeswarm_host.pumps import UNITS
from modeswarm_host.storage.alarms import Wanted
from plant import Plant, true_log
from programs import wait_for
from simulated import journal
from virtual import VirtualSite

START = pd.Timestamp("2026-03-02T00:00Z")
T0 = START.timestamp()


def pump(days, seed=0, idle=()):
    """It runs from 6 to 22 o'clock, and is read every two minutes."""
    times, rng = pd.date_range(START, periods=720 * days, freq="2min", name="time"), np.random.default_rng(seed)
    runs = (times.hour >= 6) & (times.hour < 22) & ~np.isin((times - START).days, idle)
    levels = {"kW": (0.5, 12, 0.15), "flow": (0.5, 30, 0.5), "bar": (1, 3, 0.05)}
    return pd.DataFrame(
        {c: rng.normal(np.where(runs, on, off), noise) for c, (off, on, noise) in levels.items()}, times
    )


def incidents_in(log, good=None, **options):
    return analyse(log, baseline=pump(24) if good is None else good, **options).incidents.to_pylist()


@pytest.mark.parametrize("period", [7, 12])
@pytest.mark.parametrize(
    ("channel", "fault"),
    [
        ("flow", lambda row, period: -29.5 * (row % period < 2)),
        ("kW", lambda row, period: 24.0 * (row % period == 0)),
        ("bar", lambda row, period: 1.5 * np.sin(row * 16 / period)),
    ],
)
def test_spikes_and_surges_are_one_incident_of_their_channel(channel, fault, period):
    log = pump(4, seed=1)
    log[channel] += fault(np.arange(len(log)), period) * (log["kW"] > 6)
    found = incidents_in(log)
    assert 0 < len(found) <= 2 and {each["channels"][0] for each in found} == {channel}


def test_a_holiday_and_a_soft_start_are_healthy():
    log = pump(14, seed=1, idle=range(2, 12))
    runs = log["kW"] > 6
    ramp = runs.rolling(10, min_periods=1).mean().clip(upper=runs) - runs
    assert incidents_in(log + np.outer(ramp, [11.5, 29.5, 2])) == []


def test_a_stuck_fridge_is_dated_from_its_last_stop():
    times = pd.date_range(START, periods=6000, freq="min", name="time")
    log = pd.DataFrame({"W": np.random.default_rng(0).normal(90 * (np.arange(6000) % 60 < 20), 1)}, times).abs()
    log.iloc[4820:5400] %= 1
    [incident] = incidents_in(log[3000:], log[:3000])
    assert (incident["kind"], incident["start"]) == ("stay", pytest.approx(times[4820].timestamp(), abs=150))


def test_one_wild_row_is_not_the_headline_of_a_small_shift():
    log = pump(3, seed=1)
    log["bar"] -= 0.4 * (log["kW"] > 6)
    log.iloc[400, 2] = 0
    assert incidents_in(log)[0]["summary"].startswith("bar up to 1")


def test_one_row_past_a_named_limit_lasts_one_row(tmp_path):
    log = pump(2, seed=1).rename(columns={"bar": "head_bar"})
    log.iloc[400, 2] = 9
    (tmp_path / "c.toml").write_text('[count]\nlimits = ["Blocked: head_bar > 5 bar"]')
    [incident] = incidents_in(log, log[720:], config=tmp_path / "c.toml")
    assert (incident["seconds"], incident["reason"]) == (120, "Blocked: head_bar > 5: head_bar 9")


@pytest.mark.parametrize("text", ["p > 5 kW", "p>5kW for 2 min", "Too high: p > 5 KW in Run", "p > 5e0"])
def test_a_limit_may_have_its_unit(text):
    assert read_limit(text, [Channel("p", "kW")]).condition.begins.on(np.array([[4.9], [5.1]])).tolist() == [
        False,
        True,
    ]


def test_a_limit_in_another_unit_is_refused():
    with pytest.raises(Refusal, match="figure in W, and its channels are in kW"):
        read_limit("p > 5 W", [Channel("p", "kW")])


def inverter(days, seed):
    times, rng = pd.date_range(START, periods=96 * days, freq="15min", name="time"), np.random.default_rng(seed)
    sun = (-np.cos(2 * np.pi * np.arange(len(times)) / 96)).clip(0) * rng.uniform(0.7, 1, len(times))
    return pd.DataFrame({"ac_kW": 900 * sun * rng.normal(1, 0.01, len(times)), "irradiation": sun}, times)


@pytest.mark.parametrize("days", [1, 12])
def test_an_outage_in_the_sun_blames_the_power(days):
    log = inverter(3, 1)
    log.iloc[96 + 40 : 96 + 58, 0] = 0
    [incident] = incidents_in(log, inverter(days, 0))
    assert incident["summary"].startswith("ac_kW up to") and "lower" in incident["summary"]


@pytest.mark.parametrize("has_outage", [False, True])
def test_a_baseline_that_hides_outages_is_warned_of(caplog, has_outage):
    good = inverter(12, 0)
    good.loc[has_outage & (good.index.day % 4 == 0) & (good.index.hour > 8), "ac_kW"] = 0
    incidents_in(inverter(1, 1), good)
    assert ("An outage will often raise no alarm" in caplog.text) == has_outage


def test_a_loggers_rows_of_zeros_blame_no_channel_and_head_no_other_fault():
    log = pump(3, seed=1)
    log.iloc[300:310] = log.iloc[1800:1810] = 0
    log.iloc[1700:1800, 2] -= 0.5
    assert sorted(each["summary"][:12] for each in incidents_in(log, pump(6))) == ["bar up to 20", "every channe"]


def test_a_cold_spell_beyond_those_of_the_baseline_is_no_fault_of_a_bearing():
    def with_bearing(log, cold):
        warmth = (30.0 * (log["kW"] > 6)).ewm(span=20).mean()
        return log.assign(bearing_c=18 + warmth + 2 * np.sin(np.arange(len(log)) / 300) - cold)

    assert incidents_in(with_bearing(pump(3, seed=1), cold=4), with_bearing(pump(12), cold=0)) == []


def test_the_demos_ramps_raise_nothing_and_its_steady_fault_is_one_incident():
    good, later = {}, {}
    for number in range(PUMPS):
        faulty = threading.Event()
        stream = _stream(number, faulty)
        rows = list(islice(stream, 4500))
        if number == 4:
            faulty.set()
        log = pd.DataFrame([*rows, *islice(stream, 1500)], pd.date_range(START, periods=6000, freq="s"), list(UNITS))
        good[f"pump{number}"], later[f"pump{number}"] = log[:1250], log[1250:]
    assert [(each["device"], len(each["alarms"])) for each in incidents_in(later, good)] == [("pump4", 1)]


def test_check_fails_where_most_rows_cannot_be_read(command, tmp_path):
    pump(4).to_csv(tmp_path / "good.csv")
    later = pump(2, seed=1).astype(object)
    later.iloc[300:] = "ERR"
    later.to_csv(tmp_path / "later.csv")
    done = command("modeswarm", "check", tmp_path / "later.csv", "--baseline", tmp_path / "good.csv")
    assert done.returncode not in (0, 3) and "most rows of" in done.stderr


def test_a_baseline_is_tested_on_its_last_third(site, command, tmp_path):
    log = pump(9)
    log.iloc[6 * 720 :, 2] += 0.11
    log.to_csv(tmp_path / "pump.csv")
    printed = command("modeswarm", "check", tmp_path / "pump.csv", "--baseline", tmp_path / "pump.csv", "--json")
    worth = json.loads(printed.stdout)["baseline"]["worth"]
    assert worth["widening"] > 1 and worth["share_alarmed"] <= 0.02
    site.upload("pump.csv", log.to_csv())
    site.settled()
    site.web.put("/api/normal", json={"periods": [[T0, T0 + 9 * 86_400]]}).raise_for_status()
    on_host = wait_for(lambda: site.fleet()["worth"])
    assert on_host.pop("hides_stops") == worth.pop("hides_stops") == ""
    assert on_host == pytest.approx(worth, abs=0.005, rel=0.3)


def test_a_live_machines_baseline_is_tested_on_its_gateway(broker, keep, tmp_path):
    log = true_log(0, rows=1800)
    log.iloc[1200:, 2] += 9
    plant = keep(Plant(broker, tmp_path, log))
    plant.feed(slice(0, len(log)))
    plant.settled()
    whole = [log.index[0].timestamp(), log.index[-1].timestamp()]
    plant.web.put("/api/normal", json={"periods": [whole]}).raise_for_status()
    worth = wait_for(lambda: plant.ask("fleet")["worth"])
    assert worth["share_alarmed"] > 0.3 and worth["widening"] == 1
    assert any("give a longer one" in each["text"] for each in plant.ask("fleet")["attention"])


def test_normal_by_dates_can_be_undone_and_needs_dates(site):
    log = pump(9)
    log.iloc[6 * 720 + 200 : 6 * 720 + 300, 1] -= 9
    site.upload("pump.csv", log.to_csv())
    site.settled()

    def after(reply):
        reply.raise_for_status()
        return any(mode["accepted"] for mode in site.settled()["modes"]), site.web.get("/api/incidents").json()["total"]

    assert site.web.put("/api/normal", json={"periods": []}).status_code == 422
    assert after(site.web.put("/api/normal", json={"periods": [[T0, T0 + 5 * 86_400]]})) == (True, 1)
    assert after(site.web.put("/api/normal", json={"periods": [[T0, T0 + 9 * 86_400]]})) == (True, 0)
    assert [after(site.web.delete("/api/normal")) for _ in range(2)] == [(True, 1), (False, 0)]


@pytest.mark.parametrize("has_uptime", [False, True])
def test_a_slow_sensor_is_not_judged_only_when_it_is_overdue(tmp_path, has_uptime):
    site = VirtualSite(tmp_path, source__silence=60, **{"source__time": ["uptime"]} if has_uptime else {})
    for number, reading in enumerate(pump(1)[160:200].to_dict("records")):
        site.now += 290
        site.talk()
        site.hear([reading | ({"uptime": 300 * number} if has_uptime else {})], seconds=10)
    site.settle()
    assert site.alarms() == [] and sum(site.totals().values()) > 30 * 300
    site.now += 1500
    site.settle()
    assert [each.alarm.kind for each in site.alarms()] == ["unjudged"]
    site.close()


class Feed:
    """A gateway's journal, written by hand. Times are hours."""

    def __init__(self, site):
        self.site, self.number = site, 0
        site.learn({"pump": pump(3).to_numpy()}, ["kW", "flow", "bar"])
        self.idle, self.run = (m["id"] for m in sorted(site.fleet()["modes"], key=lambda mode: mode["centre"]["kW"]))
        site.web.patch(f"/api/modes/{self.run}", json={"accepted": True})
        self.ask(lambda state: setattr(state.database.notices, "is_on", True))

    def ask(self, action):
        return self.site.host.query(action)

    def low_flow(self, start, end, value=22.0, **more):
        fields = {"kind": "reading", "mode": self.run, "channels": [Blame("flow", value, 30, 1)]} | more
        return Alarm(start=T0 + 3600 * start, end=end and T0 + 3600 * end, **fields)

    def send(self, alarms=(), runs=(), rests=(), flow=30):
        self.number += 1
        stays = [(T0 + 3600 * a, T0 + 3600 * b, self.run, [12, flow, 3]) for a, b in runs]
        stays += [(T0 + 3600 * a, T0 + 3600 * b, self.idle, [0.5, 0.5, 1]) for a, b in rests]
        self.site.send("pump", journal(["kW", "flow", "bar"], sorted(stays), alarms, number=self.number), "journal")
        wait_for(
            lambda: (
                json.loads(self.site.heard.get(topics.of_device("default", "pump", topics.RECEIPT), "{}")).get("number")
                == self.number
            )
        )
        return self.listed()

    def listed(self):
        return sorted(self.site.web.get("/api/incidents").json()["incidents"], key=lambda each: each["id"])

    def notices(self):
        return [each.text for each in self.ask(lambda state: state.database.notices.waiting("x", time.time() + 4000))]


@pytest.fixture
def feed(site):
    return Feed(site)


def test_an_incident_waits_through_a_stop_and_closes_after_running_well(feed):
    [first] = feed.send([feed.low_flow(1, None)], runs=[(0, 2)])
    [stopped] = feed.send([feed.low_flow(1, 3)], runs=[(2, 3)], rests=[(3, 20)])
    assert (first["state"], stopped["state"], stopped["id"]) == ("in_alarm", "waiting", first["id"])
    assert "run well for another 30 min" in stopped["outlook"] and len(feed.notices()) == 1
    [closed] = feed.send([feed.low_flow(20, 21)], runs=[(20, 40)])
    assert (closed["id"], closed["closed_by"], closed["end"]) == (first["id"], "recovered", T0 + 21 * 3600)
    assert ["alarm ended" in text for text in feed.notices()] == [False, True]
    assert len(feed.send([feed.low_flow(41, 42)], runs=[(40, 42)])) == 2


def test_a_fault_that_gets_far_worse_asks_for_attention_again(feed):
    [first] = feed.send([feed.low_flow(1, 2)], runs=[(0, 2)])
    for is_seen, alarm in ((True, feed.low_flow(2, 3, 20)), (False, feed.low_flow(3, None, 3.6))):
        feed.site.web.patch(f"/api/incidents/{first['id']}", json={"acknowledged": True})
        assert [each["acknowledged"] for each in feed.send([alarm])] == [is_seen]
    assert "now far worse" in feed.notices()[-1]


def test_accepting_a_mode_closes_its_incident_and_hides_no_fault(feed):
    in_idle = feed.low_flow(1, 2, 0.5, kind="mode", mode=feed.idle)
    assert [each["kind"] for each in feed.send([in_idle, feed.low_flow(3, None, 15)], runs=[(2, 4)])] == [
        "mode",
        "reading",
    ]
    for is_accepted in (True, False):
        feed.site.web.patch(f"/api/modes/{feed.idle}", json={"accepted": is_accepted})
        assert [each["closed_by"] for each in feed.send(runs=[(4, 5)], alarms=[feed.low_flow(3, None, 15)])] == [
            "accepted",
            "",
        ]


def test_a_service_and_this_is_normal_close_a_live_incident_until_they_are_undone(feed):
    [incident] = feed.send([feed.low_flow(1, None, centre=[12, 22, 3], spread=[0.1] * 3)], runs=[(0, 4)])
    web = feed.site.web
    for services, closing in (([["pump", T0 + 7200]], "serviced"), ([["pump", time.time() + 9999]], ""), ([], "")):
        web.put("/api/knowledge", json={"services": services}).raise_for_status()
        assert feed.listed()[0]["closed_by"] == closing
    for is_normal, closing in ((True, "normal"), (False, "")):
        web.patch(f"/api/incidents/{incident['id']}", json={"normal": is_normal}).raise_for_status()
        assert feed.listed()[0]["closed_by"] == closing


def test_a_settled_shift_closes_when_the_reading_comes_back(feed):
    assert feed.send([feed.low_flow(1, 6, 28, has_settled=True)], runs=[(0, 60)], flow=28)[0]["state"] == "settled"
    assert feed.send(runs=[(60, 90)])[0]["closed_by"] == "recovered"


def test_undoing_one_long_stay_keeps_the_others(feed):
    stays = [
        Alarm("stay", T0 + 1e5 * n, feed.run, T0 + 1e5 * n + 9, seconds=s, limit=99) for n, s in ((1, 400), (2, 900))
    ]
    first, second = feed.send(stays)
    for incident, is_normal in ((first, True), (second, True), (second, False)):
        feed.site.web.patch(f"/api/incidents/{incident['id']}", json={"normal": is_normal}).raise_for_status()
    assert feed.ask(lambda state: state.groups["default"].registry.modes[feed.run].taught_rhythm.longest_stay) == 600


def test_no_alarm_is_dropped_from_a_long_list(feed):
    for batch in range(12):
        hours = 10 * np.arange(200 * batch, 200 * batch + 200.0)
        feed.send([feed.low_flow(h + 1, h + 2) for h in hours.tolist()], runs=[(h, h + 10) for h in hours.tolist()])
    assert feed.ask(lambda state: state.database.incidents.count("default", Wanted())) == (2400, 0)
