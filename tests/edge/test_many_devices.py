"""One gateway for several devices, against mosquitto and a host. The streams are simulated."""

import json
import shutil
import socket
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from modeswarm_edge import config
from modeswarm_edge.agent import loop
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.errors import Refusal
from programs import Process, Sensor, listening, wait_for
from simulated import as_csv, centres, stream

TWO = centres(2, 2)


@contextmanager
def gateway(settings):
    stop = threading.Event()
    (thread := threading.Thread(target=loop.run, args=(settings, stop))).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def samples(site, group="default"):
    return {device["id"]: device["samples"] for device in site.fleet(group=group).get("devices", [])}


def write_plant(path, rows):
    lines = as_csv(np.tile(stream(TWO, 150), (9, 1))[:rows], header=[]).splitlines()
    texts = (f"{1_772_438_400 + n // 3},{('a', 'B/2', 'b/2')[n % 3]},{line}\n" for n, line in enumerate(lines))
    path.write_text("time,machine,flow,amps\n" + "".join(texts))


@pytest.mark.slow
def test_a_field_parts_a_file_and_each_device_resumes_at_its_own_line(site, broker, tmp_path):
    flags = {"source__address": str(tmp_path / "plant.csv"), "source__device_by": "machine"}
    settings = config.load(id="hall", state=str(tmp_path / "state"), broker__url=broker.url, **flags)
    for rows in (900, 1800):
        write_plant(tmp_path / "plant.csv", rows)
        loop.run(settings, threading.Event())
        wait_for(lambda: samples(site) == dict.fromkeys(["a", "B/2", "b/2"], rows // 3))  # noqa: B023
        shutil.rmtree(StateFolder(tmp_path / "state").of_device("default", "a").path)  # so it starts from line 1
    usage = site.web.get("/api/usage").json()["usage"]
    assert sum(each["seconds"] for each in usage if each["device"] == "b/2") == pytest.approx(600, abs=3)
    wait_for(lambda: {device["health"] for device in site.fleet()["devices"]} == {"finished"})


def test_the_pages_sources_run_beside_one_that_hangs_up_to_the_limit(site, broker, example, keep, tmp_path, caplog):
    sensor, silent = keep(Sensor(tmp_path / "tty")), keep(socket.create_server(("127.0.0.1", 0)))
    flags = {"state": str(tmp_path / "state"), "broker__url": broker.url, "publish__interval": 0.2, "most_devices": 4}
    settings = example("many-devices.md", text=("mqtt://sensors.example", broker.url), **flags)
    pump = config.ListedSource(address=str(sensor.path), id="pump7")
    hung = config.ListedSource(address=f"socket://127.0.0.1:{silent.getsockname()[1]}", id="hung")
    settings.sources[:1] = [pump, hung]
    keep(gateway(settings))

    def all_speak():
        sensor.say("flow=3 amps=4\n" * 5)
        for name, reading in {"lamp": {"power": 5}, "hall": {"temperature": 21}, "third": {"power": 1}}.items():
            site.link.send(f"zigbee2mqtt/{name}", json.dumps(reading).encode(), retain=False)
        return samples(site, "pumps").get("pump7") and sum(map(bool, samples(site, "plugs").values())) == 2

    wait_for(all_speak)
    channels = [
        site.web.get("/api/device", params={"group": "plugs", "id": name}).json()["channels"]
        for name in samples(site, "plugs")
    ]
    assert {each[0]["name"] for each in channels} <= {"power", "temperature"}
    assert caplog.text.count("limit of 4 devices") == 1


def test_all_its_devices_are_offline_once_it_dies(site, broker, keep, tmp_path):
    flags = "--device-by", "topic", "--id", "hall", "--broker", broker.url, "--state", tmp_path / "state"
    running = keep(Process(tmp_path / "log", "modeswarm-edge", "run", f"{broker.url}/tele/+/SENSOR", *flags))
    plugs, _ = keep(listening(broker.url))

    def online():
        for name in ("plug1", "plug2"):
            plugs.send(f"tele/{name}/SENSOR", b'{"ENERGY": {"Power": 40}}', retain=False)
        return [device["online"] for device in site.fleet()["devices"] if device["samples"]]

    wait_for(lambda: online() == [True, True])
    assert wait_for(lambda: site.fleet()["channels"]) == [{"name": "ENERGY.Power", "unit": "", "role": "load"}]
    running.kill()
    wait_for(lambda: online() == [False, False])
    assert site.fleet()["devices"][0]["detail"] == 'its gateway "hall" is offline'


@pytest.mark.parametrize("device_by", [None, "machine"])
def test_a_gateway_that_ends_on_an_error_leaves_no_device_online(site, broker, tmp_path, monkeypatch, device_by):
    def fail(*_):
        raise Refusal("the end")

    monkeypatch.setattr(loop._Loop, "_deliver_journals", fail)
    write_plant(tmp_path / "plant.csv", 900 if device_by else 1)
    flags = {"source__address": str(tmp_path / "plant.csv"), "source__device_by": device_by}
    with pytest.raises(Refusal, match="the end"):
        loop.run(config.load(state=str(tmp_path / "state"), broker__url=broker.url, **flags), threading.Event())
    wait_for(lambda: {device["online"] for device in site.fleet()["devices"]} == {False})


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ([{"address": "-"}], "needs an id"),
        ([{"address": "COM4", "id": "a"}, {"address": "COM3", "id": "a"}], "two sources"),
    ],
)
def test_sources_that_cannot_be_told_apart_are_refused(sources, cause):
    with pytest.raises(Refusal, match=cause):
        loop.run(config.load(sources=sources), threading.Event())
