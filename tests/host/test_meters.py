"""A meter's faults and its coarseness change neither the kWh nor the starts. The meters are simulated."""

import json

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge.rows.meters import Meter
from modeswarm_host import analyse
from virtual import VirtualSite

RUNS = 40


def pump(seed=0, standby=0.0, kilowatts=12.0):
    """Return the kW of each minute. It runs for about 90 minutes, and rests for about 150."""
    rng = np.random.default_rng(seed)
    minutes = (np.tile([150, 90], RUNS + 1) * rng.uniform(0.7, 1.3, 2 * RUNS + 2)).astype(int)[:-1]
    loads = np.repeat(np.tile([standby, 1], RUNS + 1)[:-1], minutes) * kilowatts
    times = pd.date_range("2026-03-02", periods=len(loads), freq="min", tz="UTC", name="time")
    return pd.Series(loads * rng.normal(1, 0.03, len(loads)), times)


def meter_of(power, tick=0.001):
    return (np.floor((5000.3 + (power.cumsum() - power) / 60) / tick) * tick).round(3).rename("Meter kWh")


def running(log):
    return analyse(log, timezone="UTC").running().to_pandas().iloc[0]


def assert_runs_as(found, power, energy, hours=0.02):
    assert (found["starts"], found["energy_kwh"]) == (RUNS, pytest.approx(energy, rel=1e-6))
    assert found["seconds"] == pytest.approx(60 * (power > power.max() / 2).sum(), rel=hours)


