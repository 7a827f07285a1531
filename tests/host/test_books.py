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


def quarter_hours(days=5):
    times = pd.date_range("2026-03-10", periods=96 * days, freq="15min")
    used = np.random.default_rng(0).normal(np.where(np.arange(len(times)) % 41 < 15, 3, 0.1), 0.01).round(3)
    return pd.DataFrame(
        {"Day": times.strftime("%d.%m.%Y"), "Clock": times.strftime("%H:%M"), "Used (kWh)": used}
    ), times


def assert_each_day_is_right(path, log):
    usage = analyse(path, timezone="UTC").usage(by="day").to_pandas().groupby("start")[["seconds", "energy_kwh"]].sum()
    assert usage["energy_kwh"].tolist() == pytest.approx(log.groupby("Day")["Used (kWh)"].sum().tolist(), rel=1e-5)
    assert (usage["seconds"] == 86_400).all()


@pytest.mark.parametrize("separator, decimal", [(",", "."), (";", ",")])
@pytest.mark.parametrize(
    "clock",
    [
        lambda times: times.strftime("%H.%M"),
        lambda times: times.strftime("%H%M"),
        lambda times: times.strftime("%H%M%S"),
        lambda times: 100 * times.hour + times.minute,
        lambda times: times.hour + times.minute / 100,
        lambda times: times.hour + times.minute / 60,
        lambda times: 60 * times.hour + times.minute,
        lambda times: 4 * times.hour + times.minute // 15 + 1,
        lambda times: times.strftime("%H時%M分"),
        lambda times: "",
    ],
    ids=["HH.MM", "HHMM", "HHMMSS", "15", "0.15", "0.25", "minutes", "period", "Japanese", "none"],
)
def test_a_time_of_day_beside_its_date(tmp_path, clock, separator, decimal):
    log, times = quarter_hours()
    log.assign(Clock=clock(times)).to_csv(tmp_path / "log.csv", index=False, sep=separator, decimal=decimal)
    assert_each_day_is_right(tmp_path / "log.csv", log)


def test_a_date_that_stands_once_holds_through_a_long_file(tmp_path):
    log, _ = quarter_hours(days=400)
    log.assign(Day=log["Day"].mask(log["Day"].duplicated())).to_csv(tmp_path / "log.csv", index=False)
    log["Day"] = pd.to_datetime(log["Day"], dayfirst=True)
    assert_each_day_is_right(tmp_path / "log.csv", log)


def test_a_days_running_total_is_no_time_of_day(command, tmp_path):
    log, _ = quarter_hours()
    log.assign(Clock=log.groupby("Day")["Used (kWh)"].cumsum().round(3)).to_csv(tmp_path / "log.csv", index=False)
    assert 'time = ["Day"]' in command("modeswarm-edge", "probe", tmp_path / "log.csv").stdout


@pytest.mark.parametrize("label", ["Summe", "Total (kWh)", "合計", ""])
@pytest.mark.parametrize("where", ["end", "start", "each day"])
def test_totals_are_told_by_their_values(tmp_path, label, where):
    log, _ = quarter_hours()
    total = f"{label},,{log['Used (kWh)'].sum():.2f}\n"
    days = [day.to_csv(index=False, header=False) for _, day in log.groupby("Day")]
    if where == "each day":
        days = [
            f"{day}{label},,{used:.2f}\n"
            for day, used in zip(days, log.groupby("Day")["Used (kWh)"].sum(), strict=True)
        ]
    rows = [total, *days] if where == "start" else [*days, total, "Mittelwert,,1.16\n"]
    (tmp_path / "log.csv").write_text("".join(["Day,Clock,Used (kWh)\n", *rows]), "utf-8")
    assert_each_day_is_right(tmp_path / "log.csv", log)


