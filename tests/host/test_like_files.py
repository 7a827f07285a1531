"""One log gives the same figures however it is saved, split or read. The logs are simulated."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge import config
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import successors
from modeswarm_edge.protocol.roles import Told
from modeswarm_host import analyse
from modeswarm_host.fleet.recordings import Part, Reading
from modeswarm_host.readings.archives import Archives
from modeswarm_host.readings.surveying import survey
from virtual import VirtualSite


def press(start="2026-01-01", rows=1500, seed=0):
    times, rng = pd.date_range(start, periods=rows, freq="15min", name="time"), np.random.default_rng(seed)
    runs = (times.hour > 7) & (times.hour < 17)
    return pd.DataFrame({"kW": rng.normal(1 + 9 * runs, 0.1), "flow": rng.normal(5 * runs, 0.1)}, times).round(2)


def figures(path, **options):
    """Return each device's seconds and kWh."""
    usage = analyse(path, timezone="UTC", **options).usage().to_pandas()
    return {device: [own["seconds"].sum(), own["energy_kwh"].sum()] for device, own in usage.groupby("device")}


def plain(*logs):
    return pytest.approx([900 * sum(map(len, logs)), sum(log["kW"].sum() for log in logs) / 4], rel=1e-6)


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        for name, log in sheets.items():
            log.to_excel(writer, sheet_name=name)
    return content.getvalue()


@pytest.mark.parametrize("every", [1, 7, 200])
@pytest.mark.parametrize("pace", ["15min", "D"])
@pytest.mark.parametrize("layout", ["wide", "numbered", "long", "newest first"])
def test_a_row_that_is_written_twice_counts_once(tmp_path, every, pace, layout):
    log = press(rows=400).rename(columns={"kW": "kWh"})
    log.index = pd.date_range("2025-01-13", periods=len(log), freq=pace, name="time")
    rows = log.stack().rename_axis(["time", "tag"]).rename("value") if layout == "long" else log
    rows = rows.iloc[np.sort(np.r_[: len(rows), : len(rows) : every])].reset_index()
    rows[:: -1 if layout == "newest first" else 1].to_csv(tmp_path / "log.csv", index=layout == "numbered")
    assert figures(tmp_path / "log.csv")["log"][1] == pytest.approx(log["kWh"].sum())


def test_like_rows_of_a_coarse_clock_all_count(tmp_path):
    log = press(rows=960)["kW"].round().rename("kWh")
    log.set_axis(log.index.normalize()).to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"] == pytest.approx([10 * 86_400, log.sum()])
    estimated = pd.Series(1 + log.index.day % 3, log.index.normalize(), name="kWh")
    estimated.to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"][1] == pytest.approx(estimated.sum())


def figures_of_months(folder, months, as_sheets):
    if as_sheets:
        (folder / "press.xlsx").write_bytes(workbook(**months))
    for name, month in {} if as_sheets else months.items():
        month.to_csv(folder / f"{name}.csv")
    return figures(folder, one_device=True)


@pytest.mark.parametrize("lacks", [0, 1])
@pytest.mark.parametrize("as_sheets", [False, True])
def test_a_month_that_lacks_a_column_still_counts(tmp_path, lacks, as_sheets):
    months = [press(), press("2026-02-01", rows=1200)]
    months[lacks] = months[lacks][["kW"]]
    found = figures_of_months(tmp_path, {"january": months[0], "february": months[1]}, as_sheets)
    assert list(found.values()) == [plain(*months)]


def test_a_sheet_for_each_machine(site, tmp_path):
    logs = {"Press 1": press(), "Press 2": press(rows=1400, seed=1)}
    (path := tmp_path / "presses.xlsx").write_bytes(workbook(**logs))
    assert figures(path) == {name: plain(log) for name, log in logs.items()}
    preview = survey(path, config.Source(), Told())
    assert (preview.devices, preview.report["rows"]) == (list(logs), 2900)
    stored_as_one = Part("id", path.name, path.name, Reading(), added_at=0)
    [sheet] = Archives(tmp_path, tmp_path / "archives").of(stored_as_one)
    assert sheet.streams[""].usable_rows == len(logs["Press 1"])
    site.upload(path.name, path.read_bytes(), timezone="UTC").raise_for_status()
    site.settled()
    usage = pd.DataFrame(site.web.get("/api/usage").json()["usage"]).groupby("device")[["seconds", "energy_kwh"]].sum()
    assert {name: list(row) for name, row in usage.iterrows()} == {name: plain(log) for name, log in logs.items()}


