"""`modeswarm check`."""

import json

import numpy as np
import pandas as pd
import pytest

from simulated import dated_csv, stream, write_csv

NAMES = ["flow", "amps"]
MIDDLES = np.array([[0, 2.0], [40, 20]])
START = pd.Timestamp("2026-03-02T08:00Z").timestamp()


def cycles(count, seed):
    return stream(np.tile(MIDDLES, (count, 1)), 100, seed)


@pytest.fixture
def check(command, tmp_path):
    dated_csv(tmp_path / "good/pump1.csv", cycles(30, 0), NAMES, START - 86_400)

    def run(*flags):
        return command("modeswarm", "check", "later", "--baseline", "good", "--timezone", "UTC", *flags, cwd=tmp_path)

    return run


def test_a_fault_is_dated_explained_and_reported(check, tmp_path):
    rows = cycles(10, 1)
    rows[720:780, 1] += 9
    dated_csv(tmp_path / "later/pump1.csv", rows, NAMES, START)
    dated_csv(tmp_path / "later/pump2.csv", cycles(10, 2), NAMES, START)
    shown = check("--report", "report.html")
    assert shown.returncode == 3
    assert all(text in shown.stdout for text in ("1 alarm in 2", "pump1, 2026-03-02 08:12", "expected 20", "0 a week"))
    assert 10_000 < (tmp_path / "report.html").stat().st_size < 2.5e6

    result = json.loads(check("--json", "--assign", "rows").stdout)
    [alarm] = result["alarms"]
    assert (alarm["device"], alarm["kind"], alarm["channels"][0]["name"]) == ("pump1", "reading", "amps")
    assert (alarm["start"] - START, alarm["end"] - START) == pytest.approx((724, 785), abs=6)
    assert [each["own_baseline"] for each in result["devices"]] == [True, False]
    verdicts = pd.read_csv(tmp_path / "rows/pump1.csv")
    assert (list(verdicts), len(verdicts)) == (["mode", "score", "alarm", "time"], 2000)
    assert verdicts["alarm"].sum() == alarm["end"] - alarm["start"]


def test_a_verdict_uses_no_later_row(check, tmp_path):
    rows = cycles(10, 1)
    rows[720:, 1] += np.linspace(0, 9, 1280)
    verdicts = []
    for length in (1300, 2000):
        dated_csv(tmp_path / "later/pump1.csv", rows[:length], NAMES, START)
        check("--assign", "rows")
        verdicts.append((tmp_path / "rows/pump1.csv").read_text())
    assert verdicts[1].startswith(verdicts[0])


def test_no_alarm_is_status_0_and_a_short_baseline_says_so(check, tmp_path):
    dated_csv(tmp_path / "good/pump1.csv", cycles(1, 0), NAMES, START - 86_400)
    dated_csv(tmp_path / "later/pump1.csv", cycles(1, 0), NAMES, START)
    done = check()
    assert (done.returncode, "only 200 samples, too few to trust" in done.stderr) == (0, True)


def test_a_recording_that_cannot_be_judged_does_not_pass(check, tmp_path):
    dated_csv(tmp_path / "later/pump1.csv", cycles(2, 1), NAMES, START)
    write_csv(tmp_path / "later/fan.csv", cycles(2, 1), ["rpm", "volts"])
    done = check()
    assert (done.returncode, "not judged" in done.stderr) == (1, True)
