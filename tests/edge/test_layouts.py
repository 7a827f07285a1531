"""The shapes that plants' files have. Each gives the same rows as the plain table, or says what it left out."""

import io
import json
import sys
import wave
from importlib import import_module

import numpy as np
import openpyxl
import pandas as pd
import pytest

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.choose_channels import NEW
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.sources import documents
from modeswarm_edge.sources.source import Source, SourceMemory
from programs import find

TIMES = pd.date_range("2026-03-02 08:00", periods=40, freq="min")
UNIX = [moment.timestamp() for moment in TIMES]
PUMP = pd.DataFrame(np.random.default_rng(0).normal([20, 5], 1, (40, 2)).round(2), columns=["flow", "amps"])
WIDE = PUMP.assign(time=TIMES.astype(str))[["time", "flow", "amps"]]
BY_TAG = WIDE.melt("time", var_name="tag")
BY_TIME = BY_TAG.sort_values("time", kind="stable")


def csv(table, **options):
    return table.to_csv(index=False, **options)


def binary(write):
    write(file := io.BytesIO())
    return file.getvalue()


def senml(row):
    base = {"bn": "pump:", "bt": pd.Timestamp(row.time).timestamp()}
    return json.dumps([base | {"n": "flow", "v": row.flow}, {"n": "amps", "u": "A", "v": row.amps}])


def workbook_with_a_title(file):
    with pd.ExcelWriter(file) as writer:
        pd.DataFrame({"About": ["Pump 7"]}).to_excel(writer, sheet_name="Cover")
        WIDE.assign(time=TIMES).to_excel(writer, sheet_name="Data", index=False, startrow=2)
        writer.sheets["Data"]["A1"] = "Pump 7, March"


