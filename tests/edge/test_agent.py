"""The agent as a process, against a real mosquitto and pseudo-terminals."""

import json
import random
import resource
import signal
import socket
import time

import numpy as np
import pytest

from programs import Mosquitto, Sensor, listening, wait_for
from simulated import as_csv, centres, learned, stream, write_csv

ROWS = stream(centres(3, 3), 400)
HEADED, BARE = as_csv(ROWS), as_csv(ROWS, header=[])


def test_a_file_ends_after_its_last_snapshot_is_retained(agent, broker, watch, tmp_path):
    assert agent(write_csv(tmp_path / "a.csv", ROWS), broker.url, "--window", 100).finish() == 0
    pump = watch(broker.url)
    wait_for(lambda: pump.samples and pump.says())
    assert (pump.samples, pump.snapshot.summary.weights.sum(), pump.says()["online"]) == (1200, 12, False)
    assert (pump.snapshot.channels[-1].name, pump.says()["health"]) == ("x2.spread", "finished")


def test_the_default_id_is_unique_and_kept(command, broker, keep, tmp_path):
    _, heard = keep(listening(broker.url, "modeswarm/v1/+/+/snapshot"))
    for state in ("a", "b", "a"):
        command("modeswarm-edge", "run", "-", "--broker", broker.url, "--state", tmp_path / state, input=HEADED)
    assert {topic.split("/")[3] for topic in heard} == {(tmp_path / s / "id").read_text().strip() for s in "ab"}
    assert len(heard) == 2


def test_the_broker_is_down_at_the_start_and_then_restarts(agent, broker, watch):
    broker.kill()
    running = agent("-", broker.url)
    running.feed(HEADED)
    for samples in (1200, 2400):
        wait_for((running.state / "checkpoint").exists)
        broker.start()
        pump = watch(broker.url)
        wait_for(lambda: pump.samples == samples and pump.says().get("online"))  # noqa: B023
        broker.kill()
        running.feed(BARE)
    assert len(running.output.splitlines()) < 15
    assert "cannot be reached" in running.output


@pytest.mark.slow
def test_memory_stays_flat_while_the_broker_is_away(agent, broker, watch):
    broker.kill()
    running = agent("-", broker.url)
    running.feed(HEADED + BARE * 100)
    before = running.memory("VmRSS")
    running.feed(BARE * 1000)
    assert running.memory("VmRSS") - before < 4e6
    broker.start()
    assert running.finish() == 0
    pump = watch(broker.url)
    assert wait_for(lambda: pump.samples) == 1200 * 1101


def test_a_killed_agent_leaves_its_will(agent, broker, watch):
    pump, running = watch(broker.url), agent("-", broker.url)
    wait_for(lambda: pump.says().get("online"))
    running.kill()
    wait_for(lambda: not pump.says()["online"])
    assert pump.says()["health"] == "offline"


def test_an_unplugged_sensor_comes_back_and_health_tells_the_story(agent, broker, watch, keep, tmp_path):
    sensor, pump = keep(Sensor(tmp_path / "port")), watch(broker.url)
    running = agent(sensor.path, broker.url, toml="source.silence = 1")

    def keep_saying(text, until):
        wait_for(lambda: sensor.say(text) or until())

    keep_saying(as_csv(ROWS[:20], header=[]), lambda: pump.samples > 300)
    sensor.unplug()
    wait_for(lambda: pump.says()["health"] == "silent")
    before = pump.samples
    sensor.plug()
    keep_saying(as_csv(ROWS[:20], header=[]), lambda: pump.samples > before and pump.says()["health"] == "ok")
    keep_saying("sensor error\n" * 5, lambda: pump.says()["health"] == "refusing")
    keep_saying(as_csv(ROWS[:50] * [1, 0, 1], header=[]), lambda: pump.says()["health"] == "stuck")
    assert pump.says()["detail"] == "no change in ch2"
    assert running.stop() == 0
    assert running.output.count("Retrying") == running.output.count("is back") == 1
    assert len(running.output.splitlines()) < 20


@pytest.mark.slow
def test_kill_9_at_any_moment_counts_each_row_of_a_file_once(agent, broker, watch, tmp_path):
    (tmp_path / "long.csv").write_text(HEADED + BARE * 1499)
    rng, running = random.Random(0), agent(tmp_path / "long.csv", broker.url)
    for _ in range(4):
        resumed = running.output.count("resumed at")
        wait_for(lambda: (running.state / "checkpoint").exists() and running.output.count("resumed at") >= resumed)  # noqa: B023
        time.sleep(rng.uniform(0, 0.2))
        running.kill()
        running.start()
        wait_for(lambda: running.output.count("resumed at") > resumed)  # noqa: B023
    assert running.finish() == 0
    pump = watch(broker.url)
    assert wait_for(lambda: pump.samples) == pump.snapshot.summary.weights.sum() == 1_800_000


