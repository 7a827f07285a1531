"""Hours in each mode: from recordings, from stored stays, and through the API."""

import io
import json
from contextlib import closing
from dataclasses import astuple
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.journal import decode_batch
from modeswarm_edge.protocol.snapshot import encode_snapshot
from modeswarm_edge.protocol.stays import Stays
from modeswarm_edge.rows.block import Block
from modeswarm_host.core.hours import Hours
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.group import Group
from modeswarm_host.history.merging import merged
from modeswarm_host.history.periods import Periods, edges_of, periods_of
from modeswarm_host.history.usage import segments, transitions, usage, usage_of
from modeswarm_host.storage.database import Database
from programs import wait_for
from simulated import centres, counted, dated_csv, journal, learned, message, stream

MONDAY = pd.Timestamp("2026-03-02T00:00Z").timestamp()
HOUR, DAY = 3600, 86_400
MIDDLES = np.array([[0, 0], [8, 0], [60, 60.0]])


def stays(*spans):
    """Of (start, end, mode, means)."""
    return Stays.of(*(np.array(column, float) for column in zip(*spans, strict=True)))


def test_the_fridges_agree_with_pandas(command, shared, tmp_path):
    [folder] = shared.glob("data/*/fridge*s")
    result = json.loads(command("modeswarm", "replay", folder, "--json", "--assign", tmp_path, check=True).stdout)
    for path in tmp_path.glob("*.csv"):
        rows = pd.read_csv(path, parse_dates=["time"])
        rows["seconds"] = rows["time"].diff().shift(-1).dt.total_seconds()
        usual = rows["seconds"].median()
        rows.loc[rows["seconds"] > 5 * usual, "seconds"] = usual  # the rest of a gap is unknown time
        rows = rows[rows["mode"] >= 0]
        starts = rows["mode"][rows["mode"].diff() != 0].value_counts()
        own = [each for each in result["usage"] if each["device"] == path.stem and each["mode"] >= 0]
        assert {each["mode"]: each["starts"] for each in own} == starts.to_dict()
        expected = rows.groupby("mode")["seconds"].sum().to_dict()
        assert {each["mode"]: each["seconds"] for each in own} == pytest.approx(expected, rel=0.01)


def test_a_gap_is_unknown_time_and_no_start(command, tmp_path):
    for day in (2, 1):
        rows = stream(MIDDLES[[0, 2, 0]], 600, day)
        dated_csv(tmp_path / f"pump/2026-03-0{day}.csv", rows, ["flow", "kW"], MONDAY + day * DAY)
    result = json.loads(command("modeswarm", "replay", tmp_path / "pump", "--one-device", "--json").stdout)
    figures = [(each["device"], each["seconds"], each["starts"], each["energy_kwh"]) for each in result["usage"]]
    assert figures == [("pump", 2400, 3, pytest.approx(0, abs=0.1)), ("pump", 1200, 2, pytest.approx(20, abs=0.1))]


def test_a_stay_is_shared_out_among_days_of_any_length():
    zone, start = ZoneInfo("Europe/Berlin"), pd.Timestamp("2026-03-28T12:00+01:00").timestamp()
    history = stays((start, start + 2 * DAY, 1, [0]))
    rows = list(usage("a", history, periods_of(start, start + 2 * DAY, "day", zone)))
    assert [(row.seconds / HOUR, row.starts) for row in rows] == [(12, 1), (23, 0), (13, 0)]


def test_stays_without_readings_are_labelled_by_their_means():
    def read(group):
        terms = group.registry.interpretation
        return merged([terms.read(terms.channels, history)], terms.edit)

    fine, history = counted({"a": stream(MIDDLES, 900)}), stays(*((n, n + 1, 9, MIDDLES[n % 3]) for n in range(30)))
    assert sorted(transitions(read(fine)).values()) == [9, 10, 10]
    rows = usage("a", read(counted({}, fine, CountSettings(level=-1))), Periods(np.array([0, 30.0])))
    found = sorted((row.seconds, row.starts, row.longest_stay, row.relabelled_seconds) for row in rows)
    assert found == [(10, 10, 1, 10), (20, 10, 2, 20)]


def test_fast_cycling_is_drawn_as_a_mix():
    spans = (span for n in range(0, 4000, 4) for span in ((n, n + 3, 1, [0]), (n + 3, n + 4, 2, [0])))
    drawn = segments(stays(*spans), 0, 4000, stripes=100)
    assert [segment.seconds for segment in drawn] == [{1: 30, 2: 10}] * 100


