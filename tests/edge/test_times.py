"""Times as loggers spell them, and how long each row lasted."""

import json
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from modeswarm_edge.errors import Refusal

START = datetime(2026, 3, 12, 20, 0, tzinfo=UTC)
MOMENTS = [START + timedelta(minutes=30 * n) for n in range(24)]  # past midnight, into the 13th
UNIX = [moment.timestamp() for moment in MOMENTS]
AMPS = np.random.default_rng(0).normal(5, 1, 50_000).round(2).tolist()


def table(times, header="time", values=AMPS):
    return f"{header},amps\n" + "".join(f"{when},{value}\n" for when, value in zip(times, values, strict=False))


SPELLINGS = {
    "%Y-%m-%d %H:%M:%S": "time",
    "%Y-%m-%dT%H:%M:%S.000Z": "when",
    "%Y-%m-%dT%H:%M:%S+00:00": "when",
    "%Y/%m/%d %H:%M": "when",
    "%d/%m/%Y %H:%M": "when",
    "%m/%d/%Y %I:%M:%S %p": "when",
    "%m/%d/%y %I:%M %p": "when",
    "%d.%m.%Y %H:%M:%S": "Zeitstempel",
    "%d-%b-%y %H:%M:%S": "when",
    "%d %B %Y %H:%M": "when",
    '"%b %d, %Y %I:%M %p"': "when",
    "%a %b %d %H:%M:%S %Y": "when",
    "%d/%b/%Y:%H:%M:%S +0000": "when",
    "%Y%m%d%H%M%S": "stamp",
    "%Y%m%dT%H%M%SZ": "when",
    "%Y-%m-%d,%H:%M:%S": "Date,Time",
    "%I:%M %p,%m/%d/%Y": "Time,Date",
    "%d/%m/%Y,%H.%M.%S": "Date,Time",
    "%dth %B %Y %H:%M": "when",
    '"%A, %B %dth, %Y at %I:%M %p"': "when",
    "%dth of %B %Y,%H:%M": "Date,Time",
    "%Y-%jT%H:%M:%SZ": "when",
    "%Y-%j,%H:%M": "Date,Time",
    "%Y,%m,%d,%H,%M": "Year,Month,Day,Hour,Minute",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_as_text(saved, spelling):
    read = saved(table([moment.strftime(spelling) for moment in MOMENTS], SPELLINGS[spelling]), timezone="UTC")
    assert (read.names, read.times.tolist()) == (["amps"], UNIX)


@pytest.mark.parametrize(
    "day", ["1st March", "1ST Mar", "Sunday 1st March", "March 1st", "the 1st of March", "1er mars"]
)
def test_ordinal_days(saved, day):
    read = saved(table([f"{day} 2026 12:0{minute}" for minute in range(9)]), timezone="UTC")
    assert read.times[0] == datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()


def test_the_number_of_an_order_is_no_day_of_the_year(saved):
    assert saved(table([f"2026-06{n // 3},12:0{n}" for n in range(9)], "order,Time")).times[0] == 12 * 3600


@pytest.mark.parametrize(("header", "quote"), [("time", '"'), ("date,time", "")])
@pytest.mark.parametrize(("zone", "hours"), [("+04", 1), ("+22", 5.5), ("-32", -8)])
def test_a_modem_writes_the_year_first_and_its_zone_in_quarters_of_an_hour(saved, header, quote, zone, hours):
    stamps = [f"{quote}{moment:%y/%m/%d,%H:%M:%S}{zone}{quote}" for moment in MOMENTS]
    assert saved(table(stamps, header)).times.tolist() == [when - 3600 * hours for when in UNIX]


@pytest.mark.parametrize("header", ["time", "ts", "when"])
@pytest.mark.parametrize("zeros", [0, 3, 6, 9])
def test_unix_seconds_to_nanoseconds(saved, header, zeros):
    assert saved(table([int(when) * 10**zeros for when in UNIX], header)).times == pytest.approx(UNIX, abs=1e-3, rel=0)


def test_a_spreadsheets_days(saved):
    assert saved(table([25_569 + when / 86_400 for when in UNIX], "Date"), timezone="UTC").times.tolist() == UNIX


@pytest.mark.parametrize(("header", "unit"), [("Time (s)", 1), ("t", 1), ("millis", 1e-3), ("Elapsed [min]", 60)])
def test_elapsed_time(saved, header, unit):
    assert saved(table(range(0, 300, 10), header)).times == pytest.approx(np.arange(0, 300, 10) * unit)


def test_times_of_day_go_on_past_midnight(saved):
    assert saved(table([moment.strftime("%H:%M:%S") for moment in MOMENTS])).elapsed[1:].tolist() == [1800] * 23


def test_a_zone_comes_from_the_cell_the_flag_the_header_or_the_machine(saved, monkeypatch):
    naive = [moment.strftime("%F %T") for moment in MOMENTS]
    assert saved(table([f"{when}+02:00" for when in naive]), timezone="Asia/Tokyo").times[0] == UNIX[0] - 7200
    assert saved(table(naive), timezone="Asia/Tokyo").times[0] == UNIX[0] - 9 * 3600
    assert saved(table(naive, '"Date Time, GMT-04:00"')).times[0] == UNIX[0] + 4 * 3600
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "XXX-3")
        time.tzset()
        local = saved(table(naive)).times[0]
    time.tzset()
    assert local == UNIX[0] - 3 * 3600
    with pytest.raises(Refusal, match="Mars/Base"):
        saved(table(naive), timezone="Mars/Base")