@pytest.mark.parametrize(
    "other",
    [
        {"Checked": press()[:1000]},
        {"Rounded": press().round()},
        {"UTC": press().shift(-1, "h")},
        {"Hourly": press().resample("h").mean()},
        {"Export": press(seed=1) / 3},
    ],
)
def test_a_copy_or_a_summary_of_a_sheet_is_no_second_machine(tmp_path, other):
    (path := tmp_path / "press.xlsx").write_bytes(workbook(Raw=press(), **other))
    assert figures(path) == {"press": plain(press())}


def test_the_hours_of_a_log_that_reports_on_change_do_not_depend_on_its_format(tmp_path):
    rng, rows = np.random.default_rng(0), 45_000
    runs = np.arange(rows) % 30 > 0
    seconds = np.where(runs, rng.integers(5, 30, rows), rng.lognormal(7, 1.3, rows).round() + 1)
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds.cumsum() - seconds, "s")
    log = pd.DataFrame({"time": times, "Power (W)": (runs * rng.normal(90, 4, rows)).round(1)})
    log.to_csv(tmp_path / "plain.csv", index=False)
    log.to_csv(tmp_path / "quoted.csv", index=False, quoting=1, lineterminator="\r\n")
    log.to_parquet(tmp_path / "typed.parquet")
    found = figures(tmp_path)
    assert found["quoted"] == found["typed"] == found["plain"]
    site = VirtualSite(tmp_path, source__address=str(tmp_path / "quoted.csv"), source__timezone="UTC")
    site.read_file()
    assert [site.stays().seconds.sum(), site.stays().energy.sum()] == pytest.approx(found["plain"], rel=1e-6)
    site.close()


