"""Incidents, plain limits and the user's choice of what is normal, on simulated machines."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge.protocol.status import Status, encode_json
from modeswarm_host import analyse
from modeswarm_host.fleet.notices import Notice
from modeswarm_host.storage.database import Database
from programs import wait_for

START = pd.Timestamp("2026-03-02T00:00Z")
DAY = 144  # rows


def chiller(days=60, seed=0, oil=400.0):
    """It runs for a third of each day."""
    rng, runs = np.random.default_rng(seed), np.tile(np.repeat([0, 1, 0], DAY // 3), days)
    columns = {"amps": 2 + 30 * runs, "oil": oil * runs + 50, "bearing_c": 30 + 40 * runs}
    log = pd.DataFrame(columns) + rng.normal(0, [0.5, 5, 1], (len(runs), 3))
    return log.round(2).set_axis(pd.date_range(START, periods=len(log), freq="10min", name="time"))


def shifted(log, channel, by, first_day, last_day=999):
    day = np.arange(len(log)) // DAY
    return log.assign(**{channel: log[channel] + by * ((day >= first_day) & (day < last_day) & (log["amps"] > 10))})


def judged(log, **options):
    return analyse(log[30 * DAY :], baseline=log[: 30 * DAY], **options)


def test_a_small_lasting_shift_is_one_incident_and_the_next_fault_is_still_seen():
    found = judged(shifted(shifted(chiller(), "oil", -25, 35), "amps", 9, 55, 56))
    oil, amps = sorted(found.incidents.to_pylist(), key=lambda each: each["start"])
    assert (oil["end"], oil["settled"], len(oil["alarms"]) > 3) == (None, True, True)
    assert oil["summary"].startswith("oil up to") and "% lower" in oil["summary"]
    assert amps["channels"][0] == "amps" and amps["severity"] > oil["severity"]
    assert not found.rows["alarm"].to_numpy()[15 * DAY : 25 * DAY].any()


def test_a_gross_fault_of_a_channel_that_has_settled_is_a_new_incident():
    found = judged(shifted(shifted(chiller(), "oil", -25, 35), "oil", -200, 55, 56)).incidents.to_pylist()
    days = [((each["start"] - START.timestamp()) // 86_400, each["settled"], each["end"] is None) for each in found]
    assert days == [(35, True, True), (55, False, False)]


def test_a_gross_fault_never_settles_and_its_reason_quotes_a_real_worst_row():
    log = shifted(chiller(), "oil", -200, 35)
    found = judged(log)
    [incident] = found.incidents.to_pylist()
    assert (incident["end"], incident["settled"], len(incident["alarms"])) == (None, False, 25)
    for [blame, *_] in found.alarms["channels"].to_pylist():
        assert blame["value"] in log[blame["name"]].tolist()
        assert abs(blame["value"] - blame["expected"]) > blame["tolerance"]


def test_check_takes_its_normal_time_by_dates_and_its_limits_fire_at_once(command, tmp_path):
    log = shifted(shifted(chiller(), "amps", 9, 10, 12), "amps", 9, 40, 41)
    log.iloc[50 * DAY + 60, 2] = 93
    log.to_csv(tmp_path / "chiller.csv")
    flags = ["--normal", "2026-03-02..2026-04-01", "--except", "2026-03-12..2026-03-14", "--timezone", "UTC"]
    done = command(
        "modeswarm",
        "check",
        tmp_path / "chiller.csv",
        *flags,
        "--limit",
        "bearing_c > 90",
        "--json",
        "--csv",
        tmp_path / "out",
    )
    starts = {
        (each["kind"], int(each["start"] - START.timestamp()) // 86_400)
        for each in json.loads(done.stdout)["incidents"]
    }
    assert (done.returncode, starts) == (3, {("reading", 10), ("reading", 40), ("limit", 50)})
    alarms = pd.read_csv(tmp_path / "out/alarms.csv").set_index("kind")
    assert pd.Timestamp(alarms["start"]["limit"]) == log.index[50 * DAY + 60]
    assert alarms["reason"]["limit"] == "bearing_c > 90: bearing_c 93"


@pytest.fixture
def watched(site):
    """A chiller whose first month is normal, and whose oil pressure then falls by much."""
    site.upload("chiller.csv", shifted(chiller(), "oil", -120, 45).to_csv())
    site.settled()
    site.web.put(
        "/api/normal", json={"periods": [[START.timestamp(), START.timestamp() + 30 * 86_400]]}
    ).raise_for_status()
    return site


def incidents(site, **query):
    site.settled()
    return site.web.get("/api/incidents", params=query).json()["incidents"]


def test_calling_an_incident_normal_takes_all_its_alarms_and_can_be_undone(watched):
    before = incidents(watched)
    assert [(each["end"], len(each["alarms"])) for each in before] == [(None, 15)]
    assert watched.web.get("/api/alarms?limit=3").json()["total"] == 15
    assert len(pd.read_csv(io.BytesIO(watched.web.get("/api/alarms.csv").content))) == 15
    watched.web.patch(f"/api/incidents/{before[0]['id']}", json={"normal": True}).raise_for_status()
    assert incidents(watched) == []
    [withdrawn] = watched.web.get("/api/alarms").json()["withdrawn"]
    assert withdrawn["normal"]
    watched.web.patch(f"/api/alarms/{withdrawn['id']}", json={"normal": False}).raise_for_status()
    assert [len(each["alarms"]) for each in incidents(watched)] == [15]


def test_undoing_normal_brings_back_an_incident_of_several_modes_with_its_note(site):
    log = chiller()
    log.iloc[45 * DAY :, 1] += 120  # at rest too
    site.upload("chiller.csv", log.to_csv())
    site.settled()
    site.web.put("/api/normal", json={"periods": [[START.timestamp(), START.timestamp() + 30 * 86_400]]})
    for each in incidents(site):
        site.web.patch(f"/api/incidents/{each['id']}", json={"acknowledged": True, "note": "pump"})
    before = incidents(site)
    for is_normal in (True, False):
        for each in before:
            site.web.patch(f"/api/incidents/{each['id']}", json={"normal": is_normal}).raise_for_status()
        site.settled()
    assert incidents(site) == before != []


def test_a_fault_that_comes_during_another_is_an_incident_of_its_own():
    log = chiller()
    run = 40 * DAY + DAY // 3
    log.iloc[run : run + 2 * DAY, 0] += 12
    log.iloc[run + DAY : run + 4 * DAY, 2] -= 25
    amps, bearing = sorted(judged(log).incidents.to_pylist(), key=lambda each: each["start"])
    assert (amps["channels"][0], bearing["channels"][0]) == ("amps", "bearing_c")
    moments = [amps["start"], amps["last_in_alarm"], bearing["start"], bearing["last_in_alarm"]]
    assert log.index.searchsorted(pd.to_datetime(moments, unit="s", utc=True)) - run == pytest.approx(
        [0, 2 * DAY, DAY, 4 * DAY], abs=12
    )


def test_a_gross_fault_has_not_settled_because_a_small_one_beside_it_has():
    log = chiller()
    log.iloc[35 * DAY : 40 * DAY] += [30, 0, 4]
    [incident] = judged(log).incidents.to_pylist()
    assert not incident["settled"] and incident["end"]


@pytest.mark.parametrize("row", [DAY // 3, DAY // 2, DAY - 10])
def test_a_limit_in_a_counted_mode_fires_though_the_reading_is_in_no_mode(site, row):
    log = chiller(10)
    log.iloc[5 * DAY + row, 2] = 150
    site.upload("chiller.csv", log.to_csv())
    site.settled()
    running = max(site.web.get("/api/fleet").json()["modes"], key=lambda mode: mode["centre"]["amps"])
    site.web.patch(f"/api/modes/{running['id']}", json={"name": "On"})
    site.web.put("/api/knowledge", json={"limits": ["bearing_c > 90 in On"], "resting_mode": "on"}).raise_for_status()
    site.web.patch(f"/api/modes/{running['id']}", json={"name": "Running"})
    expected = [log.index[5 * DAY + row].timestamp()] if log["amps"].iloc[row] > 10 else []
    assert [each["start"] for each in incidents(site)] == expected
    knowledge = site.web.get("/api/fleet").json()["knowledge"]
    assert (knowledge["limits"], knowledge["resting_mode"]) == (["bearing_c > 90 in Running"], "Running")


def test_calling_a_shift_normal_leaves_the_other_channels_watched(site):
    site.upload("a.csv", shifted(chiller(), "oil", -30, 35).to_csv())
    site.upload("b.csv", shifted(chiller(seed=1), "bearing_c", 10, 50, 51).to_csv())
    site.settled()
    site.web.put("/api/normal", json={"periods": [[START.timestamp(), START.timestamp() + 30 * 86_400]]})
    for each in incidents(site, device="a"):
        site.web.patch(f"/api/incidents/{each['id']}", json={"normal": True}).raise_for_status()
    assert [(each["device"], each["channels"][0]) for each in incidents(site)] == [("b", "bearing_c")]


def test_a_service_ends_the_incident_and_sets_new_levels(site):
    log = shifted(shifted(chiller(), "oil", -40, 40), "amps", 9, 55, 56)
    site.upload("chiller.csv", log.to_csv())
    site.settled()
    site.web.put("/api/normal", json={"periods": [[0, START.timestamp() + 30 * 86_400]]}).raise_for_status()
    site.web.put("/api/knowledge", json={"services": [["chiller", START.timestamp() + 42 * 86_400]]}).raise_for_status()
    assert sorted((each["channels"][0], len(each["alarms"])) for each in incidents(site)) == [("amps", 1), ("oil", 2)]


def test_accepting_again_leaves_the_faults_out(site):
    site.upload("good.csv", chiller(30).to_csv(), device="chiller")
    modes = site.settled()["modes"]
    site.upload("later.csv", shifted(chiller(), "amps", 4, 50, 52)[30 * DAY :].to_csv(), device="chiller")
    site.settled()
    site.web.put("/api/normal", json={"periods": [[0, START.timestamp() + 30 * 86_400]]}).raise_for_status()
    assert len(incidents(site)) == 1
    for mode in modes:
        site.web.patch(f"/api/modes/{mode['id']}", json={"accepted": True}).raise_for_status()
    assert len(incidents(site)) == 1


def test_a_machine_is_judged_by_its_own_norms(site):
    """The second has as much less oil pressure as the first one's fault takes away."""
    site.upload("a.csv", chiller(30).to_csv())
    site.upload("b.csv", chiller(30, seed=1, oil=372).to_csv())
    for mode in site.settled()["modes"]:
        site.web.patch(f"/api/modes/{mode['id']}", json={"accepted": True})
    site.upload("a.csv", shifted(chiller(33), "oil", -28, 31)[30 * DAY :].to_csv())
    assert [(each["device"], each["channels"][0]) for each in incidents(site)] == [("a", "oil")]


