"""Running time, shifts, programmes, questions and findings of simulated machines, against plain sums of the rows."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from machines import SHIFTS, START, compressor, washer
from modeswarm_host import analyse
from modeswarm_host.pumps import simulated_recording
from simulated import counted


def test_a_slow_drum_is_running_and_the_modes_have_telling_names():
    log, kinds = washer()
    found = analyse(log)
    modes = found.modes.to_pandas()
    assert list(modes["name"][modes["resting"]]) == ["Off"] and "Running, 2 kW" in list(modes["name"])
    [row] = found.running().to_pylist()
    runs = log["power_W"] > 20
    assert (row["seconds"], row["starts"]) == (60 * runs.sum(), len(kinds))
    assert row["resting_energy_kwh"] == pytest.approx(log["power_W"][~runs].sum() / 60_000, rel=1e-3)


def test_a_drums_pauses_are_no_starts_unless_the_user_says_so(site):
    log, kinds = washer()
    log.iloc[::7] = 2.0
    runs = log["power_W"] > 20
    site.upload("washer.csv", log.to_csv())
    site.settled()

    def starts(**query):
        return sum(row["starts"] for row in site.web.get("/api/running", params=query).json()["running"])

    cycles = site.web.get("/api/cycles").json()["cycles"]
    assert starts() == starts(by="hour") == len(cycles) == len(kinds)
    assert starts(**{"from": cycles[3]["start"] + 600, "to": cycles[5]["start"] + 60}) == 2
    site.web.put("/api/knowledge", json={"cycle_pause": 0, "cycle_seconds": 0}).raise_for_status()
    assert starts() == (runs & ~runs.shift(fill_value=False)).sum()


def test_each_start_counts_for_a_pump_that_starts_and_stops_all_day():
    times = pd.date_range(START, periods=4 * 1440, freq="min", name="time")
    runs = (times.hour >= 6) & (times.hour < 16) & (times.minute % 20 < 14)
    found = analyse(pd.DataFrame({"kW": np.random.default_rng(0).normal(0.2 + 9 * runs, 0.05)}, times))
    assert found.running()["starts"].to_pylist() == [len(found.cycles)] == [4 * 10 * 3]


@pytest.mark.parametrize("seed", range(3))
def test_blips_are_no_cycles_and_programmes_are_told_apart(seed):
    log, kinds = washer(seed)
    programmes = analyse(log).cycles["programme"].to_pylist()
    assert len(programmes) == len(kinds) and len(set(zip(kinds, programmes, strict=True))) == len(set(programmes)) == 3


@pytest.mark.parametrize("seed", range(6))
def test_uniform_noise_is_one_mode(seed):
    rng = np.random.default_rng(seed)
    assert len(counted({f"d{n}": rng.uniform(9, 11, (6000, 2)) for n in range(2)}).mode_ids) == 1


@pytest.mark.parametrize("end", [1_798_700_000, 1_798_733_000])
def test_a_days_mix_of_modes_does_not_blur_a_step(tmp_path, end):
    for pump in range(3):
        (tmp_path / f"pump{pump}.csv").write_text(simulated_recording(pump, end))
    found = analyse(tmp_path, timezone="UTC")
    [finding], stays = found.findings.to_pylist(), found.stays.to_pandas()
    [channel] = finding["channels"]
    assert "is at" in finding["summary"] and abs(finding["start"] - (end - 7 * 86_400)) < 86_400
    own = stays[(stays["device"] == "pump1") & (stays["mode"] == finding["mode"])]
    pressures, is_later = own["means"].map(lambda means: means[channel["name"]]), own["start"] > finding["start"]
    levels = [pressures[~is_later].median(), pressures[is_later].median()]
    assert [channel["expected"], channel["actual"]] == pytest.approx(levels, abs=0.25)


def test_hours_by_shift_are_those_of_the_rows(site):
    log = compressor(35)
    local = log.index.tz_convert("Europe/Berlin")  # its clocks go forward meanwhile
    is_night = ((local.hour >= 22) & (local.day_of_week < 4)) | (
        (local.hour < 6) & local.day_of_week.isin([1, 2, 3, 4])
    )
    shift = np.select(
        [(local.day_of_week < 5) & (local.hour >= 6) & (local.hour < 14), is_night], ["Early", "Night"], ""
    )
    plain = pd.DataFrame({"seconds": 900 * (log["power_kW"] > 20), "energy_kwh": log["power_kW"] / 4})
    site.upload("unit.csv", log.to_csv())
    site.settled()
    site.web.put("/api/knowledge", json={"shifts": SHIFTS, "timezone": "Europe/Berlin"}).raise_for_status()
    site.settled()
    from_host = pd.DataFrame(site.web.get("/api/running", params={"by": "shift"}).json()["running"])
    for table in (from_host, analyse(log, shifts=SHIFTS, timezone="Europe/Berlin").running(by="shift").to_pandas()):
        sums = table.groupby(table["shift"].fillna(""))[list(plain)].sum()
        np.testing.assert_allclose(sums, plain.groupby(shift).sum(), rtol=1e-4)
    assert "Night" in set(pd.read_csv(io.BytesIO(site.web.get("/api/usage.csv?by=shift").content))["shift"])


@pytest.mark.parametrize("shifts", [["Early: Funday 06:00-14:00"], ["A: Mon 06:00-14:00", "B: Mon 13:00-15:00"], ["A"]])
def test_a_wrong_shift_is_refused(shifts):
    with pytest.raises(ValueError, match="shift"):
        analyse(compressor(3), shifts=shifts).usage(by="shift")


def test_a_season_is_no_finding_and_a_step_is_one_with_its_cost():
    log = compressor()
    assert analyse(log).findings.to_pylist() == []
    is_leaking = (log.index >= START + pd.Timedelta(days=50)) & (log["power_kW"] < 20)
    [finding] = analyse(log.assign(power_kW=log["power_kW"] + 2 * is_leaking), price=0.25).findings.to_pylist()
    assert finding["summary"].endswith("at rest: since 21 April 2026 power_kW is at 5.0 kW, up from 3.0.")
    assert (finding["extra_kwh"], finding["extra_cost"]) == pytest.approx(
        [is_leaking.sum() / 2, is_leaking.sum() / 8], rel=0.03
    )


def test_the_odd_machine_is_found_on_the_host_and_can_be_dismissed(site):
    logs = {f"unit{n}": compressor(30, n, waste=1.15 if n == 2 else 1) for n in range(5)}
    for name, log in logs.items():
        site.upload(f"{name}.csv", log.to_csv())
    site.settled()
    [finding] = site.web.get("/api/findings").json()["findings"]
    assert (finding["kind"], finding["device"]) == ("unlike_peers", "unit2")
    assert finding["extra_kwh"] == pytest.approx((logs["unit2"] - logs["unit0"])["power_kW"].sum() / 4, rel=0.03)
    assert finding["summary"] in site.web.get("/api/findings.csv").text
    site.web.put("/api/knowledge", json={"dismissed": [{"kind": "unlike_peers", "device": "unit2"}]}).raise_for_status()
    assert site.web.get("/api/findings").json()["findings"] == []


def test_the_questions_reach_each_state_and_then_settle(command, tmp_path):
    log, _ = washer()
    log.to_csv(tmp_path / "washer.csv")
    states, marks = np.array(["Off", "Wash", "Heat"])[np.digitize(log["power_W"], [20, 500])], ["device,mode,from,to"]
    for _ in range(3):
        (tmp_path / "marks.csv").write_text("\n".join(marks))
        flags = ["--examples", tmp_path / "marks.csv"] if marks[1:] else []
        at = json.loads(command("modeswarm", "replay", tmp_path / "washer.csv", "--json", *flags).stdout)["questions"][
            0
        ]["at"]
        row = int((at - START.timestamp()) // 60)
        marks.append(f"washer,{states[row]},{log.index[row].isoformat()},{log.index[row + 2].isoformat()}")
    assert {mark.split(",")[1] for mark in marks[1:]} == {"Off", "Wash", "Heat"}


def test_a_machine_that_is_more_often_in_one_mode_is_not_unlike_its_peers():
    pumps = {f"p{n}": pd.read_csv(io.StringIO(simulated_recording(n, START.timestamp()))) for n in range(3)}
    assert [(each["kind"], each["device"]) for each in analyse(pumps).findings.to_pylist()] == [("change", "p1")]


def test_no_card_is_described_by_a_channel_that_is_called_unused(site):
    log = compressor(4)[["power_kW"]].assign(copy=lambda log: 100.0 * (log["power_kW"] > 20))
    site.upload("unit.csv", log.to_csv())
    site.settled()
    for rules, unused in (([], ["copy"]), ([{"name": "On", "when": "copy > 50"}], [])):
        site.web.put("/api/knowledge", json={"ignored_channels": ["copy"], "rules": rules}).raise_for_status()
        fleet = site.settled()
        assert fleet["count"]["channels_without_say"] == unused
        assert any("copy" in mode["description"] for mode in fleet["modes"]) == bool(rules)


def test_a_finding_does_not_take_a_unit_for_a_channels_name():
    log = compressor(60).rename(columns={"power_kW": "kW"})[["kW"]]
    log.iloc[40 * 96 :] *= 1.2
    assert "the power is at" in analyse(log).findings["summary"][0].as_py()


def test_shared_outages_and_a_machine_left_running_cost_their_energy(tmp_path):
    logs, expected = {f"unit{n}": compressor(days=42, seed=n) for n in range(9)}, {}
    day, hour = logs["unit0"].index.day_of_year, logs["unit0"].index.hour
    for name, is_odd, sign in [*((f"unit{n}", day % 4 == 0, -1) for n in range(3)), ("unit3", hour >= 18, 1)]:
        rows = is_odd & ((logs[name]["power_kW"] > 20) == (sign < 0))
        logs[name].loc[rows, ["power_kW", "bar", "bearing_c"]] += sign * np.array([50, 7, 30])
        expected[name] = sign * 50 * rows.sum() / 4
    for name, log in logs.items():
        log.to_csv(tmp_path / f"{name}.csv")
    findings = analyse(tmp_path, timezone="UTC").findings.to_pylist()
    assert len(findings) == 4 and all(("runs in" in each["summary"]) == (each["extra_kwh"] > 0) for each in findings)
    assert {each["device"]: each["extra_kwh"] for each in findings} == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_machines_with_schedules_of_their_own_have_no_outages(tmp_path, seed):
    rng, times = np.random.default_rng(seed), pd.date_range(START, periods=24 * 40, freq="h", name="time")
    for number, duty in enumerate([0.98, *rng.uniform(0.5, 0.8, 7)]):
        kilowatts = rng.normal(1 + 20 * (rng.random(len(times) // 4) < duty).repeat(4), 0.1)
        pd.DataFrame({"kW": kilowatts}, times).to_csv(tmp_path / f"lathe{number}.csv")
    assert not analyse(tmp_path, timezone="UTC").findings.to_pylist()


@pytest.mark.parametrize("seed", range(3))
def test_a_long_quiet_wash_is_no_standby(seed):
    rng, watts = np.random.default_rng(seed), np.ones(2880 * 40)
    for first in range(1000, len(watts), 1440):
        steps = [(80, 20), (2000, 30), (80, 100), (2000, 24), (30, 50)]
        wash = np.concatenate([np.full(round(rows * rng.uniform(0.94, 1.06)), level) for level, rows in steps])
        watts[first : first + len(wash)] = wash
    times = pd.date_range(START, periods=len(watts), freq="30s", name="time")
    found = analyse(pd.DataFrame({"power_W": (watts * rng.normal(1, 0.02, len(watts))).round(3)}, times))
    assert len(found.cycles) == 80 and found.running()["seconds"].to_pylist() == [30 * (watts > 1).sum()]


def pump(rng, days=100, waste=1.0, heat=0.0):
    """Its demand wanders. From its 60th day it takes `waste` times the power, and its bearing is `heat` warmer."""
    times = pd.date_range(START, periods=96 * days, freq="15min", name="time")
    runs, is_later = (times.hour >= 6) & (times.hour < 18), times >= START + pd.Timedelta(days=60)
    load = runs * (0.8 + rng.normal(0, 0.04, days).repeat(96) + rng.normal(0, 0.02, len(times)))
    healthy = 0.3 + 4 * runs + 14 * load
    power = healthy * np.where(runs & is_later, waste, 1)
    columns = {"power_kW": power, "current_A": 1.7 * power, "flow": 100 * load}
    log = pd.DataFrame(columns | {"bearing_c": 20 + 30 * load + heat * runs * is_later}, times)
    return log * rng.normal(1, 0.01, log.shape), (power - healthy).sum() / 4


@pytest.mark.parametrize("seed", range(3))
def test_the_channels_that_moved_are_named_and_no_others(seed):
    log, extra = pump(np.random.default_rng(seed), waste=1.08, heat=6)
    [finding] = analyse(log).findings.to_pylist()
    assert {each["name"] for each in finding["channels"]} == {"power_kW", "current_A", "bearing_c"}
    assert finding["extra_kwh"] == pytest.approx(extra, rel=0.1)


def test_what_all_the_peers_did_is_no_finding():
    rng = np.random.default_rng(0)
    assert not analyse({f"pump{n}": pump(rng, waste=1.1)[0] for n in range(5)}).findings.to_pylist()


def test_a_repair_saves_nothing_and_a_drift_that_bends_is_one_finding():
    log = compressor(150)
    day, runs = np.arange(len(log)) / 96, log["power_kW"] > 20
    wasted = 6 * runs * (day >= 40) * (day < 80)
    fault, repair = analyse(log.assign(power_kW=log["power_kW"] + wasted)).findings.to_pylist()
    assert (fault["extra_kwh"], repair["extra_kwh"]) == (pytest.approx(wasted.sum() / 4, rel=0.03), 0)
    assert " was at " in fault["summary"] and " is back at " in repair["summary"]
    [drift] = analyse(log.assign(bar=log["bar"] + 2 * runs * ((day - 60).clip(0) / 90) ** 2)).findings.to_pylist()
    [channel] = drift["channels"]
    assert drift["end"] is None and [channel["expected"], channel["actual"]] == pytest.approx([7.4, 9.25], abs=0.1)


def test_a_machine_that_is_left_running_is_found_with_its_plot_and_a_holiday_is_not(site):
    log = compressor()
    is_later, rests = log.index >= START + pd.Timedelta(days=56), log["power_kW"] < 20
    holiday, idling = log.copy(), log.copy()
    holiday.loc[is_later & ~rests & (log.index < START + pd.Timedelta(days=70)), log.columns[:3]] -= [50, 7, 30]
    assert not analyse(holiday).findings.to_pylist()
    idling.loc[is_later & rests, log.columns[:3]] += [50, 7, 30]
    site.upload("unit.csv", idling.to_csv())
    site.settled()
    [finding] = site.web.get("/api/findings").json()["findings"]
    assert finding["summary"] == "unit: since 27 April 2026 the running time is at 24 h a day, up from 11."
    assert finding["extra_kwh"] == pytest.approx(50 * (is_later & rests).sum() / 4, rel=0.03)
    trend = site.web.get("/api/trend", params={"channel": finding["channels"][0]["name"], "mode": finding["mode"]})
    plain = (idling["power_kW"] > 20).resample("D").sum() / 4
    assert trend.json()["devices"]["unit"] == pytest.approx(plain.tolist())
    assert site.web.get("/api/report").status_code == 200


def test_a_fridge_that_runs_longer_than_its_peers():
    rng, times = np.random.default_rng(0), pd.date_range(START, periods=288 * 20, freq="5min", name="time")
    runs = {f"fridge{n}": (np.arange(len(times)) + 5 * n) % (10 + 10 * n) < (1 + n) * (3, 5)[n == 2] for n in range(5)}
    fridges = {name: pd.DataFrame({"power_W": rng.normal(2 + 120 * own, 0.2)}, times) for name, own in runs.items()}
    [finding] = analyse(fridges).findings.to_pylist()
    longer = runs["fridge2"].sum() - np.median([own.sum() for own in runs.values()])
    assert (finding["device"], finding["extra_kwh"]) == ("fridge2", pytest.approx(0.12 * longer / 12, rel=0.01))


def test_one_of_three_machines_that_never_runs():
    logs = {f"unit{n}": compressor(30, n) for n in range(3)}
    logs["unit2"].loc[logs["unit2"]["power_kW"] > 20, ["power_kW", "bar", "bearing_c"]] -= [50, 7, 30]
    [finding] = analyse(logs).findings.to_pylist()
    assert finding["summary"].startswith("unit2 rests in 100% of the hours")


def test_a_brief_first_level_is_not_the_normal_one():
    log = compressor(120)
    day, runs = np.arange(len(log)) / 96, log["power_kW"] > 20
    again, repair = analyse(
        log.assign(power_kW=log["power_kW"] + 6 * runs * ((day < 19) | (day >= 49)))
    ).findings.to_pylist()
    assert again["extra_kwh"] == pytest.approx(6 * (runs & (day >= 49)).sum() / 4, rel=0.03) and repair["extra_kwh"] < 0
    log.loc[runs & (day > 2) & (day < 18), ["power_kW", "bar", "bearing_c"]] -= [50, 7, 30]
    assert not analyse(log).findings.to_pylist()


@pytest.mark.parametrize("switched_off_at", [18, 23])
def test_a_machine_that_is_left_on_standby(switched_off_at):
    times = pd.date_range(START, periods=96 * 90, freq="15min", name="time")
    runs, is_on = (times.hour >= 8) & (times.hour < 16), (times.hour >= 6) & (times.hour < switched_off_at)
    is_left_on = ~is_on & (times >= START + pd.Timedelta(days=56))
    kilowatts = np.select([runs, is_on | is_left_on], [100, 4], 0.2)
    log = pd.DataFrame({"kW": kilowatts * np.random.default_rng(0).normal(1, 0.01, len(times))}, times)
    [finding] = analyse(log).findings.to_pylist()
    assert "since 27 April 2026" in finding["summary"] and "at rest" in finding["summary"]
    assert finding["extra_kwh"] == pytest.approx(3.8 * is_left_on.sum() / 4, rel=0.02)