@pytest.mark.parametrize("restart_at", [None, 400, 420, 450])
def test_a_gateway_counts_both_rounds_of_an_hour_that_comes_twice(tmp_path, restart_at):
    times = pd.date_range("2025-10-25 20:00", periods=700, freq="min", tz="Europe/Berlin").tz_localize(None)
    kilowatts = np.random.default_rng(0).normal(1 + 8 * (np.arange(700) // 70 % 2), 0.1).round(2)
    site = VirtualSite(tmp_path, source__address=str(tmp_path / "log.csv"), source__timezone="UTC")
    for rows in filter(None, (restart_at, 700)):
        pd.DataFrame({"time": times, "kW": kilowatts})[:rows].to_csv(tmp_path / "log.csv", index=False)
        site.read_file()
    for rules in ({}, {"On": "kW > 5"}):
        site.tell(rules)
        stays = site.stays()
        assert [stays.seconds.sum(), stays.energy.sum()] == pytest.approx([700 * 60, kilowatts.sum() / 60], rel=1e-6)
    site.close()


@pytest.mark.parametrize(
    ("power", "current", "scale", "is_found"),
    [
        ("ENERGY.Power", "other", 1, True),
        ("apower", "other", 1, True),
        ("power", "current", 1, True),
        ("power", "current", 1e-3, False),
        ("power", "other", 1, False),
        ("PowerFactor", "current", 1, False),
    ],
)
def test_a_plugs_power_is_in_watts(tmp_path, power, current, scale, is_found):
    log = press()
    volts = np.random.default_rng(0).normal(230, 1, len(log)).round()
    columns = {power: 100 * scale * log["kW"], "voltage": volts, current: (100 * log["kW"] / volts / 0.9).round(3)}
    pd.DataFrame(columns).to_csv(tmp_path / "plug.csv")
    assert figures(tmp_path / "plug.csv")["plug"][1] == pytest.approx(is_found * log["kW"].sum() / 40)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_come_late_are_put_in_their_places(tmp_path, seed):
    log, rng = press(), np.random.default_rng(seed)
    log.index = pd.date_range("2026-01-01", periods=len(log), freq="min", name="time")
    delays = np.where(np.arange(len(log)) % 40 == 20, rng.uniform(1, 9, len(log)), 0)
    log.iloc[np.argsort(np.arange(len(log)) + delays)].to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"] == pytest.approx([60 * len(log), log["kW"].sum() / 60])


@pytest.mark.parametrize("start", [990_000, 5000])
@pytest.mark.parametrize("rows", [150, 1500])
def test_points_that_group_thousands(tmp_path, command, caplog, start, rows):
    log = press(rows=rows)
    totals = start + (100 * log["kW"]).round().cumsum().astype(int)
    totals.map("{:,}".format).str.replace(",", ".").rename("Stand [kWh]").to_csv(tmp_path / "log.csv", sep=";")
    used = pytest.approx(totals.iloc[-1] - totals.iloc[0])
    told = command("modeswarm", "replay", tmp_path / "log.csv", "--json", "--decimal", ",")
    assert sum(row["energy_kwh"] for row in json.loads(told.stdout)["usage"]) == used
    assert figures(tmp_path / "log.csv")["log"][1] == used or (start == 5000 and "--decimal" in caplog.text)


def with_blanks(column, rows):
    return column.mask(np.isin(np.arange(len(column)), rows))


@pytest.mark.parametrize("case", ["a late phase", "a blank total", "a blank power", "a new meter", "no data"])
def test_the_energy_comes_from_what_each_row_has(tmp_path, case):
    kilowatts, blank = press()["kW"], range(400, 700)
    phases, total = {f"L{n} (kW)": kilowatts / 4 * (1 + (n == 1)) for n in (1, 2, 3)}, (kilowatts / 4).cumsum()
    total, expected = total - kilowatts / 4, total.iloc[-1]
    if case == "a late phase":
        columns, expected = phases | {"L3 (kW)": with_blanks(kilowatts / 4, range(500))}, expected - total.iloc[500] / 4
    elif case == "a blank total":
        columns = phases | {"Total (kW)": with_blanks(kilowatts, blank)}
    elif case == "a blank power":
        columns, expected = {"P (kW)": with_blanks(kilowatts, blank), "E (kWh)": 500 + total}, total.iloc[-1]
    elif case == "a new meter":
        columns = {"Old (kWh)": 8000 + total[:901], "New (kWh)": total[900:] - total.iloc[900]}
        expected = total.iloc[-1]
    else:
        columns = {"kW": kilowatts, "flow": with_blanks(press()["flow"], range(900)).astype(object).fillna("No Data")}
    pd.DataFrame(columns).to_csv(tmp_path / "log.csv")
    found = analyse(tmp_path / "log.csv", timezone="UTC")
    assert found.usage().to_pandas()["energy_kwh"].sum() == pytest.approx(expected, rel=1e-4)
    assert len(found.modes) == 2


@pytest.mark.parametrize("spelling", ["%b-%y", "%Y-%m", "%B %Y", "%m/%Y", "bills"])
def test_a_row_for_each_month(tmp_path, spelling):
    starts = pd.date_range("2024-01-01", periods=24, freq="MS")
    used = np.random.default_rng(0).integers(1000, 2000, 24)
    if spelling == "bills":
        columns = {"From": starts.date, "To": (starts + pd.offsets.MonthEnd()).date}
    else:
        columns = {"Period": starts.strftime(spelling)}
    pd.DataFrame(columns | {"Used (kWh)": used}).to_csv(tmp_path / "log.csv", index=False)
    usage = analyse(tmp_path / "log.csv", timezone="UTC").usage(by="month").to_pandas().groupby("start")
    assert usage["energy_kwh"].sum().tolist() == pytest.approx(used.tolist())
    assert usage["seconds"].sum().tolist() == (86_400 * starts.days_in_month).tolist()


def test_the_preview_of_joined_sheets_keeps_the_notices_of_each(tmp_path):
    log = press().drop(press().index[300:400])
    (path := tmp_path / "press.xlsx").write_bytes(workbook(Power=log[["kW"]], Flow=log[["flow"]][:1200]))
    notices = survey(path, config.Source(), Told()).report["notices"]
    assert sum("25 h are unknown" in each for each in notices) == 2 and any("joined" in each for each in notices)


def test_the_preview_of_joined_sheets_has_the_books_of_their_time(tmp_path):
    (path := tmp_path / "press.xlsx").write_bytes(workbook(January=press(rows=960), February=press("2026-02-01", 480)))
    time = survey(path, config.Source(timezone="UTC"), Told()).balance[1]
    assert time == "864.00 h in all = 360.00 h known + 504.00 h unknown (nothing was logged)"


def test_a_first_month_without_a_reading_is_no_header(tmp_path):
    (tmp_path / "log.csv").write_text(
        "Month,kWh\nJan-24,n/a\nFeb-24,900\nMar-24,700\nApr-24,800\nMay-24,600\nJun-24,650\n"
    )
    assert figures(tmp_path / "log.csv")["log"][1] == pytest.approx(3650)


def test_days_without_a_year_are_no_months(tmp_path, command):
    days = pd.date_range("2026-01-01", periods=150).strftime("%b-%d")
    press(rows=150).set_axis(days.rename("Day")).to_csv(tmp_path / "log.csv")
    assert "no times" in command("modeswarm-edge", "probe", tmp_path / "log.csv").stdout


@pytest.mark.parametrize("labels", [("Import", "Export"), ("Afname Dag", "Injectie Dag")])
def test_rows_of_export_among_those_of_import(tmp_path, labels):
    used = press()["kW"] / 4
    rows = pd.concat({labels[0]: used, labels[1]: used[::-1].set_axis(used.index) / 3}, names=["Register"])
    rows.rename("Volume").swaplevel().sort_index().to_frame().assign(Eenheid="kWh").to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"] == plain(press())


def test_a_machine_that_is_named_after_export_is_not_left_out(tmp_path):
    pd.concat({"Export packing": press(), "Home packing": press()}, names=["Area"]).to_csv(tmp_path / "log.csv")
    with pytest.raises(ValueError, match="2 devices are mixed"):
        figures(tmp_path / "log.csv")


def test_a_historians_units_are_found_by_their_values(tmp_path):
    rows = press().rename(columns={"kW": "JI100", "flow": "FI100"}).stack().rename_axis(["time", "TagName"])
    rows.rename("Value").to_frame().assign(EU=["kW", "m3/h"] * 1500).to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"] == plain(press())


def test_shifts_that_take_turns_are_no_devices(tmp_path):
    times = pd.date_range("2026-01-01 06:00", periods=90, freq="8h", name="time")
    log = pd.DataFrame({"Crew": list("ABC") * 30, "kWh": np.random.default_rng(0).integers(200, 400, 90)}, times)
    log.to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"] == pytest.approx([30 * 86_400, log["kWh"].sum()])


@pytest.mark.parametrize(("pace", "stamp"), [("30s", "min"), ("59s", "min"), ("30min", "h")])
def test_steady_rows_of_a_coarse_clock_are_no_copies(tmp_path, pace, stamp):
    times = pd.date_range("2026-01-01", periods=1440, freq=pace, name="time")
    log = pd.DataFrame({"kWh": 1 + 4 * (np.arange(1440) // 120 % 2)}, times.floor(stamp))
    log.to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"][1] == pytest.approx(log["kWh"].sum(), rel=1e-3)


def test_a_submeter_does_not_stand_in_for_a_power_with_blanks(tmp_path):
    kilowatts = with_blanks(press()["kW"], range(400, 450))
    pd.DataFrame({"kW": kilowatts, "Heater kWh": (press()["kW"] / 60).cumsum()}).to_csv(tmp_path / "log.csv")
    assert figures(tmp_path / "log.csv")["log"][1] == pytest.approx(kilowatts.sum() / 4, rel=0.01)


def test_a_tag_that_is_a_number_is_no_unit(tmp_path, command):
    lines = (f"pump,bay=3 speed={1400 + n % 7}.5 {1_772_439_300 + 60 * n}000000000\n" for n in range(60))
    (tmp_path / "log.line").write_text("".join(lines))
    [channel] = json.loads(command("modeswarm-edge", "probe", tmp_path / "log.line", "--json").stdout)["channels"]
    assert (channel["name"], channel["unit"]) == ("speed", "")


@pytest.mark.parametrize("as_sheets", [False, True])
@pytest.mark.parametrize("name, factor", [("Power (kW)", 1), ("Leistung [W]", 1000), ("Used kWh", 0.25)])
def test_a_month_whose_power_has_another_name_keeps_its_energy(tmp_path, name, factor, as_sheets):
    first, second = press(), press("2026-02-01", rows=1400, seed=1)
    months = {"january": first, "february": second.assign(kW=second["kW"] * factor).rename(columns={"kW": name})}
    assert list(figures_of_months(tmp_path, months, as_sheets).values()) == [plain(first, second)]


@pytest.mark.parametrize("as_sheets", [False, True])
def test_a_power_that_the_first_month_lacks_gives_the_energy(tmp_path, as_sheets):
    logs = [press(), press("2026-02-01", rows=1400, seed=1), press("2026-03-01", rows=1300, seed=2)]
    months = {"january": logs[0][["flow"]], "february": logs[1], "march": logs[2]}
    [[seconds, energy]] = figures_of_months(tmp_path, months, as_sheets).values()
    assert (seconds, energy) == (900 * 4200, pytest.approx(sum(log["kW"].sum() for log in logs[1:]) / 4))


def test_rename_reaches_only_the_files_that_have_the_other_name(tmp_path, command):
    logs = press()[["kW"]], press("2026-02-01")[["kW"]]
    logs[0].to_csv(tmp_path / "a.csv")
    logs[1].rename(columns={"kW": "Power kW"}).to_csv(tmp_path / "b.csv")
    replay = "modeswarm", "replay", tmp_path / "a.csv", tmp_path / "b.csv", "--one-device", "--json"
    assert "--rename" in command(*replay).stderr
    usage = json.loads(command(*replay, "--rename", "Power kW=kW", check=True).stdout)["usage"]
    assert [sum(row[key] for row in usage) for key in ("seconds", "energy_kwh")] == plain(*logs)


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize(
    "headers", [("time,P (W),flow", "time,P (kW),flow"), ("time,P,flow\n,W,l/s", "time,P,flow\n,kW,l/s")]
)
def test_a_header_that_changes_the_unit_in_mid_file(tmp_path, headers, form):
    log = press(rows=6000)
    parts = [log.assign(kW=(log["kW"] * 1000).round())[:2000], log[2000:4000]]
    parts.append(log.assign(kW=(log["kW"] * 1000).round())[4000:])
    texts = (
        f"{headers[n % 2].replace(',', form.get('sep', ','))}\n{part.to_csv(header=False, **form)}"
        for n, part in enumerate(parts)
    )
    (tmp_path / "log.csv").write_text("".join(texts))
    assert figures(tmp_path / "log.csv")["log"] == plain(log)


@pytest.mark.parametrize("blank", [slice(None, 700), slice(800, None)])
def test_the_books_span_the_rows_that_tell_nothing_at_either_end(tmp_path, command, blank):
    log = press().assign(flow=np.random.default_rng(0).normal(400, 2, 1500).round(1))
    log.iloc[blank, 0] = np.nan
    log.to_csv(tmp_path / "log.csv")
    books = json.loads(command("modeswarm", "replay", tmp_path / "log.csv", "--json", check=True).stdout)["balance"]
    assert books["span_seconds"] == 900 * 1500 == books["known_seconds"] + sum(books["unknown_seconds"].values())
    assert books["unknown_seconds"] == {"kW had no value": pytest.approx(900 * 700, rel=0.02)}


def test_a_code_for_no_value_is_one_in_any_unit(tmp_path):
    log = press()
    later = log[700:].assign(kW=log["kW"].mask(np.arange(1500) == 900, -9999))
    watts = log[:700].assign(kW=log["kW"] * 1000).round(2)
    (tmp_path / "log.csv").write_text(watts.to_csv(header=["P W", "flow"]) + later.to_csv(header=["P kW", "flow"]))
    assert figures(tmp_path / "log.csv")["log"] == pytest.approx([900 * 1500, log["kW"].sum() / 4], rel=1e-3)


@pytest.mark.parametrize(
    "gone, new, pairs",
    [
        (["Used Wh"], ["Used kWh"], {"Used kWh": "Used Wh"}),
        (["Used kWh"], ["Meter kWh"], {}),
        (["motor kW", "fan kW"], ["fan W", "motor W"], {"fan W": "fan kW", "motor W": "motor kW"}),
        (["motor kW", "fan kW"], ["Lüfter W", "Antrieb W"], {}),
        (["P1 kW", "P2 kW"], ["Power L1 W", "Power L2 W"], {"Power L1 W": "P1 kW", "Power L2 W": "P2 kW"}),
        (["Import kW"], ["Export kW"], {}),
    ],
)
def test_which_column_replaces_which(gone, new, pairs):
    found = successors(*([Channel(name) for name in names] for names in (gone, new)))
    assert {new.name: old.name for new, old in found.items()} == pairs
