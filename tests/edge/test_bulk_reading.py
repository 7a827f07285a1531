"""A long, clean file is read in bulk, and must come out as it would cell by cell."""

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge import config
from modeswarm_edge.parsing.plain_sample import plain_sample
from modeswarm_edge.parsing.table import Lines, PackedLines
from modeswarm_edge.sources.text import LineSplitter

COUNT = 2400
AMPS = np.random.default_rng(0).normal(5, 1, COUNT).round(2)
MOMENTS = pd.date_range("2026-03-28 12:00", periods=COUNT, freq="min", tz="UTC")  # over the start of summer time
UNIX = [moment.timestamp() for moment in MOMENTS]
BERLIN = MOMENTS.tz_convert("Europe/Berlin")
TIMES = {"UTC": MOMENTS, "a zone": BERLIN, "no zone": BERLIN.tz_localize(None)}


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("lacks_one", [False, True])
def test_times_that_arrow_reads(saved, times, ending, lacks_one):
    table, unix = pd.DataFrame({"time": TIMES[times], "amps": AMPS}), list(UNIX)
    if lacks_one:
        table.loc[2000, "time"], unix[2000] = pd.NaT, unix[1999]
    content = table.to_parquet() if ending == "parquet" else table.to_csv(index=False)
    read = saved(content, f"a.{ending}", timezone="Europe/Berlin")
    assert (read.times.tolist(), read.rows) == (unix, AMPS[:, None].tolist())


def test_an_end_without_a_date_is_on_the_clock_of_its_start(saved):
    ends = (BERLIN + pd.Timedelta(seconds=30)).strftime("%H:%M:%S")
    table = pd.DataFrame({"start": BERLIN, "end": ends, "amps": AMPS})
    for content, name in ((table.to_csv(index=False), "a.csv"), (table.to_parquet(), "a.parquet")):
        assert set(saved(content, name).elapsed[1:].tolist()) == {30}


def test_a_sample_keeps_the_spelling_of_ids_and_gives_way_at_any_odd_line():
    lines = ["id,amps", *(f"007,{value}" for value in AMPS[:300])]
    table, syntax = plain_sample([Lines(lines), Lines(lines[1:3], start=900)], config.Source())
    assert (syntax.columns, set(table.column("id"))) == (("id", "amps"), {"007"})
    assert (table.column("amps")[:300].tolist(), table.lines[-3:].tolist()) == (AMPS[:300].tolist(), [300, 900, 901])
    for odd in ("id,amps", "007,ERR", '007,"1,5"', "007,1.5,2.5", "# rebooted", ""):
        assert plain_sample([Lines([*lines, odd])], config.Source()) is None


def test_packed_lines_slice_as_a_list_does():
    texts = ["a", "", "°C", "d"]
    for some in (slice(None), slice(1, 3), slice(-100, None), slice(3, 1), slice(9, 12), slice(None, None, 2)):
        assert list(PackedLines.of(texts)[some]) == texts[some]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_lines_do_not_depend_on_where_the_bytes_are_cut(encoding, size):
    content, splitter = "T °C\r\n1\n\n22\r333\r\n4".encode(encoding), LineSplitter(encoding.removesuffix("-sig"))
    batches = [splitter.split(content[start : start + size]) for start in range(0, len(content), size)]
    assert [text for lines in (*batches, splitter.rest()) for text in lines.texts] == [
        "T °C",
        "1",
        "",
        "22",
        "333",
        "4",
    ]