def loads_of(totals, is_live, keeps_frozen=False):
    """Return the kW from each reading to the next, as a meter gives them that gets three readings at a time."""
    meter, loads = Meter(is_live, keeps_frozen), np.full(len(totals), np.nan)
    readings = np.c_[np.arange(len(totals)), (totals.index - totals.index[0]).total_seconds(), totals]
    for start in range(0, len(readings), step := 3 if is_live else 1000):
        rows, own = meter.push(readings[start : start + step], flush=start + step >= len(readings))
        if len(own):
            loads[rows[0] : rows[-1]] = own.repeat(np.diff(rows))
    return pd.Series(loads, totals.index, name="kW")[:-1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("standby", [0, 0.02, 0.06])
def test_a_tick_that_falls_into_a_rest_is_no_run(seed, standby):
    totals = meter_of(power := pump(seed, standby), tick=1)[::5]
    assert_runs_as(running(totals.to_frame()), power, np.ptp(totals), hours=0.08)


def test_a_coarse_meter_makes_no_starts_live():
    totals = meter_of(power := pump(standby=0.02), tick=1)[::5]
    found = running(loads_of(totals, is_live=True).to_frame())
    assert (found["starts"], found["energy_kwh"]) == (RUNS, pytest.approx(np.ptp(totals), abs=1))
    assert found["seconds"] == pytest.approx(60 * (power > 6).sum(), rel=0.08)


@pytest.mark.parametrize("is_long", [False, True])
def test_the_finest_of_a_loads_meters_is_used(tmp_path, is_long):
    totals = meter_of(power := pump(standby=0.06, kilowatts=0.5))[::5]
    log = pd.DataFrame(
        {"Energy total (MWh)": (totals / 1000).round(3), "Since service (kWh)": (totals - 4990).round(3)}
    )
    (log.rename_axis(columns="tag").stack().rename("value") if is_long else log).to_csv(tmp_path / "log.csv")
    assert_runs_as(running(tmp_path / "log.csv"), power, np.ptp(totals), hours=0.08)


@pytest.mark.parametrize("name, shift", [("Fan kWh", 100), ("Export kWh", 0)])
def test_a_finer_meter_of_another_load_is_not_used(name, shift):
    totals = meter_of(pump(), tick=1)[::5]
    log = pd.DataFrame({"Total kWh": totals, name: meter_of(pump().shift(shift, fill_value=0))[::5]})
    assert running(log)["energy_kwh"] == pytest.approx(np.ptp(totals), rel=1e-6)


@pytest.mark.parametrize("minutes", [1.5, 2, 2.5, 5, 10])
def test_a_meter_that_is_updated_less_often_than_it_is_logged(minutes):
    totals = meter_of(power := pump(standby=0.05))
    totals = totals.where(np.arange(len(totals)) % minutes < 1).ffill()
    assert_runs_as(running(totals.to_frame()), power, np.ptp(totals), hours=0.12)
    live = loads_of(totals[:4000], is_live=True)
    assert live.sum() / 60 == pytest.approx(np.ptp(totals[:4000]))
    assert live[400:].max() < 2.2 * power.max()  # once it has shown its habit


def hung(totals, start, rows):
    return totals.mask((np.arange(len(totals)) > start) & (np.arange(len(totals)) < start + rows)).ffill()


@pytest.mark.parametrize("rows", [2, 60, 900, 3000])
def test_a_meter_that_hangs_and_catches_up(rows):
    power = pump(standby=0.1)
    start = int(np.flatnonzero(power[2900:] > 6)[5]) + 2900
    totals = hung(meter_of(power), start, rows)
    expected = power[:-1].copy()
    expected.iloc[start : start + rows] = power[start : start + rows].mean()
    assert loads_of(totals, is_live=False).tolist() == pytest.approx(expected.tolist(), abs=0.15)
    assert loads_of(totals, is_live=True).sum() / 60 == pytest.approx(np.ptp(totals))


def test_the_user_is_told_of_a_meter_that_hangs_and_can_overrule_it(command, tmp_path):
    hung(meter_of(pump(standby=0.1)), 3000, 600).to_csv(tmp_path / "log.csv")
    for flags in ((), ("--keep-frozen",)):
        said = " ".join(command("modeswarm-edge", "probe", tmp_path / "log.csv", *flags).stdout.split())
        assert ("hangs for 9.98 h" in said) == (not flags), said


@pytest.mark.parametrize("seed", range(4))
def test_an_oven_that_heats_up_each_morning_has_no_hanging_meter(seed):
    times = pd.date_range("2026-03-02", periods=96 * 20, freq="15min", tz="UTC")
    power = np.select([(times.hour == 7) & (times.minute == 0), (times.hour >= 7) & (times.hour < 17)], [90, 15], 0)
    rng = np.random.default_rng(seed)
    power = pd.Series(
        power * rng.normal(1, 0.03, len(times)) * np.where(power > 20, rng.uniform(1, 2, len(times)), 1), times
    )
    assert loads_of(meter_of(15 * power), is_live=False).tolist() == pytest.approx(power[:-1].tolist(), abs=0.02)


@pytest.mark.parametrize("lag", [0, 20])
def test_a_long_tables_power_is_compared_with_its_meter(command, tmp_path, lag):
    power = pump(standby=0.05)[::5].round(2)
    totals = meter_of(5 * power).shift(lag, freq="s")
    rows = pd.concat({"Power kW": power, "Meter kWh": totals}, names=["tag"]).rename("value").sort_index(level="time")
    rows.to_csv(tmp_path / "log.csv")
    done = command("modeswarm", "replay", tmp_path / "log.csv", "--json", check=True)
    seen = json.loads(done.stdout)
    assert "the meter Meter kWh rose by" in done.stderr and "which agrees" in done.stderr
    assert sum(row["energy_kwh"] for row in seen["usage"]) == pytest.approx(power.sum() / 12)
    assert seen["balance"]["rows_used"] + sum(seen["balance"]["left_out"].values()) == len(rows)


@pytest.mark.parametrize("missing", [-50, 0, 1, 3, 200])
@pytest.mark.parametrize("kind", ["meter", "tariffs", "today", "interval"])
def test_a_meters_files_give_the_energy_of_one_file(tmp_path, kind, missing):
    power = pump(standby=0.05)[::5].round(2)
    used, is_night = power / 12, power.index.hour < 6
    log = {
        "meter": {"Meter kWh": meter_of(5 * power)},
        "tariffs": {"T1 kWh": meter_of(5 * power * is_night), "T2 kWh": meter_of(5 * power * ~is_night)},
        "today": {"Today kWh": used.groupby(used.index.date).cumsum().round(3)},
        "interval": {"Used kWh": used.round(3)},
    }[kind]
    log = pd.DataFrame(log)
    cut = 3 * 288 + (20 if missing else 0)
    first, second = log[:cut], log[cut + missing :]
    (folder := tmp_path / "press").mkdir()
    for name, own in (("a", first), ("b", second)):
        own.to_csv(folder / f"{name}.csv")
    found = analyse(folder, one_device=True).usage().to_pandas()["energy_kwh"].sum()
    if kind == "interval":
        assert found == pytest.approx(pd.concat([first, second[max(0, -missing) :]])["Used kWh"].sum())
    elif kind == "today":
        assert found == pytest.approx(used[1:].sum(), rel=1e-5)
    else:
        assert found == pytest.approx(log.iloc[-1].sum() - log.iloc[0].sum())


@pytest.mark.parametrize("leap", [-4000, 9_000_000])
def test_the_time_before_the_file_of_another_meter_is_unknown(tmp_path, leap):
    totals = meter_of(pump(standby=0.05))[::5]
    parts = totals[:800], totals[1100:] + leap
    for name, own in zip("ab", parts, strict=True):
        own.to_csv(tmp_path / f"{name}.csv")
    usage = analyse(tmp_path, one_device=True).usage().to_pandas()
    expected = [300 * (sum(map(len, parts)) - 2), sum(map(np.ptp, parts))]
    assert usage[["seconds", "energy_kwh"]].sum().tolist() == pytest.approx(expected)


def test_a_timers_runs_are_no_updates_of_a_slow_meter():
    times = pd.date_range("2026-03-02", periods=96 * 7, freq="15min", tz="UTC")
    power = pd.Series(6 * (times.minute == 15) * np.random.default_rng(0).normal(1, 0.03, len(times)), times)
    assert loads_of(meter_of(15 * power), is_live=False).tolist() == pytest.approx(power[:-1].tolist(), abs=0.02)


@pytest.mark.parametrize("as_files", [False, True])
def test_a_total_that_is_zeroed_at_midnight_stops_no_run(tmp_path, as_files):
    times = pd.date_range("2026-03-02", periods=96 * 10, freq="15min", tz="UTC", name="time")
    used = pd.Series(
        np.where((times.hour + 6) % 24 < 12, 2.5, 0.1) * np.random.default_rng(0).normal(1, 0.01, 960), times
    )
    totals = (used.groupby(times.date).cumsum() - used).round(3).rename("Today kWh")
    for day, own in totals.groupby(times.date) if as_files else [("all", totals)]:
        own.to_csv(tmp_path / f"{day}.csv")
    [found] = analyse(tmp_path, one_device=True).running().to_pylist()
    assert (found["starts"], found["energy_kwh"]) == (11, pytest.approx(used[:-1].sum(), rel=1e-3))


@pytest.mark.parametrize("cause", ["outage", "hang"])
def test_a_meters_silence_has_its_energy_but_no_running_hours(tmp_path, cause):
    power = pump(standby=0.1)[::5]
    totals, is_lost = meter_of(5 * power), (np.arange(len(power)) >= 600) & (np.arange(len(power)) < 1000)
    is_heard = np.r_[True, ~is_lost[:-1]] | ~is_lost
    log = totals[is_heard] if cause == "outage" else totals.where(is_heard).ffill()
    log.to_csv(tmp_path / "log.csv")
    found = analyse(tmp_path / "log.csv")
    [row], usage = found.running().to_pylist(), found.usage().to_pandas()
    assert [row["seconds"], row["energy_kwh"]] == pytest.approx([300 * (power[~is_lost] > 6).sum(), np.ptp(totals)])
    assert usage.set_index("mode")["seconds"][-1] == 300 * 400 and len(usage) == 3
    site = VirtualSite(tmp_path, source__address=str(tmp_path / "log.csv"))
    site.read_file()
    assert site.stays().totals[-1] == 300 * 400
    site.close()


@pytest.mark.parametrize("is_slow_meter", [True, False])
def test_uneven_updates_are_told_from_short_runs(is_slow_meter):
    power, rng = pump(standby=0.05), np.random.default_rng(0)
    is_due = np.isin(np.arange(len(power)), np.r_[0, np.cumsum(rng.integers(3, 9, len(power)))])
    if not is_slow_meter:
        power = is_due * pd.Series(rng.uniform(2, 8, len(power)), power.index)
    totals = meter_of(power).where(is_due).ffill() if is_slow_meter else meter_of(power)
    loads = loads_of(totals, is_live=False)
    assert loads.sum() / 60 == pytest.approx(np.ptp(totals))
    assert (loads > 1.5).sum() == pytest.approx((power > 1.5).sum(), rel=0.1 if is_slow_meter else 0.001)