@pytest.mark.parametrize(
    "columns",
    [
        lambda used, _: {"Used (kW·h)": used},
        lambda used, _: {"Used kW-hr": used},
        lambda used, _: {"Mains (kWhs)": used},
        lambda used, _: {"Energy [W h]": 1000 * used},
        lambda used, _: {"Расход, кВт*ч": used},
        lambda used, _: {"P, кВт": 4 * used},
        lambda used, _: {"Kind": "kWh", "Määrä": used},
        lambda used, _: {"Read Value": 4 * used, "Read Type": "Active Import Interval (kW)"},
        lambda used, _: {"KW_R": used, "KW_Y": 2 * used, "KW_B": used},
        lambda used, _: {"A相有功功率(kW)": used, "B相有功功率(kW)": 2 * used, "C相有功功率(kW)": used},
        lambda used, is_day: {"Peak kWh": used.where(is_day), "Off-peak kWh": used.mask(is_day)},
    ],
)
def test_ways_to_give_the_energy(tmp_path, columns):
    log, times = quarter_hours()
    table = log[["Day", "Clock"]].assign(**columns(log["Used (kWh)"], times.hour >= 7))
    table.to_csv(tmp_path / "log.csv", index=False, encoding="utf-8-sig")
    assert_each_day_is_right(tmp_path / "log.csv", log)


def written(tmp_path, times, **columns):
    pd.DataFrame({"time": times, **columns}).to_csv(tmp_path / "log.csv", index=False)
    return analyse(tmp_path / "log.csv", timezone="UTC")


@pytest.mark.parametrize(
    "upset",
    [
        lambda totals: totals.mask(totals.index == 200, -1),
        lambda totals: totals.mask(totals.index == 200, -9999),
        lambda totals: totals.mask(totals.index % 30 == 9, 0),
        lambda totals: totals.mask(totals.index == 0, 0),
        lambda totals: totals.mask(totals.index == totals.index[-1], totals + 400),
        lambda totals: totals.mask(totals.index > 320, totals - totals[320] + 120),
    ],
    ids=["-1", "-9999", "many zeros", "first", "last", "a used meter"],
)
def test_a_meter_with_bad_readings_is_still_a_meter(tmp_path, upset):
    log, times = quarter_hours()
    totals = 950 + log["Used (kWh)"].cumsum().round(3)
    found = written(tmp_path, times, **{"Reading (kWh)": upset(totals)})
    assert kilowatt_hours(found) == pytest.approx(totals.iloc[-1] - totals[0], abs=3.1)  # of the one lost step


def test_a_total_that_starts_again_after_a_few_rises(tmp_path):
    times = pd.date_range("2026-03-10", periods=24 * 20, freq="h")
    used = pd.Series(
        np.random.default_rng(0).normal(6, 0.1, len(times)).round(2) * ((times.hour > 8) & (times.hour < 15))
    )
    found = written(tmp_path, times, **{"Today (kWh)": used.groupby(times.date).cumsum().round(2)})
    assert kilowatt_hours(found) == pytest.approx(used.sum())


