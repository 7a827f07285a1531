"""What the first release stored opens, whole. The files in v1/ are never rewritten.

Each holds a simulated pump: 500 samples around flow 10 and amps 50, then 500 around flow 40 and amps 20.
"""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from modeswarm_edge import config
from modeswarm_edge.judging.recognise import assign
from modeswarm_edge.protocol.frame import decode_frame
from modeswarm_edge.protocol.model import decode_model
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_host.storage.database import Database
from modeswarm_host.views.group import GroupView
from programs import BOARD_ENVIRONMENT, board_command, listening, wait_for
from simulated import as_csv, counted, stream, write_csv

V1 = Path(__file__).with_name("v1")
MIDDLES, NAMES = np.array([[10, 50.0], [40, 20]]), ["flow", "amps"]


def check(payload, samples):
    snapshot, result = decode_snapshot(payload), counted({"pump7": payload}).result
    assert (snapshot.samples, snapshot.summary.weights.sum()) == (samples, samples)
    assert [channel.name for channel in snapshot.channels] == NAMES
    assert np.allclose(sorted(shape.centre.tolist() for shape in result.shapes), MIDDLES, atol=0.2)
    assert np.allclose([shape.spread for shape in result.shapes], 1, atol=0.2)


def test_snapshot():
    check((V1 / "snapshot").read_bytes(), 1000)


def test_serial_frame():
    where, payload = decode_frame((V1 / "frame").read_text())
    assert where[:2] == ("default", "pump7")
    check(payload, 1000)


def test_fleet_model():
    model = decode_model((V1 / "model").read_bytes())
    assert (model.channels, model.names) == ((("flow", "m³/h"), ("amps", "A")), {1: "Idle", 2: "Mode 2"})
    assert (assign(MIDDLES, model).tolist(), set(model.baseline.mode)) == ([1, 2], {1})


def test_checkpoint(command, broker, keep, tmp_path):
    shutil.copy(V1 / "checkpoint", tmp_path)
    (tmp_path / "edge.toml").write_text("learner.capacity = 16")
    flags = "--broker", broker.url, "--state", tmp_path, "--config", tmp_path / "edge.toml"
    command("modeswarm-edge", "run", "-", *flags, input=as_csv(stream(MIDDLES[:1], 10), NAMES), check=True)
    _, heard = keep(listening(broker.url, "modeswarm/v1/+/+/snapshot"))
    check(wait_for(lambda: list(heard.values()))[0], 1010)


def test_board_checkpoint(tmp_path):
    shutil.copy(V1 / "board.checkpoint", tmp_path)
    recording = write_csv(tmp_path / "board.csv", stream(MIDDLES[:1], 10), NAMES)
    line = board_command(recording, [(0, 100), (0, 80)], capacity=16)
    check(decode_frame(subprocess.check_output(line, env=BOARD_ENVIRONMENT, text=True).splitlines()[-1])[1], 1010)


def test_host_database(tmp_path, keep):
    store = keep(closing(Database(Path(shutil.copy(V1 / "host.sqlite", tmp_path)))))
    group = counted({}, store.load()["pumps"])
    modes, device = GroupView.of(group).modes, GroupView.of(group).devices["pump7"]
    assert [(m.id, m.name, m.colour, m.accepted) for m in modes] == [(1, "Idle", 0, True), (2, "Mode 2", 1, False)]
    assert modes[0].centre == pytest.approx({"flow": 10, "amps": 50}, abs=0.2)
    assert (device.samples, device.health, device.mode, group.registry.settings.min_share) == (1000, "stuck", 2, 0.01)
    assert [event.kind for _, event in store.events("pumps", 9)] == ["appeared"] * 2
    assert store.stays("pumps", "pump7", 9) == [(0, "pump7", 2)]


def test_config():
    settings = config.load(V1 / "config.toml")
    assert (settings.id, settings.source.ranges["amps"], settings.source.broker.username) == (
        "pump7",
        (0, 80),
        "reader",
    )
    assert (settings.learner.half_life, settings.broker.key_file, settings.publish.heartbeat) == (1e6, "pump7.key", 600)
