"""`modeswarm replay`, on real recordings and on simulated ones."""

import json
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from modeswarm_edge import config
from modeswarm_edge.parsing.plain_rows import read_columns
from modeswarm_edge.parsing.states import state_code
from modeswarm_edge.parsing.table import PackedLines
from modeswarm_edge.protocol.snapshot import Stamp, encode_snapshot
from modeswarm_edge.rows.block import Clock
from modeswarm_host import analyse
from modeswarm_host.cli.files import write_labels
from modeswarm_host.replay.labels import RowLabels
from modeswarm_host.replay.pipeline import learn
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import find_recordings
from programs import free_port, listening
from simulated import as_csv, centres, dated_csv, fleet, stream, write_csv

THREE = centres(3, 3)


@pytest.fixture
def replay(command, tmp_path):
    def run(*arguments):
        done = command("modeswarm", "replay", *arguments, "--json", "--assign", tmp_path / "out")
        assert done.returncode == 0, done.stderr
        modes = {path.stem: pd.read_csv(path)["mode"].to_numpy() for path in sorted((tmp_path / "out").iterdir())}
        return json.loads(done.stdout), modes

    return run


RECORDINGS = {  # window, the counts reached, and the floor of the adjusted Rand index
    "cmapss_fd001": (1, [1], 0.99),
    "cmapss_fd002": (1, [6], 0.99),
    "cwru_bearing": (1000, [3], 0.95),
    "hydraulic": (1, [3], 0.95),
    "wifi_rooms": (1, [3, 4], 0.65),
    "room_occupancy": (1, range(4, 10), 0.6),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_public_recordings_through_mosquitto(replay, broker, shared, scorecard, name):
    (window, counts, floor), folder = RECORDINGS[name], shared / "data/sensors" / name
    result, modes = replay(folder, "--window", window, "--broker", broker.url)
    truth = pd.concat(pd.read_csv(path)["label"] for path in sorted(folder.glob("*.gz"))).factorize()[0]
    assert (result["samples"], result["devices"], result["rejected"]) == (len(truth), len(modes), 0)
    assert result["modes"] in counts
    assert scorecard.agreement(truth, np.concatenate(list(modes.values()))) > floor


@pytest.mark.slow
def test_the_smartwatch_recording(replay, tmp_path):
    """Ten people doing seven exercises (Burns and others, 2018), as the seglearn package ships it."""
    data = np.load(Path(find_spec("seglearn").origin).with_name("data") / "watch_dataset.npy", allow_pickle=True).item()
    truth = []
    for person in sorted(set(data["subject"])):
        own = np.flatnonzero(data["subject"] == person)
        write_csv(tmp_path / "watch" / f"{person:02}.csv", np.vstack([data["X"][i] for i in own]))
        truth += [np.full(len(data["X"][i]), data["y"][i]) for i in own]
    result, modes = replay(tmp_path / "watch", "--window", 150)
    assert (result["devices"], result["unsure"]) == (10, True)
    assert adjusted_rand_score(np.concatenate(truth), np.concatenate(list(modes.values()))) > 0.42


def test_a_forgotten_report_name_costs_no_recording(command, tmp_path):
    first, second = (write_csv(tmp_path / f"{name}.csv", stream(THREE, 50)) for name in "ab")
    assert "would overwrite" in command("modeswarm", "replay", "--report", first, second).stderr
    assert first.read_text() == second.read_text()


def test_a_stray_note_does_not_displace_the_recording(replay, tmp_path):
    write_csv(tmp_path / "fleet/pump.csv", stream(THREE, 300))
    (tmp_path / "fleet/notes.txt").write_text("Recorded on 3 May\n")
    result, _ = replay(tmp_path / "fleet")
    assert (result["modes"], result["not_pooled"]) == (3, ["notes"])


def test_every_data_row_gets_a_mode_or_minus_one(replay, tmp_path):
    lines = as_csv(stream(THREE, 500)).splitlines()
    lines[10], lines[700] = "1,2", "9000,9000,9000"
    (tmp_path / "a.csv").write_text("\n".join(lines))
    result, modes = replay(tmp_path / "a.csv")
    assert (result["modes"], result["samples"], result["rejected"]) == (3, 1499, 1)
    assert np.flatnonzero(modes["a"] == -1).tolist() == [9, 699]
    assert adjusted_rand_score(np.arange(1500) // 500, modes["a"]) > 0.99


@pytest.mark.parametrize("flags", [[], ["--window", 50]])
def test_one_row_is_an_unsure_count_of_one(replay, tmp_path, flags):
    result, modes = replay(write_csv(tmp_path / "a.csv", THREE[:1]), *flags)
    assert (result["modes"], result["unsure"], modes["a"].tolist()) == (1, True, [1])


def test_an_empty_file_and_one_of_other_channels_cost_the_fleet_nothing(replay, tmp_path):
    for name, rows in fleet(THREE).items():
        write_csv(tmp_path / "fleet" / f"{name}.csv", rows)
    write_csv(tmp_path / "fleet/odd.csv", stream(THREE, 100), list("abc"))
    (tmp_path / "fleet/empty.csv").touch()
    result, modes = replay(tmp_path / "fleet")
    assert (result["modes"], result["not_pooled"], set(modes["odd"])) == (3, ["odd"], {-1})


def test_a_value_that_is_constant_within_its_mode_is_shown_without_rounding_noise(command, tmp_path):
    rows = stream(np.array([[50.0], [20]]), 20_000)
    path = write_csv(tmp_path / "a.csv", np.c_[rows, np.where(rows > 35, 445, 100)], ["amps", "speed"])
    shown = command("modeswarm", "replay", path).stdout
    [speeds] = [line.split()[1:] for line in shown.splitlines() if line.split()[:1] == ["speed"]]
    assert sorted(speeds) == ["100", "445"]


def test_the_table_is_in_physical_units_and_the_broker_keeps_nothing(command, broker, keep, tmp_path):
    path = write_csv(tmp_path / "a.csv", stream(np.array([[1500.0, 20], [900, 40]]), 20_000), ["[bold]rpm", "amps"])
    shown = command("modeswarm", "replay", path, "--broker", broker.url).stdout
    assert all(text in shown for text in ("2 modes", "[bold]rpm", "1500 ± ", "rpm under"))
    link, heard = keep(listening(broker.url, "#"))
    link.send("probe", b"1", retain=False)
    assert link.flush(30) and set(heard) <= {"probe"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["nowhere.csv"], "nowhere.csv is no file or folder"),
        (["a.csv", "--assign", "."], "would overwrite a.csv"),
        (["a.csv", "--report", "a.csv"], "would overwrite a.csv"),
        (["a.csv", "--channel", "flwo"], 'no field "flwo"; the fields are x0, x1, x2'),
        (["a.csv", "--broker", "mqtt://127.0.0.1:{port}"], "cannot be reached"),
    ],
)
def test_an_error_names_its_cause(command, tmp_path, flags, cause):
    write_csv(tmp_path / "a.csv", stream(THREE, 50))
    done = command("modeswarm", "replay", *(flag.format(port=free_port()) for flag in flags), cwd=tmp_path)
    assert done.returncode == 1
    assert cause in done.stderr and "Traceback" not in done.stderr