def test_day_against_month_is_decided_from_the_whole_column(saved):
    minutes = [datetime(2026, 1, 2, tzinfo=UTC) + timedelta(minutes=n) for n in range(20_000)]
    for spelling in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"):
        for some in (minutes, minutes[:3000]):  # a 13th far down the file; or only days that follow each other
            read = saved(table([moment.strftime(spelling) for moment in some]), timezone="UTC")
            assert (read.times.tolist(), "--date-order" in read.said) == ([m.timestamp() for m in some], False)


def test_a_date_that_cannot_be_told_names_the_flag(saved):
    text = table(f"01/02/2026 10:{minute:02}" for minute in range(30))
    assert "--date-order" in saved(text).said
    told = saved(text, date_order="month-first", timezone="UTC")
    assert (told.times[0], "--date-order" in told.said) == (datetime(2026, 1, 2, 10, tzinfo=UTC).timestamp(), False)
    with pytest.raises(Refusal, match="is not month-first"):
        saved(text.replace("01/", "21/"), date_order="month-first")


def test_the_user_picks_the_column_or_gives_a_rate(saved):
    text = table((f"{sent},{sent + 60}" for sent in UNIX), "sent,timestamp")
    assert [saved(text, **flags).times[0] for flags in ({}, {"time": ["Sent"]})] == [UNIX[0] + 60, UNIX[0]]
    untimed = "amps\n1.5\n2.5\n1.5\n"
    assert saved(untimed, rate=4).times.tolist() == [0, 0.25, 0.5]
    assert np.isnan(saved(untimed).times).all() and "no times" in saved(untimed).said


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("day", [datetime(2026, 3, 28, 12, tzinfo=UTC), datetime(2026, 10, 24, 12, tzinfo=UTC)])
def test_daylight_saving_changes_no_duration(saved, day, newest_first):
    moments = [(day + timedelta(minutes=10 * n)).astimezone(ZoneInfo("Europe/Berlin")) for n in range(150)]
    header, *lines = table(moment.strftime("%F %T") for moment in moments).splitlines(keepends=True)
    read = saved(header + "".join(lines[::-1] if newest_first else lines), timezone="Europe/Berlin")
    assert (read.times.tolist(), read.rows) == ([m.timestamp() for m in moments], [[a] for a in AMPS[:150]])


def test_shuffled_rows_are_sorted(saved):
    order = np.random.default_rng(0).permutation(24)
    read = saved(table(np.take(UNIX, order), values=np.take(AMPS, order)))
    assert (read.times.tolist(), read.rows) == (UNIX, [[amps] for amps in AMPS[:24]])


@pytest.mark.parametrize("jump", [86_400, 3e7, -3600, -3e7])
def test_a_gap_or_a_clock_that_jumps_is_no_time_in_the_last_mode(saved, jump):
    times = UNIX[0] + 10 * np.arange(1000) + jump * (np.arange(1000) >= 600)
    read = saved(table(times.astype(int)))
    assert (read.elapsed.sum(), read.source.tracks[""].stopwatch.gaps) == (9990, abs(jump) > 86_400 or jump > 0)


def test_nights_without_a_log_are_gaps_however_often_they_come(saved):
    times = [int(UNIX[0]) + 86_400 * day + 60 * minute for day in range(20) for minute in range(480)]
    assert saved(table(times)).elapsed.sum() == 60 * (len(times) - 1)


def test_rows_that_share_a_time_share_its_minute(saved):
    assert saved(table(int(UNIX[0]) + 60 * (n // 12) for n in range(1200))).elapsed.sum() == 99 * 60


@pytest.mark.parametrize("seed", range(4))
def test_a_sensor_that_reports_on_change_has_no_gaps_but_its_outage(saved, seed):
    rng = np.random.default_rng(seed)
    running = np.repeat(np.tile([True, False], 60), rng.integers([20, 150] * 60, [60, 400] * 60))
    watts = np.where(running, rng.normal(120, 3, len(running)), 0).round(seed % 2 * 2)
    times = int(UNIX[0]) + 10 * np.arange(len(watts)) + 86_400 * (np.arange(len(watts)) > len(watts) // 2)
    sent = np.r_[True, np.diff(watts) != 0]
    read = saved(table(times[sent], values=watts[sent]))
    seconds_running = read.elapsed[1:] @ (np.ravel(read.rows)[:-1] > 0)
    assert seconds_running / read.elapsed.sum() == pytest.approx(running.mean(), abs=0.01)
    assert read.source.tracks[""].stopwatch.gaps == 1


def test_a_dead_sensors_last_value_is_not_held_for_ever(saved):
    lines = (f"{int(UNIX[0]) + n},{20.5 + n % 3 if n < 1000 else ''}" for n in range(5000))
    read = saved(table(lines, "time,temp"))
    assert np.isfinite(read.rows).sum(axis=0).tolist() == [1005, 5000]


def test_probe_shows_the_span_the_interval_and_the_gaps(command, tmp_path):
    (tmp_path / "a.csv").write_text(table(UNIX[:8] + UNIX[16:]))
    report = json.loads(command("modeswarm-edge", "probe", tmp_path / "a.csv", "--json").stdout)
    assert [report[key] for key in ("start", "end", "interval", "gaps")] == [UNIX[0], UNIX[-1], 1800, 1]
    shown = command("modeswarm-edge", "probe", tmp_path / "a.csv", "--timezone", "UTC").stdout
    assert all(text in shown for text in ("2026-03-12 20:00:00+00:00 to", "usually 30 min apart", "1 gap, 4 h in all"))


def test_a_live_source_without_times_is_recorded_with_its_arrival(command, saved, tmp_path):
    began = time.time()
    command("modeswarm-edge", "record", "-", tmp_path / "saved.csv", input="amps\n1.5\n2.5\n", check=True)
    read = saved(None, "saved.csv")
    assert read.rows == [[1.5], [2.5]] and began <= read.times[0] <= time.time()
