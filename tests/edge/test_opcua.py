"""Against node-opcua, and against asyncua's own server with a login and certificates. The config is the page's."""

import json
import os
import subprocess
import threading
import time
import tomllib
from contextlib import closing
from itertools import takewhile

import numpy as np
import pytest
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.sync import Server

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.held_values import HeldValues
from modeswarm_edge.sources.probing import probe_parts, show
from modeswarm_edge.sources.source import Source
from programs import Process, Relay, equipment, free_port, wait_for


class Logins:
    def get_user(self, _server, username=None, password=None, certificate=None):
        return User(UserRole.User) if (username, password) == ("reader", "sesame") else None


@pytest.fixture
def plc(command, tmp_path, monkeypatch):
    for name in ("client", "plc"):
        new = "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", "-outform", "der"
        files = "-keyout", f"{name}.pem", "-out", f"{name}.der"
        command("openssl", *new, "-addext", f"subjectAltName=URI:urn:{name}", *files, cwd=tmp_path, check=True)
    server = Server()
    server.port = free_port()
    server.aio_obj.iserver.set_user_manager(Logins())
    server.set_endpoint(f"opc.tcp://127.0.0.1:{server.port}")
    server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    server.load_certificate(str(tmp_path / "plc.der"))
    server.load_private_key(str(tmp_path / "plc.pem"))
    pump = server.nodes.objects.add_object("ns=2;s=Pump", "2:Pump")
    server.flow = pump.add_variable("ns=2;s=Pump.Flow", "2:Flow", 20.0)
    server.amps = pump.add_variable("ns=2;s=Pump.Amps", "2:Amps", 8.0)
    unit = ua.EUInformation(DisplayName=ua.LocalizedText("A"))
    server.amps.add_property("ns=2;s=Pump.Amps.Unit", "0:EngineeringUnits", unit)
    monkeypatch.setenv("MODESWARM_SOURCE_PASSWORD", "sesame")
    with server:
        yield server


def test_the_pages_example_through_a_change_bad_quality_and_an_outage(plc, example, keep, tmp_path, monkeypatch):
    cable = keep(Relay(plc.port))
    address = cable.url.replace("mqtt", "opc.tcp")
    settings = example("opcua.md", source__interval=0.1, text=("/etc/modeswarm", str(tmp_path))).source
    unlisted = example("opcua.md", text=("/etc/modeswarm", str(tmp_path)), without="nodes =").source
    listed = tomllib.loads(show(address, unlisted, None, False, threading.Event()))["source"]["opcua"]["nodes"]
    assert listed == {"Pump.Flow": "ns=2;s=Pump.Flow", "Pump.Amps": "ns=2;s=Pump.Amps"}

    source = Source(address, settings)
    blocks = keep(closing(iter(source)))

    def read_until(is_done):
        deadline = time.monotonic() + 60
        return next(block for block in blocks if is_done(block) or time.monotonic() > deadline)

    assert read_until(lambda block: block.usable.any()).only_usable().rows[0].tolist() == [20, 8]
    assert (source.channels, source.clock) == ((("flow", ""), ("amps", "A")), "dated")
    changed_at = time.time()
    plc.flow.write_value(35.0)
    block = read_until(lambda block: (block.rows == 35).any())
    assert block.times[(block.rows[:, 0] == 35).argmax()] == pytest.approx(changed_at, abs=0.5)

    plc.amps.write_value(ua.DataValue(99.0, ua.StatusCode(ua.StatusCodes.BadSensorFailure)))
    read_until(lambda _: source.transport.problem_of(""))
    assert source.transport.problem_of("") == "amps is BadSensorFailure"
    cable.cut_until = time.monotonic() + 0.5
    read_until(lambda _: "amps" not in source.transport.problem_of(""))
    plc.amps.write_value(9.0)
    assert read_until(lambda block: (block.rows == 9).any()).rows[-1].tolist() == [35, 9]

    monkeypatch.setenv("MODESWARM_SOURCE_PASSWORD", "wrong")
    with pytest.raises(Refusal, match="check the username and the password"):
        json.loads(show(address, unlisted, None, True, threading.Event()))


def test_a_value_holds_until_it_changes_and_a_clock_that_is_set_makes_no_rows():
    held = HeldValues(interval=1, start=100)
    for value, at in [(3.0, 102.5), (1.0, 7), (None, 104.5)]:
        held.change("flow", value, at)
    assert held.rows_until(106).columns["flow"].tolist() == [1, 1, 1, 3, 3]
    held.change("flow", 2.0, 106.5)
    assert held.rows_until(1e6).columns["time"].tolist() == [1e6]


