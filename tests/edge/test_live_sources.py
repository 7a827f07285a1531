"""How a live source's first lines are understood, on pseudo-terminals and sockets."""

import json
import socket
import threading
import time
from itertools import count, pairwise

import numpy as np
import pytest

from modeswarm_edge import config
from modeswarm_edge.agent.health import HealthMonitor, Patience
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.rows.block import NO_ROWS, Block
from modeswarm_edge.sources import probing, sampling
from modeswarm_edge.sources.source import Source, SourceMemory
from programs import Sensor

ESP32 = "ets Jul 29 2019\nrst:0x1 (POWERON_RESET)\nmode:DIO, clock div:1\nload:0x3fff0030,len:1184\nentry 0x400805e4\n"
OTHER_BOOT = "Starting\nflash size: 4\nSensor found\nflash size: 4\nCalibrating\nReady\n"
TABLE = "flow,amps\n" + "".join(f"{20 + n % 7}.5,{n % 3}.25\n" for n in range(30))
KNOWN = Channel("flow"), Channel("amps")


@pytest.fixture
def hear(keep, tmp_path, monkeypatch):
    """Says each text after a pause longer than the reader's wait; returns the source and its rows."""
    monkeypatch.setattr(sampling, "SETTLE_SECONDS", 0.1)

    def run(*texts, known=(), held=(), **settings):
        sensor, rows = keep(Sensor(tmp_path / "port")), []
        source = Source(
            str(sensor.path),
            config.Source(**settings),
            SourceMemory(known, dict(zip(["flow", "amps"], held, strict=False))),
        )
        blocks = iter(source)
        for text in ("", *texts):
            sensor.say(text)
            for _ in range(12):
                rows += next(blocks).only_usable().rows.tolist()
        return source, rows

    return run


@pytest.mark.parametrize("known", [(), KNOWN])
@pytest.mark.parametrize("boot", ["", ESP32, OTHER_BOOT])
def test_boot_text_and_a_pause_do_not_decide_the_channels(hear, boot, known):
    source, rows = hear(boot, TABLE, known=known)
    assert (source.channels, len(rows)) == (KNOWN, 30)


def test_messages_that_look_like_readings_do_not_unseat_what_was_learned(hear):
    source, rows = hear("retry: 1\nretry: 5\nretry: 3\nretry: 2\n", "flow=3 amps=4\n" * 30, known=KNOWN)
    assert (source.channels, rows) == (KNOWN, [[3, 4]] * 30)


def test_a_sensor_that_chatters_is_still_read(hear):
    source, rows = hear(*["-----\nReading\nflow=3 amps=4\n" * 3] * 2)
    assert (source.channels, len(rows)) == (KNOWN, 6)


def test_a_late_field_and_a_rare_new_one_change_no_channel(hear):
    first = '{"flow": 1, "rssi": 3}\n' * 5 + '{"flow": 1, "battery": 90}\n'
    source, rows = hear(first, json.dumps({"flow": 2, "amps": 8}) + "\n", known=KNOWN, held=[0, 7], drop=["rssi"])
    assert (source.channels, rows) == (KNOWN, [[1, 7]] * 6 + [[2, 8]])


def test_a_field_that_is_gone_can_be_dropped(hear):
    assert hear('{"flow": 1}\n' * 5, known=KNOWN, held=[0, 7], drop=["amps"])[1] == [[1]] * 5


def test_probe_makes_the_best_of_a_slow_sensor(keep, tmp_path):
    sensor = keep(Sensor(tmp_path / "port"))
    threading.Timer(0.5, sensor.say, ["flow=3 amps=4\n"]).start()
    report = probing.probe(Source(str(sensor.path), config.Source()), 1.5, threading.Event())
    assert (report["rows"], [channel["mean"] for channel in report["channels"]]) == (1, [3, 4])


def test_a_serial_server_that_falls_silent_is_dialled_again(keep):
    server = keep(socket.create_server(("127.0.0.1", 0)))
    server.settimeout(10)
    blocks = iter(Source(f"socket://127.0.0.1:{server.getsockname()[1]}", config.Source(silence=0.2)))
    began = time.monotonic()
    while time.monotonic() - began < 1.5:
        next(blocks)
    assert len({keep(server.accept()[0]).getpeername() for _ in range(2)}) == 2
    blocks.close()


@pytest.mark.parametrize("flags", [{}, {"source__broker": {"username": "reader"}}])
def test_the_fleets_password_is_not_offered_to_the_sensors_broker(monkeypatch, flags):
    monkeypatch.setenv("MODESWARM_PASSWORD", "fleet")
    settings = config.load(**flags)
    assert (settings.broker.login()[1], settings.source.broker.login()[1]) == ("fleet", None)


def test_a_value_that_a_channel_has_rested_at_before_is_not_stuck():
    health, running, verdicts = HealthMonitor(Patience(60), 0), np.random.default_rng(0).normal(9, 1, (2000, 1)), []
    for n, rows in enumerate([running, np.zeros((500, 1)), running, np.zeros((500, 1)), running, np.ones((900, 1))]):
        health.note(Block.untimed(rows), lines_read=n + 1, lines_refused=0, now=0)
        verdicts.append(health.diagnose(KNOWN, 0)[0])
    assert verdicts == ["ok", "stuck", "ok", "ok", "ok", "stuck"]


@pytest.mark.parametrize(("interval", "burst", "limit"), [(1, 1, 60), (90, 1, 450), (3600, 1, 18_000), (600, 40, 3000)])
def test_a_sensor_is_silent_only_after_five_of_its_own_intervals(interval, burst, limit):
    health, now, lines = HealthMonitor(Patience(60), 0, is_new=False), 0.0, count(1)
    for outage in (86_400, 0):
        for _ in range(400):
            now += interval
            assert health.diagnose(KNOWN, now)[0] == "ok"
            for _ in range(burst):
                health.note(NO_ROWS, lines_read=next(lines), lines_refused=0, now=now)
        now += outage
        health.note(NO_ROWS, lines_read=next(lines), lines_refused=0, now=now)
        assert [health.diagnose(KNOWN, now + limit + more)[0] for more in (-1, 1)] == ["ok", "silent"]


def test_a_new_sensor_that_says_nothing_is_silent_within_a_minute():
    assert HealthMonitor(Patience(60), 0).diagnose(KNOWN, 61)[0] == "silent"


@pytest.mark.parametrize("junk", [0.3, 0.5, 0.7])
def test_the_health_does_not_flap_when_many_lines_are_junk(junk):
    health, rng, refused, verdicts = HealthMonitor(Patience(60), 0), np.random.default_rng(0), 0, []
    for line in range(1, 6000):  # ten minutes
        refused += rng.random() < junk
        health.note(NO_ROWS, lines_read=line - refused, lines_refused=refused, now=line / 10)
        verdicts.append(health.diagnose(KNOWN, line / 10)[0])
    assert 1 <= sum(before != after for before, after in pairwise(verdicts)) <= 5
