"""The firmware's two ways out, against real mosquitto and the host, under MicroPython and under CPython."""

import json
import sys
import time

import pytest

from modeswarm_edge import config
from modeswarm_edge.protocol.frame import decode_frame
from modeswarm_edge.protocol.snapshot import decode_snapshot
from programs import Mosquitto, Process, Sensor, Serve, listening, wait_for
from simulated import centres, stream

ROWS = stream(centres(3, 3), 700)
SNAPSHOT, STATUS = (f"modeswarm/v1/default/pump1/{kind}" for kind in ("snapshot", "status"))
PYTHONS = pytest.mark.parametrize("python", [(), (sys.executable,)], ids=["micropython", "cpython"])


def samples(heard):
    return decode_snapshot(heard[SNAPSHOT]).samples if SNAPSHOT in heard else 0


def online(heard):
    return json.loads(heard.get(STATUS, "{}")).get("online")


@PYTHONS
def test_the_host_counts_what_a_board_left_retained(board, broker, keep, tmp_path, python):
    assert board(ROWS, broker=broker.url, python=python).child.wait(120) == 0
    host = keep(Serve(tmp_path, "--broker", broker.url))
    wait_for(lambda: host.samples() == {"pump1": 2100} and len(host.ask()["modes"]) == 3)


def test_it_samples_on_while_the_broker_is_away_and_leaves_a_will(board, broker, keep):
    running = board(ROWS, broker=broker.url, loop=True, rate=1000, interval=0.2)
    with listening(broker.url, "#") as (_, heard):
        before = wait_for(lambda: samples(heard))
    broker.kill()
    wait_for(lambda: "retrying" in running.output)
    broker.start()
    _, heard = keep(listening(broker.url, "#"))
    wait_for(lambda: samples(heard) > before and online(heard))
    running.kill()
    wait_for(lambda: online(heard) is False)


def test_packet_ids_wrap_pings_keep_it_alive_and_a_silent_broker_is_given_up(micropython, broker):
    program = f"""
import os, time
from modeswarm_board.mqtt import Publisher
Publisher.keepalive, Publisher.patience = 2, 3
link = Publisher("{broker.url}", ("will", "gone"))

def poll_until(done):
    began = time.ticks_ms()
    while not done(time.ticks_ms() - began):
        link.poll()
        time.sleep_ms(2)

link._id = 65533
for n in range(4):
    link.send("t", b"x")
    poll_until(lambda _: link.idle)
first = link._socket
poll_until(lambda passed: passed > 5000)
print(link._id, link._socket is first)
os.system("kill -STOP {broker.child.pid}")
poll_until(lambda _: link.problem)
"""
    wrapped, given_up = micropython("-c", program).splitlines()
    assert (wrapped, "no answer in time" in given_up) == ("2 True", True)


@PYTHONS
def test_tls_and_a_password(board, certificates, command, keep, tmp_path, monkeypatch, python):
    command("mosquitto_passwd", "-c", "-b", tmp_path / "passwords", "pump1", "sesame", check=True)
    settings = (
        f"certfile {certificates}/server.crt\nkeyfile {certificates}/server.key\npassword_file {tmp_path}/passwords"
    )
    url = f"mqtts://localhost:{keep(Mosquitto(tmp_path, settings)).port}"

    def attempt(authority, password):
        authority = certificates / f"{authority}.crt"
        command("openssl", "x509", "-in", authority, "-outform", "der", "-out", tmp_path / "ca.der", check=True)
        return board(ROWS[:100], broker=url, ca=tmp_path / "ca.der", login=["pump1", password], python=python)

    for wrong, cause in [(("ca", "wrong"), "check the username and password"), (("stranger", "sesame"), "certificate")]:
        with attempt(*wrong) as refused:
            wait_for(lambda: cause in refused.output)  # noqa: B023
    assert attempt("ca", "sesame").child.wait(120) == 0
    monkeypatch.setenv("MODESWARM_PASSWORD", "sesame")
    _, heard = keep(listening(config.Broker(url, "pump1", ca_file=str(certificates / "ca.crt")), "#"))
    assert wait_for(lambda: samples(heard)) >= 100


def test_a_gateway_forwards_frames_from_a_serial_line(offline, broker, keep, tmp_path):
    payload, printed = offline(ROWS, "pump1")
    line, (_, heard) = keep(Sensor(tmp_path / "tty")), keep(listening(broker.url, "#"))
    gateway = keep(Process(tmp_path / "log", "modeswarm-edge", "forward", line.path, "--broker", broker.url))
    noise = "MPY: soft reboot\r\n" + printed[:300] + "\r\n"
    line.say("\n")
    wait_for(lambda: line.say(noise) or "frames refused" in gateway.output)
    line.say(printed)
    wait_for(lambda: heard.get(SNAPSHOT) == payload)
    assert gateway.stop() == 0


def test_a_driver_that_raises_costs_only_its_sample(micropython, tmp_path):
    program = f"""
from modeswarm_board import run
readings = [[1], None, [2], None, [3]]

def read():
    if not readings:
        raise EOFError
    if readings[-1] is None:
        raise Exception("checksum error", readings.pop())
    return readings.pop()

run(read, [("t", "", 0, 9)], rate=1000, state="{tmp_path}/state")
"""
    printed = micropython("-c", program)
    assert decode_snapshot(decode_frame(printed.splitlines()[-1])[1]).samples == 3
    assert printed.count("checksum error") == 1


def test_a_late_will_does_not_leave_a_running_board_offline(board, broker, keep):
    status, (link, heard) = SNAPSHOT.replace("snapshot", "status"), keep(listening(broker.url, "#"))
    board(ROWS, broker=broker.url, loop=True, rate=100, interval=0.2)
    online = wait_for(lambda: heard.get(status))
    link.send(status, b'{"online": false}')
    link.flush(10)
    time.sleep(0.1)
    wait_for(lambda: heard[status] == online)


def test_the_example_main_runs_with_a_stand_in_for_the_pins(micropython, tmp_path):
    program = f"""
import os, sys

class ADC:
    left = 10

    def __init__(self, pin):
        self.pin = pin

    def read_u16(self):
        ADC.left -= 1
        if ADC.left < 0:
            raise EOFError
        return 65535 if self.pin == 26 else 0

import modeswarm_board
real = modeswarm_board.run
modeswarm_board.run = lambda *given, wifi, broker, **settings: real(*given, state="{tmp_path}/state", **settings)
sys.modules["machine"] = type("machine", (), {{"ADC": ADC}})
import main
"""
    where, payload = decode_frame(micropython("-c", program).splitlines()[-1])
    assert where.group == "boards"
    assert decode_snapshot(payload).summary.prototypes[0] == pytest.approx([0, 3.3], abs=1e-3)