def test_a_machine_that_cannot_be_judged_is_an_incident_until_it_is_retired(site):
    site.learn({"pump": chiller(5).to_numpy()})
    site.send("pump", encode_json(Status(online=True, health="silent", detail="unit 3 does not answer")), "status")
    [incident] = wait_for(lambda: incidents(site))
    assert (incident["reason"], incident["end"]) == ("not being judged: unit 3 does not answer", None)
    assert 'modeswarm_device_judged{device="pump",group="default"} 0.0' in site.web.get("/metrics").text
    site.web.put("/api/device/retired?id=pump", json={"retired": True}).raise_for_status()
    site.send("pump", encode_json(Status(online=True, health="silent")), "status")
    assert incidents(site)[0]["end"]
    assert [each["retired"] for each in site.fleet()["devices"]] == [True]


@pytest.mark.parametrize("seed", range(10))
def test_the_last_notice_never_says_ended_of_a_trouble_that_is_on(tmp_path, seed):
    notices, rng, now = Database(tmp_path / "host.sqlite").notices, np.random.default_rng(seed), 1e9
    notices.is_on = True
    for turn in range(40):
        now += rng.choice([10, 10, 600, 5000])
        notices.add(Notice("pump", "ended" if turn % 2 else "began", is_trouble=not turn % 2), now)
        if not turn % 2:
            assert notices.waiting("target", now)[-1].text == "began"
    assert notices.waiting("target", now + 3600)[-1].text == "ended"
