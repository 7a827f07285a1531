"""`modeswarm serve` and `modeswarm demo` as processes, with agents as processes."""

import json
import signal
import subprocess

import pytest

from modeswarm_edge.protocol import topics
from programs import Process, Serve, answers, free_port, listening, wait_for
from simulated import as_csv, centres, fleet, message, stream, write_csv

FOUR = centres(4, 3)


@pytest.fixture
def live_agent(keep, tmp_path):
    def start(url):
        (tmp_path / "edge.toml").write_text("publish.interval = 0.2")
        flags = "--broker", url, "--id", "live", "--config", tmp_path / "edge.toml"
        options = {"stdin": subprocess.PIPE, "text": True, "bufsize": 1}
        return keep(Process(tmp_path / "live.log", "modeswarm-edge", "run", "-", *flags, **options)).child.stdin

    return start


def test_agents_feed_the_embedded_broker(command, keep, tmp_path):
    port = free_port()
    host = keep(Serve(tmp_path, "--listen", f"127.0.0.1:{port}"))
    for name, rows in fleet(FOUR[:3], devices=2).items():
        flags = "--broker", f"mqtt://127.0.0.1:{port}", "--id", name
        command("modeswarm-edge", "run", write_csv(tmp_path / f"{name}.csv", rows), *flags, check=True)
    wait_for(lambda: host.samples() == {"pump0": 1800, "pump1": 1200} and len(host.ask()["modes"]) == 3)
    assert host.stop() == 0


def test_after_kill_9_and_with_an_empty_broker_nothing_shown_is_lost(broker, keep, tmp_path):
    host = keep(Serve(tmp_path, "--broker", broker.url))
    with listening(broker.url) as (link, _):
        for name, rows in fleet(FOUR).items():
            link.send(topics.of_device("default", name, "snapshot"), message(rows))
        wait_for(lambda: sum(device["pooled"] for device in host.ask()["devices"]) == 4)
    host.ask("/api/modes/2", "PATCH", {"name": "Idle", "accepted": True})

    def shown():
        found = host.ask()
        return found["count"], found["modes"], found["devices"], host.ask("/api/timeline")["events"]

    before = shown()
    for process in (host, broker):
        process.kill()
    for process in (broker, host):
        process.start()
    assert shown() == before


def test_a_replay_stays_on_the_host_only_in_a_named_group(command, broker, keep, tmp_path):
    host, path = keep(Serve(tmp_path, "--broker", broker.url)), write_csv(tmp_path / "a.csv", stream(FOUR, 100))
    for flags in ([], ["--group", "trial"]):
        command("modeswarm", "replay", path, "--broker", broker.url, *flags, check=True)
    assert wait_for(lambda: host.ask()["groups"]) == ["trial"]


def test_a_host_that_finds_nothing_retained_asks_for_it(broker, live_agent, keep, tmp_path):
    link, heard = keep(listening(broker.url, "#"))
    live_agent(broker.url).write(as_csv(stream(FOUR[:1], 500)))
    snapshot = topics.of_device("default", "live", "snapshot")
    wait_for(lambda: snapshot in heard)
    link.send(snapshot, b"")
    wait_for(lambda: heard[snapshot] == b"")
    host = keep(Serve(tmp_path, "--broker", broker.url))
    wait_for(lambda: host.samples() == {"live": 500})


def test_an_agent_names_its_mode_and_flags_a_fault_while_the_host_is_away(broker, live_agent, keep, tmp_path):
    _, heard = keep(listening(broker.url, "#"))
    sensor, host = live_agent(broker.url), keep(Serve(tmp_path, "--broker", broker.url))
    sensor.write(as_csv(stream(FOUR[:1], 2000)))
    wait_for(lambda: host.ask()["modes"])
    host.ask("/api/modes/1", "PATCH", {"name": "Idle", "accepted": True})

    def verdict_after(middle):
        sensor.write(as_csv(stream(middle, 20), header=[]))
        said = json.loads(heard.get(topics.of_device("default", "live", "mode"), "{}"))
        return said.get("name"), said.get("unfamiliar")

    wait_for(lambda: verdict_after(FOUR[:1]) == ("Idle", False))
    host.kill()
    wait_for(lambda: verdict_after(FOUR[:1] + 50) == ("none", True))


@pytest.mark.slow
def test_the_demo_finds_its_modes_then_a_fault_and_ctrl_c_ends_it(keep, tmp_path):
    demo = keep(Serve(tmp_path, "--fault-after", 1, demo=True))
    names = wait_for(lambda: {mode["name"] for mode in demo.ask()["modes"] if mode["accepted"]}, 180)
    assert names == {"Standby", "Part load", "Full load", "Throttled"}
    assert wait_for(lambda: [d["id"] for d in demo.ask()["devices"] if d["unfamiliar"]]) == ["pump-5"]
    demo.child.send_signal(signal.SIGINT)
    assert (demo.child.wait(30), answers(demo.port), "Traceback" in demo.output) == (0, False, False)
