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
    is_night = ((local.hour >= 22) & (local.dayofweek < 4)) | ((local.hour < 6) & local.dayofweek.isin([1, 2, 3, 4]))
    shift = np.select([(local.dayofweek < 5) & (local.hour >= 6) & (local.hour < 14), is_night], ["Early", "Night"], "")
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