@pytest.fixture(scope="module")
def node_opcua(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("node-opcua"), free_port()
    with Process(folder / "log", "node", equipment("opcua_server.js"), port, folder, stdin=subprocess.PIPE) as server:
        wait_for(lambda: "serving" in server.output or server.child.poll())
        server.port = port
        yield server


def test_many_devices_within_a_servers_limits_and_each_odd_node_named(node_opcua):
    eight = {f"v{n}": f"nsu=urn:plant;s=v{n}" for n in range(8)}
    odd = {"array": "ns=2;s=spectrum", "typo": "ns=2;s=nothing", "foreign": "nsu=urn:other;s=v0"}
    twice = {"flow": "ns=2;s=v1", "again": "ns=2;s=v1"}
    devices = [config.OpcUaDevice("a", eight), config.OpcUaDevice("b", twice | odd)]
    settings = config.Source(interval=0.1, opcua=config.OpcUa(devices=devices))
    parts = probe_parts(Source(f"opc.tcp://127.0.0.1:{node_opcua.port}", settings), 7, threading.Event())
    means = {name: {c["name"]: c["mean"] for c in report["channels"]} for name, (_, report) in parts.items()}
    assert means == {"a": {f"v{n}": 10 + n for n in range(8)}, "b": {"flow": 11, "again": 11}}
    why = {each["name"]: each["why"] for each in parts["b"][1]["ignored"]}
    assert "an array" in why["array"] and "BadNodeIdUnknown" in why["typo"] and "only urn:" in why["foreign"]


def test_a_node_that_starts_bad_is_a_channel_and_a_slow_reply_costs_no_row(node_opcua, keep, caplog):
    cable = keep(Relay(node_opcua.port))
    settings = config.Source(interval=0.1, opcua=config.OpcUa({"flow": "ns=2;s=v0", "amps": "ns=2;s=late"}))
    source = Source(cable.url.replace("mqtt", "opc.tcp"), settings)
    deadline = time.monotonic() + 60
    blocks = takewhile(lambda _: time.monotonic() < deadline, keep(closing(iter(source))))
    next(block for block in blocks if source.schema)
    assert [channel.name for channel in source.channels] == ["flow", "amps"]
    os.write(node_opcua.child.stdin.fileno(), b"\n")
    first = next(block for block in blocks if np.isfinite(block.rows[-1:].sum(axis=1)).any()).only_usable()
    assert first.rows[-1].tolist() == [10, 99]

    caplog.clear()
    cable.stalled_until = time.monotonic() + 3.5
    times = first.times.tolist()
    while len(times) < 70:
        times += next(blocks).times.tolist()
    assert np.diff(times) == pytest.approx(0.1, abs=1e-3)
    assert "WARNING" not in caplog.text


def test_a_server_that_is_too_slow_is_not_blamed_on_a_certificate(node_opcua, keep):
    cable = keep(Relay(node_opcua.port))
    cable.stalled_until = time.monotonic() + 3
    settings = config.Source(opcua=config.OpcUa(timeout=0.3))
    with pytest.raises(Refusal, match=r"did not answer within 0\.3 s"):
        show(cable.url.replace("mqtt", "opc.tcp"), settings, None, False, threading.Event())


def test_a_subscription_that_the_server_ends_is_reported_and_made_anew(plc, example, keep, tmp_path):
    settings = example("opcua.md", source__interval=0.1, text=("/etc/modeswarm", str(tmp_path))).source
    source = Source(f"opc.tcp://127.0.0.1:{plc.port}", settings)
    blocks, deadline = keep(closing(iter(source))), time.monotonic() + 40
    next(block for block in blocks if block.usable.any())
    [subscription] = plc.aio_obj.iserver.subscription_service.subscriptions.values()
    plc.tloop.post(subscription.enqueue_statuschange(ua.StatusCode(ua.StatusCodes.BadTimeout)))
    next(block for block in blocks if source.transport.problem_of("") or time.monotonic() > deadline)
    assert "ended the subscription (BadTimeout)" in source.transport.problem_of("")
    plc.flow.write_value(35.0)
    assert next((block.rows == 35).any() for block in blocks if (block.rows == 35).any() or time.monotonic() > deadline)