LAYOUTS = {
    "long, by time": csv(BY_TIME),
    "long, one tag after another": csv(BY_TAG),
    "long, newest first": csv(BY_TIME.sort_values("time", ascending=False, kind="stable")),
    "long, with units and a tag column of any name": csv(BY_TIME.rename(columns={"tag": "what"}).assign(unit="x")),
    "long, as Home Assistant": csv(BY_TAG.set_axis(["last_changed", "entity_id", "state"], axis=1)),
    "long, in JSON lines": BY_TIME.to_json(orient="records", lines=True),
    "SenML": "\n".join(map(senml, WIDE.itertuples())),
    "Parquet": binary(WIDE.assign(time=TIMES).to_parquet),
    "Parquet with a zone": binary(WIDE.assign(time=TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")).to_parquet),
    "Parquet, long": binary(BY_TAG.astype({"tag": "category"}).to_parquet),
    "a workbook": binary(workbook_with_a_title),
    "a JSON array": WIDE.to_json(orient="records"),
    "a JSON document": json.dumps({"site": "a", "result": {"rows": WIDE.to_dict("records")}}, indent=1),
    "JSON by column": json.dumps({"hourly": WIDE.to_dict("list")}),
    "JSON as pandas writes it": WIDE.to_json(),
    "JSON names beside rows": WIDE.to_json(orient="split", indent=1),
    "a JSON series for each tag": json.dumps(
        [
            {"tag": tag, "points": part.drop(columns="tag").to_dict("records")}
            for tag, part in BY_TAG.groupby("tag", sort=False)
        ]
    ),
    "a header that changes": csv(WIDE[:15]) + csv(WIDE[15:].assign(extra=1.5)[["amps", "extra", "time", "flow"]]),
    "a column added with no header": csv(WIDE[:15]) + csv(WIDE[15:].assign(extra=1.5), header=False),
    "line breaks in quoted cells": csv(WIDE.assign(note=["", "seal\nchanged, 3,4\n", 'a 5" pipe', ""] * 10)),
    "a sign and a space": csv(WIDE, float_format="+ %.2f"),
    "units in the cells": csv(WIDE.assign(flow=PUMP.flow.map("{} m³/h".format), amps=PUMP.amps.map("{}A".format))),
    "a meter's number, a total and an hour": csv(WIDE.assign(EAN=871_000_000_017, total=PUMP.amps.cumsum(), hour=8)),
    "radio metadata": WIDE.assign(rssi=PUMP.flow - 90, snr=PUMP.amps).to_json(orient="records", lines=True),
    "all of good quality": csv(WIDE.assign(Quality="Good")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_reads_as_the_plain_table(saved, layout):
    read = saved(LAYOUTS[layout], timezone="UTC")
    assert (read.names, read.rows, read.times.tolist()) == (["flow", "amps"], PUMP.to_numpy().tolist(), UNIX)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_schema_that_is_shown_can_be_pinned(saved, layout):
    found = saved(LAYOUTS[layout], timezone="UTC")
    pinned = saved(None, **found.source.schema.settings())
    assert (pinned.names, pinned.rows, pinned.times.tolist()) == (found.names, found.rows, UNIX)


def test_a_wav_file_is_timed_by_its_rate(saved):
    def write(file):
        with wave.open(file, "wb") as sound:
            sound.setparams((2, 2, 8000, 0, "NONE", ""))
            sound.writeframes(np.array([[16384, -8192], [0, 8192]] * 30, "<i2").tobytes())

    read = saved(binary(write), "a.wav")
    assert (read.names, read.rows[:2], read.times[1]) == (["ch1", "ch2"], [[0.5, -0.25], [0, 0.25]], 1 / 8000)


@pytest.mark.parametrize("start", [b"\x89PNG\r\n\x1a\n", b"SQLite format 3\0", b"PAR1", b"PK\3\4", b"", b"12,5\n"])
def test_any_other_binary_file_is_refused_as_such(saved, start):
    with pytest.raises(Refusal, match="binary file"):
        saved(start + np.random.default_rng(0).bytes(3000))


def test_documents_past_their_limits_are_refused(saved, monkeypatch):
    sparse = openpyxl.Workbook()
    sparse.active["A1"] = sparse.active["XFD1000000"] = 1
    with pytest.raises(Refusal, match="a sheet spans over"):
        saved(binary(sparse.save))
    limits = {"LARGEST_WORKBOOK_BYTES": "a workbook", "LARGEST_JSON_BYTES": "a JSON array"}
    for limit, layout in (limits | {"LARGEST_ROW_GROUP_BYTES": "Parquet"}).items():
        monkeypatch.setattr(documents, limit, 100)
        with pytest.raises(Refusal, match="100 bytes"):
            saved(LAYOUTS[layout])


def test_a_missing_library_names_the_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(Refusal, match=r"modeswarm\[files\]"):
        saved(LAYOUTS["Parquet"])


@pytest.mark.parametrize("field", ["device_id", "where"])
@pytest.mark.parametrize("shape", ["in turn", "one after another", "long"])
def test_several_devices_are_never_merged(saved, field, shape):
    one = BY_TIME if shape == "long" else WIDE
    both = pd.concat([one.assign(**{field: "north"}), one.assign(**{field: "south"})])
    text = csv(both if shape == "one after another" else both.sort_values("time", kind="stable"))
    with pytest.raises(Refusal, match=rf"--device-by {field}(.|\n)*--where {field}=north"):
        saved(text)
    assert saved(text, where={field: "South"}).rows == PUMP.to_numpy().tolist()
    tracks = saved(text, device_by=field).source.tracks
    assert {name: (track.usable_rows, track.stopwatch.seconds) for name, track in tracks.items()} == {
        "north": (40, 39 * 60),
        "south": (40, 39 * 60),
    }


def test_text_states_are_channels_with_codes_that_devices_share(saved):
    first = saved(csv(WIDE.assign(state=["RUN"] * 20 + ["Stop"] * 10 + ["FAULT"] * 10)))
    other = saved(csv(WIDE.assign(state=["FAULT"] * 20 + ["IDLE"] * 20)))
    run, stop, fault = (first.rows[row][2] for row in (0, 20, 30))
    assert (run, stop, other.rows[0][2]) == (1, 0, fault)
    assert len({run, stop, fault, other.rows[-1][2]}) == 4
    assert f"fault = {fault:g}" in first.said


@pytest.mark.parametrize(("word", "respelled"), [("Störung", "Sto\u0308rung"), ("RUN", "\uff32UN")])
def test_a_state_keeps_its_code_however_it_is_spelled(saved, word, respelled):
    read = saved(csv(WIDE.assign(state=[word] * 15 + ["STOP"] * 15 + [respelled] * 10)))
    assert read.rows[-1][2] == read.rows[0][2] != read.rows[15][2]


@pytest.mark.parametrize("name", ["running", "Occupied", "active"])
@pytest.mark.parametrize("values", [[1, 0], ["true", "false"]])
@pytest.mark.parametrize("others", [["time"], ["time", "flow", "amps"]])
def test_a_column_may_be_named_like_a_switch(saved, name, values, others):
    read = saved(csv(WIDE[others].assign(**{name: np.repeat(values * 2, 10)})))
    assert read.names == [*others[1:], name]
    assert [row[-1] for row in read.rows] == np.repeat([1, 0, 1, 0], 10).tolist()


def test_row_numbers_headed_no_leave_the_header_a_header(saved):
    read = saved(WIDE.to_csv(index_label="No"))
    assert (read.names, read.rows) == (["flow", "amps"], PUMP.to_numpy().tolist())


@pytest.mark.parametrize(("good", "bad"), [(192, 0), (216, 64), ("Good", "Bad"), ("Good", "Uncertain: stale")])
def test_rows_of_bad_quality_are_not_learned(saved, good, bad):
    read = saved(csv(WIDE.assign(Quality=[good] * 30 + [bad] * 10)))
    assert (read.rows, read.source.tally.refused.counts) == (PUMP[:30].to_numpy().tolist(), {"has bad quality": 10})


def test_a_prefix_that_changes_is_converted_and_another_unit_is_not_mixed_in(saved):
    read = saved("Power\n" + "820 W\n1.45 kW\n500 mW\n" * 3 + "3 A\n")
    assert (read.source.channels, read.rows[:3]) == ((("Power", "W"),), [[820], [1450], [0.5]])
    assert "1 cell of Power could not be read, such as '3 A'" in read.said
    assert saved("Power\n" + "1.45 kW\n2 kW\n" * 3).rows[0] == [1.45]


@pytest.mark.parametrize("idle_rows", [300, 100_000])
def test_a_decimal_comma_that_first_shows_after_an_idle_start(saved, idle_rows):
    idle = "0;0\n" * idle_rows
    rows = saved(f"flow;rpm\n{idle}21,5;23,149\n{idle}").rows
    assert rows[idle_rows] == [21.5, 23.149]


def test_a_comma_that_may_group_thousands_is_not_guessed(saved):
    with pytest.raises(Refusal, match="--decimal"):
        saved(
            "time;watts\n"
            + "".join(f"{when};{watts}\n" for when, watts in zip(TIMES, ["850", "1,450"] * 20, strict=True))
        )


def test_a_field_is_judged_by_its_values_as_well_as_its_name(saved):
    warming = np.r_[np.linspace(20, 60, 30), PUMP.flow[:10] + 40]
    table = pd.DataFrame({"T": warming, "Id": PUMP.amps - 5, "Ts": PUMP.flow, "id": 7, "n": range(40), "energy": 3.5})
    read = saved(csv(table.rename(columns={"id": "unit_id"})))
    assert read.names == ["T", "Id", "Ts"]
    assert all(why in read.said for why in ("unit_id: is an id", "n: only counts up", "energy: is a running total"))


def test_unreadable_cells_and_a_likely_missing_code_are_pointed_out(saved):
    read = saved(csv(WIDE.assign(flow=[*PUMP.flow[:37], "x1", -7999, -7999])))
    assert "1 cell of flow could not be read, such as 'x1'" in read.said
    assert "flow is -7999 in 2 rows" in read.said and "--missing -7999" in read.said
    assert "--missing" not in saved(None, missing=[-7999]).said


def test_a_bad_byte_does_not_respell_the_header(saved):
    text = csv(WIDE.rename(columns={"flow": "T °C"}))
    assert (
        saved(text.encode().replace(b"08:30", b"08:\xff0")).names
        == saved(text.encode("cp1252")).names
        == ["T °C", "amps"]
    )


def test_what_was_learned_keeps_its_channels_under_any_rules(tmp_path):
    (tmp_path / "a.csv").write_text(csv(WIDE.assign(kWh=PUMP.amps.cumsum(), state=["RUN", "STOP"] * 20, rssi=-90)))
    learned = tuple(map(Channel, ["flow", "amps", "kWh", "rssi"]))
    source = Source(str(tmp_path / "a.csv"), config.Source(), SourceMemory(learned))
    assert sum(len(block.rows) for block in source) == 40
    assert (source.channels, source.schema.ignored["state"]) == (learned, NEW)


@pytest.mark.slow
def test_the_scorecards_exports(shared, scorecard, monkeypatch):
    monkeypatch.setenv("PATH", find("modeswarm-edge").rpartition("/")[0])
    faults = import_module("exports").faults(shared / "data/exports")
    assert len(faults) >= 26 and {name: fault for name, fault in faults.items() if fault} == {}
