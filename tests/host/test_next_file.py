"""What a group knows of its channels holds for its next file and its next machine. The logs are simulated."""

import copy
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from modeswarm_host import analyse
from modeswarm_host.fleet.planning import plan_of
from programs import wait_for


def press(month, kilowatts=10, name="kW"):
    """It runs for ten hours on each of three days."""
    times, rng = (
        pd.date_range(f"2026-{month:02}-01", periods=864, freq="5min", tz="UTC", name="time"),
        np.random.default_rng(month),
    )
    runs = (times.hour >= 6) & (times.hour < 16)
    power = np.where(runs, kilowatts, 0.5) * rng.normal(1, 0.02, len(times))
    return pd.DataFrame({name: power, "flow": rng.normal(2 + 38 * runs, 0.3)}, times).round(3)


def plain(*powers):
    """Return the running hours, the starts and the kWh of these months."""
    return pytest.approx(
        [30 * len(powers), 3 * len(powers), sum(each.to_numpy().sum() for each in powers) / 12], rel=1e-5
    )


def figures(site):
    site.settled()
    rows = pd.DataFrame(
        site.web.get("/api/running", params={"from": "2026-01-01", "to": "2026-12-01"}).json()["running"]
    )
    return [rows["seconds"].sum() / 3600, rows["starts"].sum(), rows["energy_kwh"].sum()]


def tell(site, **knowledge):
    site.web.put("/api/knowledge", json=knowledge).raise_for_status()


@pytest.fixture
def gateway(command, broker, tmp_path):
    def run(device, log):
        log.to_csv(path := tmp_path / f"{device}.csv")
        state = tmp_path / f"{device} state"
        command("modeswarm-edge", "run", path, "--broker", broker.url, "--id", device, "--state", state, check=True)

    return run


def test_a_phase_that_the_next_month_adds_counts(site, tmp_path):
    logs = [press(month, 4, "L1 kW").assign(**{"L2 kW": lambda log: log["L1 kW"]}) for month in (3, 4)]
    logs[1]["L3 kW"] = logs[1]["L1 kW"]
    (folder := tmp_path / "press").mkdir()
    for month, log in enumerate(logs):
        log.to_csv(folder / f"{month}.csv")
        site.upload(f"{month}.csv", log.to_csv(), device="press")
    expected = plain(*(log.drop(columns="flow") for log in logs))
    assert figures(site) == expected
    [replayed] = analyse(folder, one_device=True).running().to_pylist()
    assert [replayed["seconds"] / 3600, replayed["starts"], replayed["energy_kwh"]] == expected
    tell(site, roles={"L3 kW": "context"})
    assert figures(site) == plain(*(log[["L1 kW", "L2 kW"]] for log in logs))


def test_a_columns_new_name_holds_for_later_files(site):
    logs = [press(month, name="X") for month in (3, 4, 5)]
    site.upload("march.csv", logs[0].to_csv(), device="press", options=json.dumps({"rename": {"X": "kW"}}))
    site.upload("april.csv", logs[1].to_csv(), device="press")
    site.upload("may.csv", logs[2].to_csv(), device="other")
    tell(site, units={"flow": "l/s"})
    assert figures(site) == plain(*(log["X"] for log in logs))
    kept = site.upload("june.csv", logs[2].to_csv(), preview=True, options=json.dumps({"rename": {"X": "X"}})).json()
    assert kept["roles"][0]["name"] == "X"


def test_a_name_that_mends_one_machines_unit_does_not_spread(site):
    site.upload("a.csv", press(3, name="P W").to_csv(), options=json.dumps({"rename": {"P W": "P kW"}}))
    for device, name in (("a", "P kW"), ("b", "P W")):
        preview = site.upload("april.csv", press(4, name="P W").to_csv(), device=device, preview=True).json()
        assert preview["roles"][0]["name"] == name


def test_a_unit_holds_for_like_machines(site):
    logs = [press(3).add_prefix(f"CH{number}_") for number in (1, 2, 3)]
    for number, log in enumerate(logs):
        site.upload(f"chiller {number}.csv", log.to_csv())
        if number == 1:
            site.settled()
            tell(site, units={"CH_kW": "W"})
    assert figures(site) == plain(*(log.iloc[:, 0] / 1000 for log in logs))


def test_a_new_gateway_reads_a_finished_file_by_the_groups_roles(site, gateway):
    logs = [
        press(month).assign(T1=lambda log: (500 + log["kW"].cumsum() / 12).round(3)).drop(columns="kW")
        for month in (3, 4)
    ]
    site.upload("press.csv", logs[0].to_csv())
    site.settled()
    tell(site, roles={"T1": "meter"}, units={"T1": "kWh"})
    wait_for(lambda: "T1.rate" in site.settled()["energy"])
    gateway("live", logs[1])
    assert figures(site)[2] == pytest.approx(sum(np.ptp(log["T1"]) for log in logs))


def test_a_live_machine_that_runs_at_another_level_has_its_hours_in_a_mode(site, gateway):
    site.upload("press.csv", press(3).to_csv())
    site.settled()
    gateway("live", press(4, kilowatts=8))
    assert figures(site) == plain(press(3)["kW"], press(4, kilowatts=8)["kW"])
    wait_for(lambda: sum(mode["share"] for mode in site.settled()["modes"]) > 0.99)


def test_context_leaves_the_live_machines_in_their_group(site, gateway):
    site.upload("press.csv", press(3).to_csv())
    site.settled()
    for device in ("one", "two"):
        gateway(device, press(3))
    weather = pd.DataFrame(
        np.random.default_rng(0).normal(9, 1, (864, 2)), press(3).index, ["outdoor temp", "humidity"]
    )
    site.upload("weather.csv", weather.to_csv(), context=True).raise_for_status()
    fleet = wait_for(lambda: len((fleet := site.settled())["channels"]) == 4 and fleet)
    assert [each["pooled"] for each in fleet["devices"]] == [True] * 3
    assert [each["kind"] for each in fleet["attention"]] == ["no_baseline"]
    assert figures(site) == plain(*[press(3)["kW"]] * 3)


def test_a_file_without_readings_says_why(site, tmp_path):
    site.upload("press.csv", press(3).to_csv())
    site.settled()
    preview = site.upload("april.csv", press(4).assign(kW=None).to_csv(), preview=True).json()
    assert "kW (it has no value)" in preview["warnings"][0]
    assert "only a header" in site.upload("may.parquet", press(5)[:0].to_parquet()).text
    assert "longer than the limit" in site.upload("june.csv", "time,kW\n" + "1" * 70_000).text


def test_a_role_has_the_gateways_go_through_their_past_again(site):
    """A gateway on a slow link sends only the means of the channels that give the energy."""
    site.upload("press.csv", press(3).assign(**{"Fan kW": 1.5}).to_csv())
    site.settled()
    registry, numbers = site.host.query(lambda state: copy.deepcopy(state.existing("default").registry)), set()
    for roles in ({}, {"Fan kW": "load"}, {"kW": "reading"}):
        registry.settings = replace(registry.settings, knowledge=replace(registry.settings.knowledge, roles=roles))
        numbers.add(plan_of(registry, {}).judging)
    assert len(numbers) == 3
