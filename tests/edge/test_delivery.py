"""Rows from before the first model count, and a restart loses nothing of the journal. The streams are simulated."""

import itertools
import json
import signal
import subprocess

import numpy as np
import pytest

from programs import Sensor, Serve, wait_for
from simulated import dated_csv, stream

NAMES = ["flow", "kW"]
MIDDLES = np.array([[0, 2.0], [40, 20], [80, 60]])
START = 1_772_438_400


def as_json(rows):
    return "".join(json.dumps(dict(zip(NAMES, row, strict=True))) + "\n" for row in rows.tolist())


def usage(host, field="seconds"):
    return sorted(round(row[field]) for row in host.ask("/api/usage")["usage"] if row["mode"] >= 0)


@pytest.fixture
def start_host(broker, keep, tmp_path):
    return lambda: keep(Serve(tmp_path, "--broker", broker.url))


@pytest.mark.parametrize("way", ["followed file", "pipe"])
def test_the_whole_of_a_long_source_counts_for_a_groups_first_device(agent, broker, start_host, tmp_path, way):
    rows = stream(MIDDLES[[0, 1] * 40 + [2, 0] * 10], 1000)  # one mode comes only near the end
    file, host = dated_csv(tmp_path / "pump.csv", rows, NAMES, START), start_host()
    if way == "pipe":
        piped = agent("-", broker.url)
        piped.feed(file.read_text())
        assert piped.finish() == 0
    else:
        agent(file, broker.url, "--follow")
    wait_for(lambda: usage(host) == [10_000, 40_000, 50_000 - (way != "pipe")])  # a last row has not lasted yet
    assert not any(row["relabelled_seconds"] for row in host.ask("/api/usage")["usage"])


def test_a_ports_rows_wait_for_a_host_through_a_restart(agent, broker, start_host, keep, watch, tmp_path):
    sensor, pump = keep(Sensor(tmp_path / "port")), watch(broker.url)
    first, seeds = agent(sensor.path, broker.url), itertools.count()
    wait_for(lambda: sensor.say(as_json(stream(MIDDLES[:1], 50, next(seeds)))) or pump.samples > 6000)
    first.stop()
    agent(sensor.path, broker.url)
    host = start_host()
    wait_for(lambda: sensor.say(as_json(stream(MIDDLES[1:2], 50, next(seeds)))) or sum(usage(host)) > 6)
    kilowatts = [
        3600 * row["energy_kwh"] / row["seconds"] for row in host.ask("/api/usage")["usage"] if row["seconds"] > 2
    ]
    assert min(kilowatts) == pytest.approx(2, abs=0.5)


@pytest.mark.slow
def test_a_journal_that_waited_through_a_restart_keeps_its_energy(agent, broker, start_host, tmp_path):
    host = start_host()
    assert agent(dated_csv(tmp_path / "a.csv", stream(MIDDLES[:2], 3600), NAMES, START), broker.url).finish() == 0
    host.stop()
    later = dated_csv(tmp_path / "b.csv", stream(MIDDLES[:2], 3600, seed=1), NAMES, START + 86_400)
    assert agent(later, broker.url).finish() == 0
    host.start()
    agent(later, broker.url, "--follow")
    wait_for(lambda: usage(host, "energy_kwh") == [4, 40])


@pytest.mark.slow
def test_a_run_waits_for_a_slow_host(agent, broker, start_host, tmp_path):
    host = start_host()
    piped = agent("-", broker.url)
    lines = dated_csv(tmp_path / "a.csv", stream(MIDDLES[:2], 3600), NAMES, START).read_text().splitlines(True)
    piped.feed("".join(lines[:5000]))
    wait_for(lambda: usage(host))
    host.child.send_signal(signal.SIGSTOP)
    piped.feed("".join(lines[5000:]))
    piped.child.stdin.close()
    with pytest.raises(subprocess.TimeoutExpired):
        piped.child.wait(7)
    host.child.send_signal(signal.SIGCONT)
    assert (piped.child.wait(60), usage(host)) == (0, [3600, 3600])
