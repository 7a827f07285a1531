"""Hours and energy of simulated logs with outages, several sensors and bad clocks, against plain sums of the rows."""

import json

import numpy as np
import pandas as pd
import pytest

from modeswarm_host import analyse
from modeswarm_host.runtime.dates import TrustedDate
from programs import wait_for
from simulated import journal

START = pd.Timestamp("2026-03-02T00:00Z")


def pump(seed=0, rows=3000):
    rng = np.random.default_rng(seed)
    runs = np.repeat(np.arange(200) % 2, rng.integers(30, 90, 200))[:rows]
    log = pd.DataFrame({"kW": 12 * runs + rng.normal(1, 0.1, rows), "flow": 40 * runs + rng.normal(1, 0.3, rows)})
    return log.round(3).set_axis(pd.date_range(START, periods=rows, freq="min", name="time"))


@pytest.fixture
def replay(command):
    return lambda *given: json.loads(command("modeswarm", "replay", *given, "--json", check=True).stdout)


def total(result, figure):
    return sum(row[figure] for row in result["usage"])


@pytest.mark.parametrize("seed", range(5))
def test_a_span_is_its_modes_plus_its_unknown_time(replay, tmp_path, seed):
    rng, log = np.random.default_rng(seed), pump(seed).astype(object)
    outage, failure = rng.integers(200, 1200), rng.integers(1600, 2500)
    log.iloc[failure : failure + 200] = "unavailable"
    log.iloc[2800:2900, 1] = "unavailable"  # the power still tells the mode
    log.drop(log.index[outage : outage + 300]).to_csv(tmp_path / "pump.csv")
    result = replay(tmp_path / "pump.csv")
    unknown = {each["cause"]: each["end"] - each["start"] for each in result["unknown"]}
    assert unknown == {"nothing was logged": 300 * 60, "kW had no value": pytest.approx(200 * 60, abs=300)}
    assert total(result, "seconds") + sum(unknown.values()) == pytest.approx(3000 * 60)


@pytest.mark.parametrize("as_sheets", [False, True])
def test_sensors_with_their_own_files_or_sheets_are_joined_on_time(replay, tmp_path, as_sheets):
    log = pump().tz_localize(None)
    power, flow = log[["kW"]], log[["flow"]].shift(20, "s")
    if as_sheets:
        with pd.ExcelWriter(tmp_path / "pump.xlsx") as workbook:
            power.to_excel(workbook, sheet_name="power")
            flow.to_excel(workbook, sheet_name="flow")
    else:
        power.to_csv(tmp_path / "power.csv")
        flow.to_csv(tmp_path / "flow.csv")
    result = replay(tmp_path, "--one-device")
    assert {channel["name"] for channel in result["channels"]} == {"kW", "flow"}
    assert total(result, "seconds") == pytest.approx(3000 * 60, abs=60)
    assert total(result, "energy_kwh") == pytest.approx(log["kW"].sum() / 60, rel=1e-3)


def test_two_sensors_under_one_name_count_once_and_are_told(command, tmp_path):
    pump(0).to_csv(tmp_path / "a.csv")
    pump(1).to_csv(tmp_path / "b.csv")
    done = command("modeswarm", "replay", tmp_path, "--one-device", "--json")
    assert "other readings for the same time" in done.stderr
    assert total(json.loads(done.stdout), "seconds") == 3000 * 60


def test_the_user_chooses_the_channel_of_the_energy(site):
    log = pump().rename(columns={"kW": "load"})
    assert set(analyse(log).usage()["energy_kwh"].to_pylist()) == {None}
    chosen = analyse(log, energy="load in W").usage()["energy_kwh"].to_pylist()
    assert sum(chosen) == pytest.approx(log["load"].sum() / 60_000, rel=1e-4)

    site.upload("pump.csv", log.drop(log.index[500:800]).to_csv())
    assert "no energy" in site.settled()["energy"]
    assert site.web.put("/api/knowledge", json={"energy": "load"}).status_code == 422
    site.web.put("/api/knowledge", json={"energy": "load in kW"}).raise_for_status()
    assert "as you chose" in site.settled()["energy"]
    expected = log.drop(log.index[500:800])["load"].sum() / 60
    assert total(site.web.get("/api/usage").json(), "energy_kwh") == pytest.approx(expected, rel=1e-4)
    [part] = site.web.get("/api/recordings").json()["parts"]
    assert part["unknown"] == [[log.index[500].timestamp(), log.index[800].timestamp(), "nothing was logged"]]


def test_one_stay_far_ahead_does_not_stretch_the_history(site):
    start = START.timestamp()
    site.send("d", journal(["x"], [(at, at + 600, 1, [1]) for at in (start, start + 50 * 365 * 86_400)]), "journal")
    wait_for(lambda: site.fleet()["devices"])
    assert site.host.query(lambda state: state.hours.extent("default", "d", state.now)) == (start, start + 600)


def test_the_host_believes_a_jump_of_its_clock_only_once_it_has_lasted():
    date = TrustedDate()
    clock = {0: 1000, 1: 1001 + 5e6, 9: 1009 + 5e6, 10: 1010, 20: 9020, 100: 9100, 200: 9200}
    assert [date.read(system, steady) for steady, system in clock.items()] == [1000, 1001, 1009, 1010, 1020, 1100, 9200]