def test_many_files_read_in_other_processes_give_what_each_gives_alone(tmp_path):
    rows = stream(centres(2, 2), 1100)
    for n in range(16):
        dated_csv(tmp_path / f"a{n:02}.csv", rows[:: 1 if n == 1 else 40], ["flow", "amps"], 1.8e9)
    header, *lines = (tmp_path / "a00.csv").read_text().splitlines()
    odd = {"newest_first": lines[::-1], "commas": [f'{line[:21]}"1,5","{n},25"' for n, line in enumerate(lines)]}
    words = [word for word in map("s{}".format, range(99)) if state_code(word, {}) == state_code("s0", {})][:2]
    odd |= {word: [f"{line[:21]}{n},{(word, 'on')[n // 9 % 2]}" for n, line in enumerate(lines)] for word in words}
    for name, own in odd.items():
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *own, ""]))
    recordings, found, snapshots = find_recordings([tmp_path], one_device=False), [], []
    for is_parallel in (True, False):
        with RecordingReader(config.Source()) as reader:
            if is_parallel:
                reader.read_ahead(recordings, learns_by=config.Config())
            found.append([(d, b.times.tolist(), b.rows.tolist(), o) for d, b, o, *_ in reader.read(recordings)])
            learned = learn(reader.read(recordings), config.Config(), reader.learned).values()
            snapshots.append([encode_snapshot(replace(each, stamp=Stamp(0, 0, 0))) for each in learned])
            assert len(reader.learned) == 19 * is_parallel  # one is read again, as its state's code was taken
    assert (len(found[0]), found[0], snapshots[0]) == (20, found[1], snapshots[1])


def test_a_small_file_needs_none_of_the_libraries_that_are_slow_to_load(tmp_path):
    path = dated_csv(tmp_path / "a.csv", stream(centres(3, 2), 100), ["flow", "amps"], 1.8e9)
    line = [sys.executable, "-X", "importtime", "-m", "modeswarm_host", "replay", path]
    loaded = subprocess.run(line, capture_output=True, text=True, check=True).stderr.split()
    assert "numpy" in loaded and {"scipy", "pandas", "pyarrow", "pydantic", "paho"}.isdisjoint(loaded)


def test_both_bulk_readers_agree():
    lines = [f'2026-03-02 08:00:{n % 60:02},{n / 7!r}, -1e{n % 9},"a,b"' for n in range(2000)]
    kinds = [str, float, float, str]
    by_arrow, by_numpy = (read_columns(PackedLines.of(own), ",", kinds) for own in (lines, lines[:-1]))
    assert [column[:-1].tolist() for column in by_arrow] == [column.tolist() for column in by_numpy]
    for bad in ("x,1,2", "x,,2,y", "x,1_0,2,y", "x,1,2,y,z", ""):
        with pytest.raises(ValueError):
            read_columns(PackedLines.of([*lines, bad]), ",", kinds)


@pytest.mark.parametrize(
    ("times", "clock", "texts"),
    [
        ([3599, 3600], Clock.DATED, ["1970-01-01T00:59:59Z", "1970-01-01T01:00:00Z"]),
        ([0.5, np.nan], Clock.DATED, ["1970-01-01T00:00:00.500000Z", ""]),
        ([0.25, 100], Clock.ELAPSED, ["0.25", "100.0"]),
    ],
)
def test_the_text_of_each_rows_verdict(tmp_path, times, clock, texts):
    rows = RowLabels(np.array(times, float), np.array([-1, 7]), np.array([0.12345, 20]), np.array([False, True]))
    write_labels(tmp_path / "a.csv", rows, clock, with_verdicts=True)
    assert (tmp_path / "a.csv").read_text() == "mode,score,alarm,time\n-1,0.123,0,{}\n7,20.0,1,{}\n".format(*texts)


def test_a_fleet_that_was_seen_for_an_hour_has_no_findings(tmp_path):
    for n in range(6):
        dated_csv(tmp_path / f"pump{n}.csv", stream(THREE, 100, seed=n), ["a", "b", "c"], 1_772_438_400)
    assert len(analyse(tmp_path).findings) == 0