def test_a_file_that_grew_is_resumed_and_learned_as_if_read_at_once(agent, broker, watch, tmp_path):
    pump = watch(broker.url)
    for rows in (500, 500, 1200):
        assert agent(write_csv(tmp_path / "a.csv", ROWS[:rows]), broker.url, "--window", 7).finish() == 0
    wait_for(lambda: pump.samples == 1200)
    at_once = learned(ROWS, learner__window=7).swarm.prototypes
    assert np.allclose(pump.snapshot.summary.prototypes, at_once, atol=1e-3)


def test_sigterm_checkpoints(agent, broker, watch, tmp_path):
    pump, running = watch(broker.url), agent("-", broker.url, "--config", "/dev/null")  # the default, rare checkpoints
    running.feed(HEADED)
    wait_for(lambda: pump.samples == 1200)
    assert not (running.state / "checkpoint").exists()
    assert running.stop() == 0
    again = agent("-", broker.url)
    again.feed(HEADED)
    wait_for(lambda: pump.samples == 2400)


def test_a_full_disk_stops_nothing_and_spoils_no_checkpoint(agent, broker, watch):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    pump, stamps = watch(broker.url), []
    for limit, samples in ((None, 1200), (no_room, 2400), (None, 2400)):
        running = agent("-", broker.url, preexec_fn=limit)
        running.feed(HEADED)
        assert running.finish() == 0
        wait_for(lambda: pump.samples == samples and pump.snapshot.stamp not in stamps)  # noqa: B023
        stamps.append(pump.snapshot.stamp)
        assert running.output.count("cannot be written") == 3 * bool(limit)  # two checkpoints, and the archive
    assert stamps == sorted(stamps)


def test_a_damaged_checkpoint_is_set_aside_and_the_previous_one_used(agent, broker, watch, tmp_path):
    pump = watch(broker.url)
    for rows in (600, 900):
        agent(write_csv(tmp_path / "a.csv", ROWS[:rows]), broker.url).finish()
    damaged = (tmp_path / "state/checkpoint").read_bytes()[:-9]
    (tmp_path / "state/checkpoint").write_bytes(damaged)
    running = agent(write_csv(tmp_path / "a.csv", ROWS), broker.url)
    assert running.finish() == 0
    assert "resumed at 600" in running.output
    assert (tmp_path / "state/checkpoint.damaged-1").read_bytes() == damaged
    wait_for(lambda: pump.samples == 1200)


def test_changed_channels_are_noticed_but_reordered_ones_are_not(agent, broker, watch):
    pump = watch(broker.url)
    for header, samples in (("a,b,c", 1200), ("C,A,B", 2400), ("a,b,d", 1200)):
        running = agent("-", broker.url)
        running.feed(f"{header}\n{BARE}")
        running.finish()
        wait_for(lambda: pump.samples == samples)  # noqa: B023
    assert "channels changed from a, b, c to a, b, d" in running.output
    assert (running.state / "checkpoint.retired-1").exists()


def test_new_units_and_a_new_half_life_keep_what_was_learned(agent, broker, watch):
    pump = watch(broker.url)
    for toml in ("", 'source.units = {x0 = "bar"}\nlearner.half_life = 1000'):
        running = agent("-", broker.url, toml=toml)
        running.feed(HEADED)
        running.finish()
    wait_for(lambda: pump.samples == 2400)
    assert (pump.snapshot.channels[0], pump.snapshot.summary.weights.sum() < 2000) == (("x0", "bar"), True)


def test_two_devices_with_one_id_are_told(agent, broker):
    twins = [agent("-", broker.url, state=state) for state in "ab"]
    wait_for(lambda: all('another device is using the id "pump1"' in twin.output for twin in twins))
    assert (
        "another agent is using"
        in wait_for(lambda: (third := agent("-", broker.url, state="a")).finish() and third).output
    )


@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_a_snapshot_too_large_for_the_broker_is_named(agent, keep, tmp_path, limit):
    small = keep(Mosquitto(tmp_path, f"allow_anonymous true\n{limit} 1000"))
    running = agent(write_csv(tmp_path / "a.csv", ROWS), small.url)
    assert running.finish() == 1
    assert "too large" in running.output.splitlines()[-1]


def test_a_clock_that_jumps_changes_nothing(agent, broker, watch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import random, time\ntime.time = lambda: random.uniform(0, 4e9)")
    pump, running = watch(broker.url), agent("-", broker.url, environment={"PYTHONPATH": str(tmp_path)})
    for text, samples in ((HEADED, 1200), (BARE, 2400)):
        running.feed(text)
        wait_for(lambda: pump.samples == samples)  # noqa: B023
    assert pump.says()["health"] == "ok"


def test_systemds_watchdog_and_home_assistant_hear_of_it(agent, broker, keep, tmp_path):
    systemd = keep(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind("")
    systemd.settimeout(60)
    environment = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()}
    _, heard = keep(listening(broker.url, "homeassistant/#"))
    agent("-", broker.url, toml="publish.home_assistant = true", environment=environment)
    assert systemd.recv(100) == b"READY=1\nWATCHDOG=1"
    entity = json.loads(wait_for(lambda: heard.get("homeassistant/sensor/pump1/default/config")))
    assert entity["state_topic"] == "modeswarm/v1/default/pump1/mode"
