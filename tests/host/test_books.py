"""Every row and kWh of a file is accounted for. The logs are simulated, unless a test says not."""

import json

import numpy as np
import pandas as pd
import pytest

from modeswarm_host import analyse

SPELLINGS = ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H%M%S", "%d-%b-%Y %H:%M:%S"]
TRAITS = ["outage", "blank", "counter", "overlap", "reversed", "title", "junk", "slower"]
ENERGIES = ["power", "watts", "phases", "interval", "meter", "tariffs"]


def machine(rng, rows=900):
    """It runs at 12 kW for a third of the time, and rests at 0.6 kW. Each row lasts its `seconds`."""
    is_running = np.repeat(np.arange(rows) % 3 == 1, rng.integers(15, 30, rows))[:rows]
    kilowatts = rng.normal(np.where(is_running, 12, 0.6), 0.03).round(2)
    log = pd.DataFrame({"kW": kilowatts, "temp": rng.normal(30 + 20 * is_running).round(1), "seconds": 300})
    return log.assign(time=pd.Timestamp("2026-01-13") + pd.to_timedelta(300 * np.arange(rows), "s"))


def with_energy(log, kind, rng):
    """Return the columns that tell the energy, and the kWh that they come to."""
    used = log["kW"] * log["seconds"] / 3600
    before = used.cumsum() - used  # a meter is read at the start of a row, so the last row's use is not known
    if kind in ("power", "watts"):
        return ({"Power (kW)": log["kW"]} if kind == "power" else {"W_active": 1000 * log["kW"]}), used.sum()
    if kind == "phases":
        return {f"P L{n} [kW]": (log["kW"] * share).round(4) for n, share in enumerate((0.5, 0.3, 0.2), 1)}, used.sum()
    if kind == "interval":
        return {"Import kWh": used.round(5), "Export kWh": (used[::-1].to_numpy() / 9).round(5)}, used.sum()
    if kind == "tariffs":
        by_night = used.where(log["time"].dt.hour < 7, 0)
        night = by_night.cumsum() - by_night
        return {"T1 (kWh)": (811 + before - night).round(4), "T2 (kWh)": (402 + night).round(4)}, before.iloc[-1]
    totals = (73_100 + before).round(4).to_numpy(copy=True)
    totals[rng.integers(20, len(log) - 20)] = rng.choice([0, 999_999, 7310])
    return {"current reading (kWh)": totals}, before.iloc[-1]