def test_the_stays_of_years_are_kept(tmp_path, keep):
    database, group = keep(closing(Database(tmp_path / "host.sqlite"))), Group("g")
    for day in range(0, 500, 2):
        starts = MONDAY + day * DAY + np.arange(0, 2 * DAY, 600.0)
        spans = [(start, start + 600, 1 + n % 2, [n]) for n, start in enumerate(starts.tolist())]
        group.receive("a", decode_batch(journal(["x"], spans)), b"", 0)
        database.save(group, 0)
    kept = Hours(database.history).stays(group, "a", 0, np.inf).whole()
    assert kept.start.tolist() == (MONDAY + np.arange(0, 500 * DAY, 600)).tolist()


def test_a_board_gets_estimated_hours():
    board = learned(stream(MIDDLES[[0, 2]], 1000))
    group = counted({"board": encode_snapshot(board.snapshot())})
    group.devices["board"].seen_at = MONDAY
    board.learn(Block.untimed(stream(MIDDLES[[0, 0, 0, 2]], 250)), board.channels)
    group.receive("board", board.snapshot(), b"", MONDAY + 600)
    assert sorted(group.changes.batches["board"].days[0].stays.seconds) == pytest.approx([150, 450])


def test_usage_by_day_as_json_and_as_csv(site):
    site.learn({"=pump": stream(MIDDLES[[0, 0, 2]], 500)}, header=["flow", "kW"])
    site.web.patch("/api/modes/2", json={"name": "Running"})
    spans = (MONDAY + 20 * HOUR, MONDAY + 30 * HOUR, 2, MIDDLES[2]), (MONDAY + 40 * HOUR, MONDAY + 42 * HOUR, 1, [0, 0])
    site.send("=pump", journal(["flow", "kW"], spans), "journal")
    query = {"from": "2026-03-02", "to": "2026-03-09", "by": "day", "timezone": "UTC"}
    rows = wait_for(lambda: site.web.get("/api/usage", params=query).json()["usage"])
    figures = [(row["mode"], row["start"] - MONDAY, row["seconds"] / HOUR, row["starts"]) for row in rows]
    assert figures == [(1, DAY, 2, 1), (2, 0, 4, 1), (2, DAY, 6, 0)]
    table = pd.read_csv(io.BytesIO(site.web.get("/api/usage.csv", params=query).content))
    assert table.loc[1, ["device", "name", "hours", "energy_kwh"]].tolist() == ["'=pump", "Running", 4, 240]
    assert site.web.get("/api/history", params=query).json()["devices"][0]["unknown_seconds"] == 156 * HOUR
    for wrong in ({"from": "Monday"}, {"from": "9", "to": "3"}, {"timezone": "Mars"}, {"from": "0", "by": "hour"}):
        assert site.web.get("/api/usage", params=wrong).status_code == 422


@pytest.mark.parametrize("by", [None, "day", "week", "hour"])
def test_days_that_were_summed_ahead_give_the_same_usage_even_after_a_late_stay(tmp_path, keep, by):
    middles, rng, day = centres(3, 2), np.random.default_rng(0), 86_400
    database = keep(closing(Database(tmp_path / "host.sqlite")))
    group, hours = counted({"d": message(stream(middles, 300), ["kW", "flow"])}), Hours(database.history)
    times, modes = (1.8e9 + np.cumsum(rng.exponential(9000, 200))).round(3), assign(middles, group.model()).tolist()
    spans = [(start, end, modes[n % 3], middles[n % 3]) for n, (start, end) in enumerate(pairwise(times.tolist()))]
    edges, known = edges_of(times[0] + 1.3 * day, times[-1] - 0.2 * day, by, None), []
    for part in (spans[:51] + spans[60:], spans[51:60]):
        group.receive("d", decode_batch(journal(["kW", "flow"], part, fingerprint=group.labelling.edit)), b"", 0)
        database.save(group, 0)
        hours.note(group, ["d"])
        known = sorted([*known, *part], key=lambda span: span[0])
        plain = list(usage("d", stays(*known)._replace(kilowatts=stays(*known).means[:, 0]), Periods(edges)))
        for _ in range(2):
            found = usage_of("d", *hours.sums(group, ["d"], edges), Periods(edges))
            assert [astuple(row) for row in found] == [pytest.approx(astuple(row), abs=0.01) for row in plain]
            list(hours.sum_ahead({"default": group}, seconds=60))