@pytest.mark.parametrize("names", [("Punta", "Llano", "Valle"), ("1.8.1", "1.8.2", "1.8.3"), ("F1", "F2", "F3")])
@pytest.mark.parametrize("form", ["meters", "zeros", "blanks"])
def test_tariffs_are_told_by_their_hours(tmp_path, names, form):
    log, times = quarter_hours()
    used, columns = log["Used (kWh)"], {}
    for band, name in enumerate(names):
        own = used.where(times.hour // 8 == band, np.nan if form == "blanks" else 0)
        columns[f"{name} (kWh)"] = (500 + own.cumsum() - own).round(3) if form == "meters" else own
    expected = used.sum() - (form == "meters") * used.iloc[-1]
    assert kilowatt_hours(written(tmp_path, times, **columns)) == pytest.approx(expected)
    picked = analyse(tmp_path / "log.csv", channels=f"{names[0]} (kWh)")
    assert kilowatt_hours(picked) == pytest.approx(used[times.hour < 8].sum())


def test_what_only_looks_like_tariffs_a_meter_or_a_list_of_runs(tmp_path):
    _, times = quarter_hours()
    net = 0.4 - np.sin((times.hour + times.minute / 60 - 6) * np.pi / 12).to_numpy().clip(0) * 2
    solar = {"A+ (kWh)": net.clip(0).round(3), "A- (kWh)": (-net).clip(0).round(3)}
    assert kilowatt_hours(written(tmp_path, times, **solar)) == pytest.approx(solar["A+ (kWh)"].sum())

    rng, days = np.random.default_rng(0), pd.date_range("2026-01-05", periods=140)
    for daily in (1000 + 2 * np.arange(140), np.tile([300, 350, 400, 450, 500, 30, 31], 20)):
        used = rng.normal(daily, 2).round(1)
        assert kilowatt_hours(written(tmp_path, days, **{"Used (kWh)": used})) == pytest.approx(used.sum())

    minutes, kilowatts = rng.integers(20, 200, 80), rng.normal(np.arange(80) % 2 * 10 + 0.2, 0.02).round(2)
    changes = {"kW": kilowatts, "Cycle time (s)": rng.integers(150, 200, 80)}
    found = written(tmp_path, days[0] + pd.to_timedelta(np.cumsum(minutes), "min"), **changes)
    assert kilowatt_hours(found) == pytest.approx(kilowatts[:-1] @ minutes[1:] / 60)


@pytest.mark.parametrize(("title", "factor"), [("Meter;Unité\n17;kW", 1), ("Rated power;15;kW", 0)])
def test_a_unit_in_the_title_counts_only_under_its_label(tmp_path, title, factor):
    log, times = quarter_hours()
    rows = pd.DataFrame({"Time": times, "Valeur": 4 * log["Used (kWh)"], "T": 20}).to_csv(index=False, sep=";")
    (tmp_path / "log.csv").write_text(f"{title}\n\n{rows}", "utf-8")
    assert kilowatt_hours(analyse(tmp_path / "log.csv")) == pytest.approx(factor * log["Used (kWh)"].sum())


def test_a_meter_counts_where_the_power_begins_late(tmp_path):
    log, times = quarter_hours()
    used = log["Used (kWh)"]
    columns = {"Power (kW)": 4 * used.where(used.index > 200), "Meter (kWh)": (900 + used.cumsum() - used).round(3)}
    assert kilowatt_hours(written(tmp_path, times, **columns)) == pytest.approx(used[:-1].sum())


@pytest.mark.parametrize("name", ["Laufzeit [min]", "Spegnimento"])
def test_a_list_of_runs_has_no_time_between_them(tmp_path, name):
    rng = np.random.default_rng(0)
    minutes, pauses, kilowatts = *rng.integers(20, 200, (2, 60)), rng.normal(5, 0.05, 60).round(2)
    ends = pd.Timestamp("2026-03-10") + pd.to_timedelta(np.cumsum(minutes + pauses), "min")
    columns = {name: minutes if "min" in name else ends, "kW": kilowatts}
    found = written(tmp_path, ends - pd.to_timedelta(minutes, "min"), **columns)
    assert kilowatt_hours(found) == pytest.approx(kilowatts @ minutes / 60)
    assert found.running().to_pandas()[["seconds", "starts"]].sum().tolist() == [60 * minutes.sum(), 60]
    assert found.cycles.to_pandas()["seconds"].tolist() == (60 * minutes).tolist()


@pytest.mark.parametrize("is_logged", [lambda minute: minute % 60 < 10, lambda minute: minute % 997 > 40])
def test_a_sensor_that_wakes_each_hour_or_loses_its_link_shows_no_starts(tmp_path, is_logged):
    minutes = np.flatnonzero(is_logged(np.arange(9000)))
    times = pd.Timestamp("2026-03-10") + pd.to_timedelta(minutes, "min")
    found = written(tmp_path, times, kW=np.random.default_rng(0).normal(5, 0.1, len(times)).round(2))
    assert found.running().to_pandas()["starts"].sum() == 1


@pytest.mark.parametrize("hours_on, busy_minutes, all_is_work", [(10, 20, False), (2, 20, True), (10, 1, True)])
def test_a_small_load_is_a_standby_where_it_lasts_all_day(tmp_path, hours_on, busy_minutes, all_is_work):
    times = pd.date_range("2026-03-10", periods=1440 * 10, freq="min")
    is_on = times.hour < hours_on
    is_busy = is_on & (times.minute < busy_minutes)
    watts = np.select([is_busy, is_on], [2000, 60], 2) * np.random.default_rng(0).normal(1, 0.02, len(times))
    seconds = written(tmp_path, times, **{"Power (W)": watts.round(1)}).running().to_pandas()["seconds"].sum()
    assert seconds == pytest.approx(60 * (is_on if all_is_work else is_busy).sum(), rel=0.02)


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