@pytest.mark.parametrize("seed", range(36))
def test_the_books_balance_in_any_layout(command, tmp_path, seed):
    rng, kind = np.random.default_rng(seed), ENERGIES[seed % len(ENERGIES)]
    has = dict(zip(TRAITS, (rng.random(len(TRAITS)) < 0.4).tolist(), strict=True))
    log, is_meter = machine(rng), kind in ("meter", "tariffs")
    if has["slower"]:
        log.loc[600:, "seconds"] = 3600
        log["time"] = log["time"][0] + pd.to_timedelta(log["seconds"].cumsum() - log["seconds"], "s")
    lost = log.index[200:260] if has["outage"] and not is_meter else []
    log = log.drop(lost).reset_index(drop=True)
    columns, energy = with_energy(log, kind, rng)
    table = pd.DataFrame({"Time": log["time"].dt.strftime(str(rng.choice(SPELLINGS))), **columns})
    if not is_meter:  # beside another channel, a meter needs no name, but gives the same energy
        table["temp"] = log["temp"].mask(has["blank"] & (log.index > 400) & (log.index < 480))
    if has["counter"]:
        table.insert(0, "Pos", range(len(table), 0, -1))
    repeats = 50 * has["overlap"]
    table = pd.concat([table[: 100 + repeats], table[100:]])[:: -1 if has["reversed"] else 1]
    separator, decimal = [(",", "."), (";", ","), ("\t", ".")][seed // 6 % 3]
    lines = table.to_csv(index=False, sep=separator, decimal=decimal).splitlines()
    lines[300:300] = ["", "-- logger restarted --"] * int(has["junk"])
    (path := tmp_path / "log.csv").write_text("\n".join(["Export of press 7", ""] * int(has["title"]) + lines) + "\n")

    probed, replayed = (
        json.loads(command(*program, path, "--json", "--timezone", "UTC", check=True).stdout)
        for program in (("modeswarm-edge", "probe"), ("modeswarm", "replay"))
    )
    known = log["seconds"].sum() - is_meter * log["seconds"].iloc[-1]
    for books in (probed["balance"], replayed["balance"]):
        assert (books["rows_read"], books["rows_used"]) == (len(table) + has["junk"], len(log)), has
        assert sum(books["left_out"].values()) == repeats + has["junk"]
        assert [books["known_seconds"], sum(books["unknown_seconds"].values())] == [known, 300 * len(lost)], has
        assert books["span_seconds"] == known + 300 * len(lost)
    assert sum(row["seconds"] for row in replayed["usage"]) == pytest.approx(known)
    assert sum(row["energy_kwh"] for row in replayed["usage"]) == pytest.approx(energy, rel=1e-4), has


def kilowatt_hours(found):
    return found.usage().to_pandas()["energy_kwh"].sum()


@pytest.mark.parametrize(
    "wrong",
    [[0], [0] * 40, [5e6], [4000, 0, 0, 0, 2000], [300.5]],
    ids=["zero", "zeros", "spike", "a historian's means", "a lost digit"],
)
def test_wrong_readings_of_a_meter_are_no_consumption(wrong):
    totals = 5000 + np.cumsum(np.tile(np.repeat([0.01, 0.3], 30), 8))
    used, totals[200 : 200 + len(wrong)] = totals[-1] - totals[0], wrong
    log = pd.DataFrame({"kWh": totals.round(2)}, pd.date_range("2026-01-01", periods=len(totals), freq="min", tz="UTC"))
    assert kilowatt_hours(analyse(log)) == pytest.approx(used)


def test_a_total_that_starts_again_each_day_keeps_all_its_energy():
    times = pd.date_range("2026-01-01", periods=24 * 20, freq="h", tz="UTC")
    used = pd.Series(np.where(np.isin(times.hour, [9, 10]), 5 + times.day / 10, 0.01), times)
    totals = used.groupby(times.date).cumsum()
    assert kilowatt_hours(analyse(totals.to_frame("kWh today"))) == pytest.approx(used[1:].sum())


def test_a_power_is_compared_with_its_meter(command, tmp_path):
    log = machine(np.random.default_rng(0))
    log = log.assign(**{"Total kWh": (2 * log["kW"] / 12).cumsum()}).drop(columns="seconds")
    log.to_csv(tmp_path / "log.csv", index=False)
    said = command("modeswarm-edge", "probe", tmp_path / "log.csv").stdout
    assert "the meter Total kWh rose by" in said and "--meter 'Total kWh'" in said


def test_two_plausible_energies_are_both_given(command, tmp_path):
    log = machine(np.random.default_rng(0))
    log = pd.DataFrame({"time": log["time"], "Motor kW": log["kW"], "Heater fan kW": log["kW"] / 2})
    log.to_csv(tmp_path / "log.csv", index=False)
    said = json.loads(command("modeswarm", "replay", tmp_path / "log.csv", "--json").stdout)["energy"]
    assert all(f"{log[name].sum() / 12:.4g} kWh" in said for name in ("Motor kW", "Heater fan kW")), said


def test_the_autumn_hour_of_a_log_without_a_zone(command, tmp_path):
    times = pd.date_range("2025-10-25 20:00", periods=600, freq="min", tz="Europe/Berlin").tz_localize(None)
    log = pd.DataFrame({"time": times, "kW": np.random.default_rng(0).normal(np.repeat([1, 9, 1], 200), 0.1)})
    log.to_csv(tmp_path / "log.csv", index=False)
    for zone in ("UTC", "Europe/Berlin"):
        seen = json.loads(command("modeswarm", "replay", tmp_path / "log.csv", "--json", "--timezone", zone).stdout)
        assert sum(row["seconds"] for row in seen["usage"]) == pytest.approx(600 * 60)
        assert sum(row["energy_kwh"] for row in seen["usage"]) == pytest.approx(log["kW"].sum() / 60, rel=1e-3)


def replayed(command, *arguments):
    done = command("modeswarm", "replay", *arguments, "--json", "--timezone", "UTC", check=True)
    return json.loads(done.stdout), done.stderr


def test_the_real_exports_of_a_building(command, shared):
    seen, said = replayed(command, shared / "data/site/swapped_dates.xlsx")
    assert (seen["balance"]["known_seconds"], seen["unknown"], "swapped" in said) == (240 * 3600, [], True)
    seen, _ = replayed(command, shared / "data/site/short_sheet.xlsx", "--keep-frozen")
    assert sum(row["energy_kwh"] for row in seen["usage"]) == pytest.approx(216_878, abs=1)
    seen, _ = replayed(command, shared / "data/site/one_file_a_sensor", "--one-device")
    assert {channel["name"] for channel in seen["channels"]} == {"flow", "CHWST"}
    seen, _ = replayed(command, shared / "data/site/tag_prefixes")
    assert (seen["devices"], seen["not_pooled"]) == (2, [])
    assert sum(row["energy_kwh"] for row in seen["usage"]) < 700_000  # the meters fall to 0 for 50 days


def test_series_that_follow_each_other_have_no_wrong_dates(command, shared):
    assert "wrong" not in replayed(command, shared / "data/messy/influx_bird_migration.line")[1]


def test_a_weather_file_is_context_and_no_device(command, tmp_path):
    (folder := tmp_path / "site").mkdir()
    for seed in range(2):
        log = machine(np.random.default_rng(seed))
        log[["time", "kW"]].to_csv(folder / f"press{seed}.csv", index=False)
    log[["time"]].assign(value=np.sin(log.index / 50))[::6].to_csv(folder / "weather.csv", index=False)
    seen, said = replayed(command, folder)
    assert (seen["devices"], "--context-file" in said) == (2, True)
    seen, _ = replayed(command, folder, "--context-file", folder / "weather.csv", "--rename", "kW=power kW")
    roles = {channel["name"]: channel["role"] for channel in seen["channels"]}
    assert (seen["devices"], roles) == (2, {"power kW": "load", "weather": "context"})
