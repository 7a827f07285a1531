import gzip
import json
import re
import threading
import time
import uuid

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources import probing
from modeswarm_edge.sources.source import Source
from programs import listening

ROWS = np.random.default_rng(0).normal([21, 1013, -3], 2, (60, 3)).round(2)
NAMES = ["temp", "pressure", "tilt"]


def table(header="temp,pressure,tilt", row="{0},{1},{2}"):
    lines = [row.format(*r, i=i, minute=f"{i:02}") for i, r in enumerate(ROWS.tolist())]
    return "\n".join([header, *lines]) + "\n"


@pytest.fixture
def read(tmp_path):
    def run(content, name="sensor.csv", **flags):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        settings = config.load(**{f"source__{key}": value for key, value in flags.items()})
        source = Source(str(tmp_path / name), settings.source)
        rows = np.vstack([block.only_usable().rows for block in source if len(block.rows)])
        return [channel.name for channel in source.channels], rows.tolist(), source

    return run


SAVED = {
    "clean": table(),
    "CRLF with a BOM": "\ufeff" + table().replace("\n", "\r\n"),
    "CR": table().replace("\n", "\r"),
    "UTF-16 with tabs": table().replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": table().replace(",", ";").replace(".", ","),
    "quoted decimal commas": table(row='"{0}","{1}","{2}"').replace(".", ","),
    "thousands marks": table(row='{0},"{1:,}",{2}'),
    "sep= line": "sep=;\n" + table().replace(",", ";"),
    "spaces": table().replace(",", "   "),
    "spaces and decimal commas": table().replace(",", " ").replace(".", ","),
    "pipes": table().replace(",", " | "),
    "a title": "Boiler room, 2 March\n\n" + table(),
    "empty rows": table().replace("\n", "\n,,\n\n"),
    "empty columns": table().replace("\n", ",,\n"),
    "a row of units": table("temp,pressure,tilt\n°C,hPa,deg").encode("cp1252"),
    "a comment for a header": table("# temp,pressure,tilt"),
    "true minus signs": table().replace("-", "−"),
    "minus as brackets": re.sub(r"-([\d.]+)", r"(\1)", table()),
    "minus behind": re.sub(r"-([\d.]+)", r"\1-", table()),
    "a row of totals": table("When,temp,pressure,tilt", "10:{minute},{0},{1},{2}") + "Total,1260,60780,-180\n",
    "no last newline": table().rstrip(),
    "row numbers with no name": table(row="{i},{0},{1},{2}"),
    "pandas' index": table(",temp,pressure,tilt", "{i},{0},{1},{2}"),
    "a timestamp and a label": table("When,temp,pressure,tilt,Label", "2024-03-02 10:{minute},{0},{1},{2},1"),
    "slashed dates": table("date,temp,pressure,tilt", "2010/01/01 00:{minute},{0},{1},{2}"),
    "a spreadsheet's serial dates": table("Datum,temp,pressure,tilt", "45000.{minute},{0},{1},{2}"),
    "a split date": table("Year,Month,Day,Hour,Min,temp,pressure,tilt", "2024,3,2,10,{i},{0},{1},{2}"),
    "an id and text": table("sensor_id,temp,pressure,tilt,note", "17,{0},{1},{2},fine"),
    "a channel that is never there": table("temp,pressure,tilt,co2", "{0},{1},{2},NaN"),
    "name:value": table("", "temp:{0},pressure:{1},tilt:{2}"),
    "name=value with units": table("", "temp={0}C pressure={1}hPa tilt={2}"),
    "JSON": table("", '{{"time":"10:{minute}","temp":{0},"pressure":{1},"tilt":{2},"linkquality":87}}'),
    "line protocol": table("", r"pump,site=north\ hall temp={0},pressure={1},tilt={2} 17724393{minute}000000000"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_alike_however_it_was_saved(read, how):
    assert read(SAVED[how])[:2] == (NAMES, ROWS.tolist())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_long_file_keeps_its_encoding_wherever_a_chunk_ends(read, encoding):
    for shift in range(3):
        text = "T" + "e" * shift + " °C,note\n" + ("21.5," + "☀" * 999 + "\n") * 140
        assert read(text.encode(encoding))[0] == ["T" + "e" * shift + " °C"]


def test_gzip(read):
    assert read(gzip.compress(table().encode()), "sensor.csv.gz")[:2] == (NAMES, ROWS.tolist())
    with pytest.raises(Refusal, match="not a whole gzip"):
        read(gzip.compress(table().encode())[:-20], "sensor.csv.gz")


def test_nested_json_switches_and_a_bare_nan(read):
    line = '{"Time":"1970-01-01T00:00:19","AM2301":{"Temperature":%s},"ENERGY":{"Power":[410,0]},"state":"%s"}\n'
    names, rows, _ = read(line % (21.5, "ON") + line % ("nan", "OFF"))
    assert names == ["AM2301.Temperature", "ENERGY.Power.0", "ENERGY.Power.1", "state"]
    assert rows == [[21.5, 410, 0, 1], [21.5, 410, 0, 0]]


@pytest.mark.parametrize("gap", ["", "nan", "ovf", "-200", "inf", "1e999"])
def test_a_gap_is_bridged_and_never_read_as_zero(read, gap):
    _, rows, source = read(table() + f"22,{gap},1\n", missing=[-200])
    assert rows[-1] == [22, ROWS[-1, 1], 1]
    assert probing.report_of(source)["channels"][1]["used_mean"] == pytest.approx(ROWS[:, 1].mean())


def test_boot_text_and_half_lines_are_counted_and_skipped(read):
    boot = "\x00rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\n"
    _, rows, source = read(boot + table("") + "21.5,10\n" + boot + table(""))
    assert (rows, source.refused_lines) == (ROWS.tolist() * 2, 3)


def test_the_user_picks_drops_names_and_filters(read):
    names, rows, source = read(table(), channels=["TILT", "temp"], rename={"temp": "air"}, units={"air": "°C"})
    assert (names, rows, source.channels[0].unit) == (["air", "tilt"], ROWS[:, [0, 2]].tolist(), "°C")
    assert read(table(), drop=["pressure"])[0] == ["temp", "tilt"]
    mixed = table("", '{{"id":1,"temp":{0}}}\n{{"id":2,"temp":{1}}}')
    assert read(mixed, where={"id": "2"})[1] == ROWS[:, [1]].tolist()
    with pytest.raises(Refusal, match=r"2 devices are mixed(.|\n)*--where id=1"):
        read(mixed)
    with pytest.raises(Refusal, match='no field "tlit"; the fields are temp, pressure, tilt'):
        read(table(), channels=["tlit"])


def test_a_second_sensor_that_starts_late_is_never_merged(read, command):
    text = '{"id":1,"temp":20.5}\n' * 2100 + '{"id":2,"temp":90}\n' * 5
    with pytest.raises(Refusal, match="--device-by id"):
        read(text)
    streamed = json.loads(command("modeswarm-edge", "probe", "-", "--json", input=text).stdout)
    assert (streamed["rows"], streamed["channels"][0]["mean"], streamed["rejected"]) == (2100, 20.5, 5)


def test_an_ambiguous_comma_is_not_guessed(read):
    text = "flow\tamps\n" + "1,234\t7\n2,500\t8\n" * 5
    with pytest.raises(Refusal, match="--decimal"):
        read(text)
    assert [read(text, decimal=mark)[1][0][0] for mark in ",."] == [1.234, 1234]


def test_an_endless_line_and_deep_json_are_refused_at_their_limits(read):
    good = table("", '{{"temp":{0}}}')
    _, rows, source = read(good + "7" * 5_000_000 + "\n" + '{"a":' * 5000 + "1" + "}" * 5000 + good)
    assert len(rows) == 120
    assert source.tally.refused.counts == {"longer than 65536 characters": 1, "JSON nested deeper than 16": 1}


@pytest.mark.parametrize("content", ["\n", "flow,amps\n", "only words here\n" * 9])
def test_a_file_without_readings_says_so(read, content):
    with pytest.raises(Refusal, match="only a header" if "amps" in content else "no line holds a reading"):
        read(content)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("when", ["2010/01/01 00:{}", "Fri Jan 1 2010 9:{} AM", "20100101 10{}", "1 Jan 10:{} +0100"])
def test_spaces_in_a_date_part_no_columns(read, when, delimiter):
    text = table(f"When{delimiter}temp", when.format("{minute}") + delimiter + "{0}")
    assert read(text)[:2] == (["temp"], ROWS[:, :1].tolist())


def test_an_empty_file_and_a_workbook_are_named(read):
    for content, name, cause in [("", "a.csv", "is empty"), (b"PK\3\4", "a.xlsx", "cannot be read as a workbook")]:
        with pytest.raises(Refusal, match=cause):
            read(content, name)


def test_a_blank_line_above_values_parted_by_spaces(read):
    assert read("\n" + "1.5 2\n1.7 3\n1.2 2\n" * 3)[1] == [[1.5, 2], [1.7, 3], [1.2, 2]] * 3


MESSY = [
    ("airquality_uci.csv", {}, 1199, "T", 10.857),
    ("airquality_uci.csv", {"source__missing": [-200]}, 1199, "T", 15.715),
    ("occupancy_datatest.txt", {}, 1499, "Temperature", 21.483),
    ("campbell_toa5_sapflow.dat", {}, 18, "BattV_Avg", 13.311),
    ("hobo_rh.csv", {}, 958, "Temp", 29.978),
    ("phyphox_acceleration.csv", {}, 1499, "", -5.423),
    ("skab_valve1_0.csv", {}, 1147, "Voltage", 230.928),
    ("arduino_serial_tabs.txt", {}, 1617, "", 195.531),
    ("arduino_serial_commas.txt", {}, 1728, "", 0.4244),
    ("arduino_sd_water_quality.txt", {}, 2000, "", 21.614),
    ("influx_bird_migration.line", {}, 999, "lat", 8.056),
]


def probe(path, **flags):
    return probing.probe(Source(str(path), config.load(**flags).source), None, threading.Event())


@pytest.mark.parametrize(("name", "flags", "rows", "channel", "mean"), MESSY)
def test_logger_files_as_their_owners_saved_them(shared, name, flags, rows, channel, mean):
    report = probe(shared / "data/messy" / name, **flags)
    first = next(c for c in report["channels"] if c["name"].startswith(channel))
    assert (report["rows"], first["mean"]) == (rows, pytest.approx(mean, abs=0.001))


def test_a_receivers_stream_is_one_sensor_at_a_time(shared):
    path = shared / "data/messy/rtl_433.jsonl"
    with pytest.raises(Refusal, match="--where model=inFactory-TH --where id=211"):
        probe(path)
    assert probe(path, source__where={"model": "inFactory-TH", "id": 211})["rows"] == 21  # each is sent twice


def test_probe_reads_standard_input_and_says_why(command):
    report = json.loads(command("modeswarm-edge", "probe", "-", "--json", input=table() + "1,2\n").stdout)
    assert (report["rows"], report["rejected"], [c["name"] for c in report["channels"]]) == (60, 1, NAMES)
    assert (
        "1 × too few fields, such as '1,2'" in command("modeswarm-edge", "probe", "-", input=table() + "1,2\n").stdout
    )


def test_record_saves_whole_rows_under_its_cap_and_overwrites_nothing(command, read, tmp_path):
    arguments = "modeswarm-edge", "record", "-", tmp_path / "saved.csv", "--max-mb", 0.001
    command(*arguments, input=SAVED["JSON"].replace("temp", "=temp"), check=True)
    saved = (tmp_path / "saved.csv").read_bytes()
    names, rows, _ = read(saved)
    assert 950 < len(saved) <= 1000
    assert (names[0], rows) == ("'=temp", ROWS[: len(rows)].tolist())
    assert "exists" in command(*arguments, input=table()).stderr


def test_separate_topics_are_joined_at_a_period(broker, keep):
    link, _ = keep(listening(broker.url))
    link.send("hall/temp", b"21.5")
    link.send("hall/plug", b'{"power": 40, "state": "ON"}')
    source = Source(f"{broker.url}/hall/#", config.load(source__period=0.05).source)
    rows, deadline = [], time.monotonic() + 60
    for block in source:
        rows += [
            dict(zip((c.name for c in source.channels), row, strict=True)) for row in block.only_usable().rows.tolist()
        ]
        if len(rows) >= 10:
            link.send("hall/temp", b"23")
        if (rows and rows[-1]["temp"] == 23) or time.monotonic() > deadline:
            break
    assert rows[9] == {"temp": 21.5, "plug.power": 40, "plug.state": 1}
    assert rows[-1] == {"temp": 23, "plug.power": 40, "plug.state": 1}


def test_a_uuid_names_a_device_and_bytes_cost_no_other_column(saved, tmp_path):
    ids = pyarrow.array([uuid.UUID(int=2**127 + 255).bytes] * 9, pyarrow.binary(16))
    columns = {"asset": ids.cast(pyarrow.uuid()), "hash": ids, "blob": ids.cast(pyarrow.large_binary())}
    pyarrow.parquet.write_table(pyarrow.table(columns | {"kw": [1.5, 7, 3] * 3}), tmp_path / "a.parquet")
    assert saved(None, "a.parquet").rows == [[1.5], [7], [3]] * 3
    assert list(saved(None, "a.parquet", device_by="asset").source.tracks) == [str(uuid.UUID(int=2**127 + 255))]


@pytest.mark.parametrize("spelling", ["[h]:mm:ss", "h:mm:ss", "hours", "days"])
def test_durations_past_a_day_are_times(saved, tmp_path, spelling):
    book, hours = openpyxl.Workbook(), range(130)
    book.active.append(["elapsed", "kw"])
    for hour in hours:
        cell = {"hours": f"{hour}:00:00", "days": f"{hour // 24} days {hour % 24:02}:00:00"}.get(spelling, hour / 24)
        book.active.append([cell, hour * 7 % 5])
        book.active.cell(hour + 2, 1).number_format = spelling if ":" in spelling else "@"
    book.save(tmp_path / "a.xlsx")
    read = saved(None, "a.xlsx")
    assert (read.names, read.times.tolist()) == (["kw"], [3600 * hour for hour in hours])


@pytest.mark.parametrize(("header", "end", "cause"), [("Time,kW", ",", "are empty"), ("Time", "", "no other column")])
def test_a_file_of_only_times_says_what_it_lacks(read, header, end, cause):
    with pytest.raises(Refusal, match=cause):
        read("\n".join([header, *(f"2026-03-02 08:0{n}:00{end}" for n in range(9))]))


def test_an_encoding_that_cannot_be_guessed_can_be_named(command, tmp_path):
    (tmp_path / "a.csv").write_bytes(table("temp,flow m³/h,tilt").encode("cp1252"))
    assert "flow m³/h" in command("modeswarm-edge", "probe", tmp_path / "a.csv", "--encoding", "cp1252").stdout
